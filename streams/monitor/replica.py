"""The stored state in memory, kept up by following the journal."""

import threading

import numpy as np
import polars as pl

from streams.compiled import Rows
from streams.config import Config
from streams.count.counter import Counter
from streams.detect.detector import Detector
from streams.detect.state import State
from streams.detect.timeline import Timeline
from streams.events.block import Block
from streams.events.groups import IS
from streams.store import journal
from streams.store.archive import Archive
from streams.store.head import Head
from streams.store.interface import Store


class Replica:
    """One generation of the state. Hold `lock` to read or change `counter` and `detector`.

    Without `timed`, an event's time is its row number, and there is no rolling window.
    """

    def __init__(self, config: Config, timed: bool, archive: Archive, generation: int = 0) -> None:
        self.config, self.timed, self.archive, self.generation = config, timed, archive, generation
        self.lock = threading.RLock()
        self.head = Head()  # the last that it has come up to
        self.counter = Counter(config, archive.summary.engines_since)
        for kind in "raters", "items", "engines", "groups":
            getattr(self.counter.names, kind).number(pl.Series(getattr(archive.summary, kind), dtype=pl.String))
        self.counter.names.administrations.number(pl.Series(archive.summary.closed, dtype=pl.String))
        if archive.sums.height:  # so that they count towards the limit
            self.counter.names.groups.number(archive.sums.select(_GROUP.unique().sort()).to_series())
        timeline = Timeline(self.counter, archive.reads)
        self.detector = Detector(self.counter, timeline, State.stored(archive.detector, config))
        self.at_rest: tuple[dict[str, int], pl.DataFrame] = {}, pl.DataFrame()  # kept for `tallies.totals`
        self._changed = np.zeros(0, np.int64)
        self._entry = self._mark = self._blocks = 0

    @property
    def interval(self) -> int:
        """Between judgements of the scopes, for their history."""
        return self.config.interval_minutes * 60_000_000 if self.timed else self.config.interval_rows

    def follow(self, store: Store, head: Head) -> bool:
        """Count the entries up to a head. Returns False if they do not follow from what has been counted."""
        if head.generation != self.generation or head.entry < self._entry:
            return False
        for entry in journal.read(store, self._entry) if head.entry > self._entry else ():
            if self._entry >= head.entry:
                break
            starts = dict([(entry.after, 0), *entry.ends])  # it may have been merged with some that are counted
            if self._mark not in starts:
                return False
            block = entry.block()
            self.count(Block.of(block.events()[seen:]) if (seen := starts[self._mark]) else block)
            self._entry, self._mark = entry.number, entry.mark
        if (self._entry, self._mark) == (head.entry, head.mark):
            self.head = head
        return self._entry > head.entry or self.head is head

    def take_own(self, before: Head, after: Head, block: Block) -> None:
        """Count a block that has just been appended, which saves reading it back."""
        if (self.generation, self._mark) == (before.generation, before.mark):
            self.count(block)
            self._entry, self._mark, self.head = after.entry, after.mark, after

    def count(self, block: Block) -> None:
        if block.size:
            with self.lock:
                administrations = self.counter.add(block)
                self._blocks += 1
                self._changed = _at_least(self._changed, len(self.counter.names.administrations))
                self._changed[administrations] = self._blocks

    def versions(self) -> dict[str, int]:
        """A number for each administration, which rises whenever it changes."""
        with self.lock:
            names = self.counter.names.administrations.all()
            return dict(zip(names[1:], _at_least(self._changed, len(names))[1:].tolist(), strict=True))


_GROUP = pl.when(pl.col("dimension") != "").then(pl.col("dimension") + IS + pl.col("group")).otherwise(pl.lit(""))


def _at_least(values: Rows, length: int) -> Rows:
    return values if len(values) >= length else np.append(values, np.zeros(length - len(values), values.dtype))
