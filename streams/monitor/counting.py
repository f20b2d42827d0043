"""What one batch of events does to the stored state."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl
from msgspec.structs import replace

from streams.monitor import episodes, figures, habits, pairing, peers, raters, rules, sequential, tallies, window
from streams.monitor.events import RESPONSE, SCHEMA
from streams.monitor.programme import Programme
from streams.monitor.runs import ends, running, starts
from streams.monitor.series import RESPONSE_PLACE
from streams.monitor.state import ADMINISTRATIONS, CANDIDATES, EVENTS, SCOPES, Head
from streams.monitor.tallies import ALL, CANDIDATE, SCOPE, STEP_SUMS
from streams.monitor.text import HOUR
from streams.store.interface import Store, Writes
from streams.store.pages import Pages

col = pl.col


def count(store: Store, writes: Writes, events: pl.DataFrame, head: Head, programme: Programme, timed: bool) -> Head:
    oldest, newest = events.select(oldest=col("time").min(), newest=col("time").max()).row(0)
    before = oldest if head.newest is None else head.newest
    newest = max(newest, before)
    # The history does not run backwards: a late event takes effect at the newest moment so far.
    moment = col("moment").clip(lower_bound=before)
    length = programme.interval_minutes * HOUR // 60 if timed else programme.interval_rows
    interval = (moment - 1) // length + 1

    events = events.select(*SCHEMA).with_columns(id=RESPONSE_PLACE.rank("dense"))
    stored = (pages := Pages(store, EVENTS)).take(events.select("id", *RESPONSE).unique("id"))
    merged, duplicates = pairing.merge(stored, events)

    # These write different tables. Side by side, one computes while another waits for the store.
    with ThreadPoolExecutor(1) as aside:
        kept = aside.submit(pages.put, writes, merged.filter(~col("spare")))
        versions = pairing.resolve(merged, interval, programme)
        rater_verdicts = aside.submit(_count_reads, store, writes, versions.reads, programme)
        responses = versions.responses.select("moment", "until", "time", *tallies.INPUTS)
        del events, stored, merged, versions, pages  # they are much of a worker's memory
        changes, lasting = pairing.signed(responses.filter(tallies.PAIRED)), pairing.lasting(responses)
        steps = _tally(store, writes, lasting, changes.with_columns(interval=interval), programme)
        first, last = ((time - 1) // length + 1 for time in (before, newest))
        verdicts, unjudged = [], head.unjudged
        if last > first:
            totals = _interval_totals(store, steps.filter(col("interval") < last), first, unjudged, programme)
            totals = totals.with_columns(moment=col("interval").cast(pl.Int64) * length)
            verdicts, unjudged = [rules.scopes(figures.judged(totals, programme), programme)], []
        unjudged = sorted({*unjudged, *steps["administration"].filter(steps["interval"] == last).unique()} - {ALL})
        hours = window.log(writes, lasting, head.hours, newest, programme) if timed else []
    kept.result()
    if verdicts := verdicts + rater_verdicts.result():
        episodes.record(store, writes, pl.concat(verdicts).with_columns(moment))
    return replace(head, duplicates=head.duplicates + duplicates, newest=newest, unjudged=unjudged, hours=hours)


def _tally(
    store: Store, writes: Writes, responses: pl.DataFrame, changes: pl.DataFrame, programme: Programme
) -> pl.DataFrame:
    """Add signed responses to their candidates and scopes. Returns the steps that this takes.

    `changes` come to the same sums, by way of each `interval`.
    """
    paired, people = tallies.pairs(changes)
    found = tallies.tally(responses, paired, (pages := Pages(store, CANDIDATES)).take(people), programme)
    sums = found.candidates
    pages.put(writes, sums.with_columns(people.select(CANDIDATE)[sums["person"]]))
    stored = SCOPES.read(store, found.totals.select(SCOPE))
    SCOPES.write(writes, tallies.add([stored, found.totals], SCOPE))
    return found.steps


def _count_reads(store: Store, writes: Writes, reads: pl.DataFrame, programme: Programme) -> list[pl.DataFrame]:
    """Add the reads to their raters. Returns the verdicts after each read."""
    signed = raters.ordered(reads)
    if signed.is_empty():
        return []
    changes = raters.changes(signed)
    peers.advance(store, writes, signed)
    windows = raters.advance_windows(store, writes, changes, programme.rolling_reads)
    items = raters.advance_items(store, writes, changes)
    return [
        rules.rater_bias(windows, programme),
        rules.rater_item_bias(items, programme),
        rules.habits(habits.advance(store, writes, signed, programme), programme),
        *sequential.judge(store, writes, reads, programme),
    ]


def _interval_totals(
    store: Store, steps: pl.DataFrame, first: int, unjudged: list[str], programme: Programme
) -> pl.DataFrame:
    """The sums of the scopes at the end of each interval that this batch completes."""
    names = {ALL, *unjudged, *steps["administration"].unique()}
    if programme.shewhart.center == "mean":  # then one administration's sums move the verdicts on all
        names |= set(ADMINISTRATIONS.load(store)["administration"])
    stored = (
        SCOPES.load(store, *names)
        .filter(figures.ADMINISTRATION | figures.ITEM | figures.GROUP)
        .with_columns(interval=pl.lit(first))
    )
    rows = pl.concat((part.select(*SCOPE, "interval", *STEP_SUMS) for part in (stored, steps)), how="vertical_relaxed")
    rows = rows.with_columns(col(STEP_SUMS).fill_null(0), scope=pl.struct(SCOPE).hash()).sort("scope", "interval")
    return running(rows.with_columns(start=starts("scope")), *STEP_SUMS).filter(ends("scope", "interval"))
