"""The first stage of a commit: a batch's events, merged with those stored for its responses, and resolved.

A worker can do this ahead, while its previous batch is still being counted.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from streams.monitor import pairing
from streams.monitor.events import RESPONSE, SCHEMA
from streams.monitor.programme import Programme
from streams.monitor.raters import PLACE_SEPARATOR
from streams.monitor.state import EVENTS
from streams.store.interface import Reader, Writes

col = pl.col


@dataclass(frozen=True)
class Timeline:
    """The newest event time before a batch and after it, and the length of an interval."""

    before: int
    newest: int
    length: int

    @property
    def moment(self) -> pl.Expr:
        """The history does not run backwards: a late event takes effect at the newest moment so far."""
        return col("moment").clip(lower_bound=self.before)

    def interval(self, time: pl.Expr) -> pl.Expr:
        return (time - 1) // self.length + 1


@dataclass(frozen=True)
class Intake:
    timeline: Timeline
    versions: pairing.Versions
    duplicates: int
    writes: Writes  # of the merged events


def take(store: Reader, events: pl.DataFrame, newest: int | None, length: int, programme: Programme) -> Intake:
    first, last = events.select(first=col("time").min(), last=col("time").max()).row(0)
    before = first if newest is None else newest
    timeline = Timeline(before, max(last, before), length)
    order = pl.concat_str("response", "item", "administration", separator=PLACE_SEPARATOR)
    events = events.select(*SCHEMA).with_columns(id=order.rank("dense"))
    merged, duplicates = pairing.merge(EVENTS.read(store, events.select("id", *RESPONSE).unique("id")), events)
    EVENTS.write(writes := Writes(), merged.filter(~col("spare")))
    return Intake(timeline, pairing.resolve(merged, timeline.interval(timeline.moment), programme), duplicates, writes)


@dataclass(frozen=True)
class Ahead:
    """A store as it will be once some writes, which may or may not be committed yet, are."""

    store: Reader
    writes: Writes

    def get(self, fields: Mapping[str, list[bytes]]) -> list[bytes | None]:
        pending = {name: dict(zip(*self.writes.puts.get(name, ((), ())), strict=True)) for name in fields}
        stored = iter(self.store.get(fields))
        return [value for name, wanted in fields.items() for value in map(pending[name].get, wanted, stored)]
