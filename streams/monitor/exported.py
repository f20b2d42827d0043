"""The alerts that a live monitor has exported. They stay on record, even if later events take their ground away."""

from collections.abc import Callable

import msgspec
import polars as pl

from streams.rules.episodes import EPISODE, SUBJECT
from streams.store.head import Head, update
from streams.store.interface import Store, Writes

_NAME = "exported"
_KEY = (*SUBJECT, "direction")
# `ended` is the time of the latest read when it stopped firing, and `withdrawn` is on the clock.
RECORD = pl.Schema({name: kind for name, kind in EPISODE.items() if name != "cleared"})
RECORD |= {"ended": pl.Int64(), "withdrawn": pl.Int64()}

col = pl.col


def read(store: Store) -> pl.DataFrame:
    stored = store.fields(_NAME)
    return pl.read_ndjson(b"\n".join(stored.values()), schema=RECORD) if stored else pl.DataFrame(schema=RECORD)


def write(writes: Writes, records: pl.DataFrame, afresh: bool = False) -> None:
    lines = records.select(*RECORD).write_ndjson().encode().split(b"\n")
    writes.fields[_NAME] = dict(zip(_fields(records), lines, strict=False))
    if afresh:
        writes.dropped_hashes.append(_NAME)


def withdrawn(records: pl.DataFrame, alerts: pl.DataFrame, clock: int) -> pl.DataFrame:
    """The records that no episode of today's history overlaps. Those not yet marked are withdrawn now."""
    start = pl.min_horizontal("onset", "raised")
    episodes = alerts.select(*_KEY, "cleared", start=start).sort("start")
    latest = records.with_columns(until=col("ended").fill_null(2**63 - 1)).sort("until")
    latest = latest.join_asof(episodes, left_on="until", right_on="start", by=_KEY, check_sortedness=False)
    grounded = col("start").is_not_null() & (col("cleared") >= start).fill_null(True)
    found = latest.filter(~grounded).select(*RECORD).with_columns(col("withdrawn").fill_null(clock))
    return found.sort("withdrawn", "raised", *_KEY)


class Recorder:
    """Keeps the record of one generation of the state. It writes nothing to a later one, which may have erased it."""

    def __init__(self, store: Store, generation: int) -> None:
        self._store, self.generation = store, generation
        self.firing = read(store).filter(col("ended").is_null())

    def note(self, alerts: pl.DataFrame, now: int) -> None:
        """Record what has started and stopped firing."""
        firing = alerts.with_columns(ended=None, withdrawn=None).select(*RECORD).cast(RECORD)
        started, stopped = firing.join(self.firing, on=_KEY, how="anti"), self.firing.join(firing, on=_KEY, how="anti")

        def change(writes: Writes) -> None:
            writes.dropped_fields[_NAME] = _fields(stopped)
            write(writes, pl.concat([started, stopped.with_columns(ended=pl.lit(now, pl.Int64))]))

        if started.height or stopped.height:
            self.commit(change)
        self.firing = firing

    def mark_withdrawn(self, alerts: pl.DataFrame, records: pl.DataFrame, clock: int) -> None:
        """Store the time of each new withdrawal. The `records` must have been read before the `alerts` were."""
        unmarked = records.filter(col("ended").is_not_null() & col("withdrawn").is_null())
        if (found := withdrawn(unmarked, alerts, clock)).height:
            self.commit(lambda writes: write(writes, found))

    def commit(self, change: Callable[[Writes], None]) -> None:
        def guarded(head: Head, writes: Writes) -> Head | None:
            if head.generation != self.generation or not head.events:
                return None
            change(writes)
            return head

        update(self._store, guarded)


def _fields(records: pl.DataFrame) -> list[str]:
    """A subject has one record while it fires, and one for each time that it has stopped."""
    spell = pl.when(col("ended").is_not_null()).then("raised")
    return [msgspec.json.encode(row).decode() for row in records.select(*_KEY, spell).iter_rows()]
