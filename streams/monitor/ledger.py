"""The write side: one batch of events becomes one commit."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
import polars as pl
from msgspec.structs import replace

from streams.monitor import episodes, figures, habits, pairing, peers, raters, rules, sequential, tallies, window
from streams.monitor.events import HOUR, RESPONSE, SCHEMA
from streams.monitor.programme import Programme
from streams.monitor.runs import ends, starts
from streams.monitor.state import CANDIDATES, EVENTS, SCOPES, Head, read_head
from streams.monitor.tallies import ALL, CANDIDATE, SCOPE, STEP_SUMS
from streams.store.interface import ConflictError, Store, Writes

col = pl.col


class Ledger:
    """Keeps a programme's state in a store, and nothing in itself, so any number can share one.

    Without `timed`, an event's time is its row number, and there is no rolling window.
    """

    def __init__(self, store: Store, programme: Programme, timed: bool = True) -> None:
        self.store, self.programme, self.timed = store, programme.alone(), timed
        self._interval = programme.interval_minutes * HOUR // 60 if timed else programme.interval_rows
        programme.scale_of("")  # without a scale, fail now and not at the first event

    def head(self) -> Head:
        return read_head(self.store.head(), self.programme)

    def adopt(self, topic: str, first: dict[int, int]) -> None:
        """Tie the state to a topic that starts at these offsets, unless another worker has just done so."""
        with self.store.turn(), suppress(ConflictError):
            stored = self.store.head()
            if not (head := read_head(stored, self.programme)).topic:
                head = replace(head, programme=self.programme, topic=topic, offsets=first | head.offsets)
                self.store.commit(stored, msgspec.json.encode(head), Writes())

    def add(self, events: pl.DataFrame, rejected: int = 0, spans: Mapping[int, range] | None = None) -> bool:
        """Count usable events, and a number of rejected ones.

        `spans` are the offsets that they came from in each partition. If one does not start at the
        stored offset, some of the batch has been counted or is missing: nothing is done, and the
        answer is False.
        """
        spans = spans or {}
        while True:
            with self.store.turn(), suppress(ConflictError):
                stored = self.store.head()
                head = read_head(stored, self.programme)
                if any(head.offsets.get(partition, 0) != span.start for partition, span in spans.items()):
                    return False
                writes = Writes()
                head = replace(
                    head if events.is_empty() else self._count(events, head, writes),
                    programme=self.programme,
                    events=head.events + events.height + rejected,
                    rejected=head.rejected + rejected,
                    offsets=head.offsets | {partition: span.stop for partition, span in spans.items()},
                )
                self.store.commit(stored, msgspec.json.encode(head), writes)
                return True

    def _count(self, events: pl.DataFrame, head: Head, writes: Writes) -> Head:
        store, programme = self.store, self.programme
        oldest, newest = events.select(oldest=col("time").min(), newest=col("time").max()).row(0)
        before = oldest if head.newest is None else head.newest
        newest = max(newest, before)
        # The history does not run backwards: a late event takes effect at the newest moment so far.
        moment = col("moment").clip(lower_bound=before)
        interval = (moment - 1) // self._interval + 1

        order = pl.concat_str("response", "item", "administration", separator=raters.PLACE_SEPARATOR)
        events = events.select(*SCHEMA).with_columns(id=order.rank("dense"))
        stored = EVENTS.read(store, events.select("id", *RESPONSE).unique("id"))
        merged, duplicates = pairing.merge(stored, events)

        # These write different tables. Side by side, one computes while another waits for the store.
        with ThreadPoolExecutor(1) as aside:
            kept = aside.submit(EVENTS.write, writes, merged.filter(~col("spare")))
            versions = pairing.resolve(merged, interval, programme)
            rater_verdicts = aside.submit(self._count_reads, versions.reads, writes)
            responses = pairing.signed(versions.responses.select("moment", "until", "time", *tallies.INPUTS))
            responses = responses.with_columns(interval=interval)
            del events, stored, merged, versions  # they are much of a worker's memory
            steps = self._tally(responses, writes)
            first, last = ((time - 1) // self._interval + 1 for time in (before, newest))
            verdicts, unjudged = [], head.unjudged
            if last > first:
                verdicts, unjudged = [self._judge_intervals(steps.filter(col("interval") < last), first, unjudged)], []
            unjudged = sorted({*unjudged, *steps["administration"].filter(steps["interval"] == last).unique()})
            hours = window.log(writes, responses, head.hours, newest, programme) if self.timed else []
        kept.result()
        if verdicts := verdicts + rater_verdicts.result():
            episodes.record(store, writes, pl.concat(verdicts).with_columns(moment))
        return replace(head, duplicates=head.duplicates + duplicates, newest=newest, unjudged=unjudged, hours=hours)

    def _count_reads(self, reads: pl.DataFrame, writes: Writes) -> list[pl.DataFrame]:
        """Add the reads to their raters. Returns the verdicts after each read."""
        signed = raters.ordered(reads)
        if signed.is_empty():
            return []
        changes = raters.changes(signed)
        peers.advance(self.store, writes, signed)
        windows = raters.advance_windows(self.store, writes, changes, self.programme.rolling_reads)
        items = raters.advance_items(self.store, writes, changes)
        return [
            rules.rater_bias(windows, self.programme),
            rules.rater_item_bias(items, self.programme),
            rules.habits(habits.advance(self.store, writes, signed, self.programme), self.programme),
            *sequential.judge(self.store, writes, reads, self.programme),
        ]

    def _tally(self, responses: pl.DataFrame, writes: Writes) -> pl.DataFrame:
        """Add signed responses to their candidates and scopes. Returns the steps that this takes."""
        paired, people = tallies.pairs(responses)
        tally = tallies.tally(responses, paired, CANDIDATES.read(self.store, people), self.programme)
        sums = tally.candidates
        CANDIDATES.write(writes, sums.with_columns(people.select(CANDIDATE)[sums["person"]]))
        CANDIDATES.delete(writes, people.filter(~col("person").is_in(sums["person"].implode())))
        stored = SCOPES.read(self.store, tally.totals.select(SCOPE))
        SCOPES.write(writes, tallies.add([stored, tally.totals], SCOPE))
        return tally.steps

    def _judge_intervals(self, steps: pl.DataFrame, first: int, unjudged: list[str]) -> pl.DataFrame:
        """The verdicts on scopes at the end of each interval that this batch completes."""
        _, (values,) = self.store.snapshot([SCOPES.name])
        stored = SCOPES.unpack(values).filter(figures.ADMINISTRATION | figures.ITEM | figures.GROUP)
        if self.programme.shewhart.center != "mean":  # then an administration's verdicts change only with its own sums
            stored = stored.filter(col("administration").is_in([ALL, *unjudged, *steps["administration"].unique()]))
        over_all = pl.when(col("dimension") == ALL).then("administration").otherwise(pl.lit(ALL))
        parts = stored.with_columns(interval=pl.lit(first)), steps.with_columns(administration=over_all)
        rows = pl.concat((part.select(*SCOPE, "interval", *STEP_SUMS) for part in parts), how="vertical_relaxed")
        order = rows.select("interval", scope=pl.struct(SCOPE).hash()).with_row_index().sort("scope", "interval")
        # Sums of 128 bits are slow to move, so they are thinned to a row an interval before anything else.
        last = order.select(ends("scope", "interval")).to_series()
        sums = rows.select(STEP_SUMS)[order["index"]].select(pl.all().fill_null(0).cum_sum().filter(last))
        order = order.filter(last)
        before = order.select(pl.when(starts("scope")).then(pl.int_range(pl.len())).forward_fill()).to_series()
        sums -= sums.shift(fill_value=0)[before]
        totals = rows.select(*SCOPE, "interval")[order["index"]].hstack(sums)
        totals = totals.with_columns(moment=col("interval").cast(pl.Int64) * self._interval)
        return rules.scopes(figures.judged(totals, self.programme), self.programme)
