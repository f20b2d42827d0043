"""Fetched records that wait for their batch.

Partitions are fetched at unequal speeds, and the sequential tests would take the resulting jumps in
time for changes in the scoring. So batches are cut in the order of the records' timestamps.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from streams.kafka.batch import Batch


@dataclass
class _Lane:
    start: int  # where the next batch's span begins
    end: int  # the consumer's position, which also passes transaction markers and aborted records
    values: list[bytes | None] = field(default_factory=list)
    timestamps: list[int] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    size: int = 0  # bytes, roughly


class Backlog:
    def __init__(self, topic: str, records: int, size: int) -> None:
        self._topic, self._most_records, self._most_bytes = topic, records, size
        self.lanes: dict[int, _Lane] = {}

    def place(self, partition: int, offset: int) -> None:
        self.lanes[partition] = _Lane(offset, offset)

    def add(self, partition: int, records: Sequence[Any], position: int) -> None:
        lane = self.lanes[partition]
        lane.values += (values := list(map(attrgetter("value"), records)))
        lane.timestamps += map(attrgetter("timestamp"), records)
        lane.offsets += map(attrgetter("offset"), records)
        lane.size += sum(map(len, filter(None, values)))
        lane.end = position

    def wanted(self, behind: Collection[int]) -> list[int]:
        """The partitions to fetch from. Those `behind` have more in Kafka than has been fetched."""
        share = 1 / max(len(behind), 1)
        return [number for number, lane in self.lanes.items() if self._fullness(lane) < share]

    def take(self, behind: Collection[int]) -> Batch:
        """The earliest records, up to the last that is known to precede all that a partition `behind` still has."""
        stamps = {
            number: np.maximum.accumulate(np.array(lane.timestamps, np.int64)) for number, lane in self.lanes.items()
        }
        watermark = min((stamps[number][-1] for number in behind if len(stamps[number])), default=np.inf)
        every = np.concatenate([np.zeros(0, np.int64), *stamps.values()])
        earliest = np.argsort(every, kind="stable")[: min(self._most_records, np.count_nonzero(every <= watermark))]
        owners = np.repeat(np.arange(len(stamps)), list(map(len, stamps.values())))
        batch = Batch(self._topic)
        for (number, lane), count in zip(
            self.lanes.items(), np.bincount(owners[earliest], minlength=len(stamps)).tolist(), strict=True
        ):
            stop = lane.offsets[count] if count < len(lane.offsets) else lane.end
            if stop != lane.start and (count or not lane.offsets):
                batch.spans[number], lane.start = range(lane.start, stop), stop
            lane.size -= lane.size * count // max(len(lane.offsets), 1)
            batch.partitions += [number] * count
            batch.values += lane.values[:count]
            batch.timestamps += lane.timestamps[:count]
            batch.offsets += lane.offsets[:count]
            del lane.values[:count], lane.timestamps[:count], lane.offsets[:count]
        if batch.spans:  # the quiet partitions too, so that the commit notices if the store has lost their work
            batch.spans = {number: range(lane.start, lane.start) for number, lane in self.lanes.items()} | batch.spans
        return batch

    def _fullness(self, lane: _Lane) -> float:
        return max(len(lane.values) / self._most_records, lane.size / self._most_bytes)
