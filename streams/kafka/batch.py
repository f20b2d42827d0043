"""What passes between the batch loop and a worker's job."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, cast
from zlib import crc32

import polars as pl

from streams.kafka.cluster import REJECTED, Message
from streams.kafka.topic import Topic

Publish = Callable[[Sequence[Message]], None]

LARGEST_LETTER = 900_000  # bytes; with its headers, it fits any topic that has the broker's usual limit


@dataclass
class Batch:
    """Records as parallel lists, and the offsets that they span in each partition."""

    topic: str
    values: list[bytes | None] = field(default_factory=list)  # None is a tombstone
    timestamps: list[int] = field(default_factory=list)  # milliseconds
    partitions: list[int] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    spans: dict[int, range] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Sequence[bytes | None], timestamp: int = 0) -> "Batch":
        """Records that came from no topic."""
        return cls("", list(values), [timestamp] * len(values), [0] * len(values), list(range(len(values))))

    def extend(self, partition: int, records: Sequence[Any]) -> None:
        """Add some of a partition's records, as the client gives them."""
        self.values += [record.value for record in records]
        self.timestamps += [record.timestamp for record in records]
        self.offsets += [record.offset for record in records]
        self.partitions += [partition] * len(records)

    def payloads(self) -> list[bytes]:
        """The values, with a tombstone as an empty one."""
        return cast(list[bytes], self.values) if all(self.values) else [value or b"" for value in self.values]

    def last(self) -> dict[int, tuple[int, int]]:
        """The offset and the checksum of the last record of each partition."""
        backwards = self.partitions[::-1]
        ends = {number: -1 - backwards.index(number) for number in self.spans.keys() & set(backwards)}
        return {number: (self.offsets[i], crc32(self.values[i] or b"")) for number, i in ends.items()}

    def until(self, stops: Mapping[int, int], skipped: Collection[int]) -> "Batch":
        """The records before an offset of some partitions, without those at some indices."""
        places = enumerate(zip(self.partitions, self.offsets, strict=True))
        kept = [i for i, (number, offset) in places if offset < stops.get(number, offset + 1) and i not in skipped]
        columns: list[list[Any]] = [self.values, self.timestamps, self.partitions, self.offsets]
        spans = {number: range(span.start, stops.get(number, span.stop)) for number, span in self.spans.items()}
        values, timestamps, partitions, offsets = ([column[i] for i in kept] for column in columns)
        return Batch(self.topic, values, timestamps, partitions, offsets, spans)

    def dead_letters(self, problems: pl.Series) -> list[Message]:
        """Each record that has a problem, byte for byte, with its origin, its time and the reason as headers."""
        letters = []
        for i, reason in zip(problems.is_not_null().arg_true(), problems.drop_nulls(), strict=True):
            origin, value = f"{self.topic}:{self.partitions[i]}:{self.offsets[i]}".encode(), self.values[i]
            headers = [("origin", origin), ("reason", reason[:1000].encode()), ("time", b"%d" % self.timestamps[i])]
            if value and len(value) > LARGEST_LETTER:  # a letter that Kafka refused would hold up the feed for good
                value, headers = value[:LARGEST_LETTER], [*headers, ("cut", b"%d" % len(value))]
            letters.append(Message(REJECTED, value, origin, headers))
        return letters


@dataclass(frozen=True)
class Work:
    """What a batch comes to. The loop publishes first, so a crash can repeat a message but never lose one."""

    publish: Sequence[Message]
    commit: Callable[[Publish], bool]  # False means that the job's offsets are elsewhere: the loop reads from there


class Job(Protocol):
    def offsets(self, topic: Topic) -> Mapping[int, int] | None:
        """Where each partition resumes, if the job stores that itself. None leaves it to the consumer group."""

    def prepare(self, batch: Batch) -> Work:
        """Must change nothing: it runs beside the work on other batches, and its work may be dropped."""
