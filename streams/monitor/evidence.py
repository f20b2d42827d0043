"""A batch's reads as the sequential tests take them: arrays in order, and the stored memory of each subject."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self
from zlib import crc32

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streams.monitor.pairing import STORED
from streams.monitor.programme import Programme
from streams.stats.drift import Alarm
from streams.stats.lanes import Flags, Floats, Indices, Lanes
from streams.stats.scale import UNIT
from streams.store.interface import Store, Writes
from streams.store.records import Records
from streams.store.table import FIELD

_ROLES = 128

col = pl.col

PAIRED = col("score").is_not_null() & col("machine").is_not_null() & ~col("seeded")


@dataclass(frozen=True)
class Subjects:
    """Distinct names in order of first appearance, and which of them each read belongs to."""

    names: list[str]
    code: Indices

    @classmethod
    def of(cls, column: pl.Series) -> Self:
        names = column.unique(maintain_order=True)
        if len(names) == 1:
            return cls(names.to_list(), np.zeros(len(column), np.intp))
        return cls(names.to_list(), column.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.intp))

    def within(self, outer: "Subjects") -> "Subjects":
        if len(outer.names) == 1:
            return Subjects([outer.names[0] + FIELD + name for name in self.names], self.code)
        pairs = pl.Series(outer.names).gather(outer.code) + FIELD + pl.Series(self.names).gather(self.code)
        return Subjects.of(pairs)


@dataclass(frozen=True)
class Evidence:
    """The reads that have just gained an engine score, in the order in which they got it."""

    raters: Subjects
    items: Subjects
    engines: Subjects
    pools: Subjects  # an engine on an item
    moment: Floats
    time: Floats
    diff: Floats
    machine: Floats  # above the low end of the scale
    bias: Floats  # the item's threshold
    rater: Floats  # this and `candidate` are hashes above zero, which is a blank memory
    candidate: Floats

    @classmethod
    def of(cls, reads: pl.DataFrame, programme: Programme) -> Self | None:
        low, high, _ = programme.points()
        machine = col("machine").clip(2 * low - high, 2 * high - low)  # untruncated, it may be anything
        read = col("rater").hash() + col("version").cast(pl.UInt64) * _ROLES + col("role").cast(pl.UInt64)
        carried_on = (read + _ROLES).filter(col("until").is_not_null())  # what these reads are in the next version
        fresh = (
            reads.lazy()
            .filter(PAIRED)
            .filter(~read.is_in(carried_on.implode()) & (col("moment") != STORED))
            .select(
                "rater",
                "item",
                "engine",
                "id",
                "moment",
                "time",
                diff=(col("score") - machine) / UNIT,
                machine=(machine - low) / UNIT,
                bias=programme.threshold("bias"),
                candidate=pl.concat_str("administration", "candidate", separator=FIELD),
            )
            .sort("moment", "time", "id", maintain_order=True)
            .collect(engine="in-memory")
        )
        if fresh.is_empty():
            return None
        raters, items, engines = (Subjects.of(fresh[name]) for name in ("rater", "item", "engine"))
        numbers = fresh.select("moment", "time", "diff", "machine", "bias").with_columns(
            who=_marks(pl.Series(raters.names))[raters.code], candidate=_marks(fresh["candidate"])
        )
        return cls(raters, items, engines, items.within(engines), *(n.to_numpy().astype(np.float64) for n in numbers))

    def precedes(self, turned: Floats) -> Flags:
        """Whether each read is older than a moment, where zero is none."""
        return np.asarray((self.moment < turned) & (turned != 0))

    def told(self, alarm: Alarm, rows: Indices, lanes: Lanes, changed: Flags, by: str) -> tuple[pl.DataFrame, str]:
        """The steps that an alert's history needs: where it changes, and the last of each stretch that fires."""
        closing = np.roll(changed, -1)
        closing[lanes.last] = True
        at = np.flatnonzero(changed | (closing & (alarm.sign != 0)))
        names = {"rater": self.raters.names, "item": self.items.names, "": [""]}[by]
        subject = pl.Series("subject", names, pl.String).gather(lanes.lane[at])
        return pl.DataFrame({"subject": subject, "moment": self.moment[rows[at]], **vars(alarm[at])}), by


def _marks(names: pl.Series) -> Indices:
    """These are stored, and Polars' own hashes may change with its version."""
    return np.fromiter(map(crc32, names.cast(pl.Binary).to_list()), np.intp, len(names)) % 2**30 + 1


def turns(lanes: Lanes, sign: Floats, moment: Floats) -> Flags:
    """Where an alarm rises or falls. Each lane remembers the latest such moment as `turned`."""
    changed = sign != lanes.previous("sign", sign)
    lanes.hold("turned", moment, changed)
    return np.asarray(changed)


class Memories:
    """The records that a batch has opened, to be written back with it."""

    def __init__(self, store: Store, layouts: Mapping[str, np.dtype[np.void]]) -> None:
        self._store, self._layouts = store, layouts
        self._opened: list[Records] = []

    def open(self, name: str, subjects: Subjects) -> NDArray[np.void]:
        self._opened.append(Records(self._store, name, subjects.names, self._layouts[name]))
        return self._opened[-1].rows

    def write(self, writes: Writes) -> None:
        for records in self._opened:
            records.write(writes)
