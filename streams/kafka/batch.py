"""What passes between the batch loop and a worker's job."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import polars as pl

from streams.kafka.cluster import REJECTED, Message


@dataclass
class Batch:
    """Records as parallel lists, and the offsets that they span in each partition."""

    topic: str
    values: list[bytes | None] = field(default_factory=list)  # None is a tombstone
    timestamps: list[int] = field(default_factory=list)  # milliseconds
    partitions: list[int] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    spans: dict[int, range] = field(default_factory=dict)

    def dead_letters(self, problems: pl.Series) -> list[Message]:
        """Each record that has a problem, byte for byte, with its origin and the reason as headers."""
        letters = []
        for i, reason in zip(problems.is_not_null().arg_true(), problems.drop_nulls(), strict=True):
            origin = f"{self.topic}:{self.partitions[i]}:{self.offsets[i]}".encode()
            letters.append(Message(REJECTED, self.values[i], origin, [("origin", origin), ("reason", reason.encode())]))
        return letters


@dataclass(frozen=True)
class Work:
    """What a batch comes to. The loop publishes first, so a crash can repeat a message but never lose one."""

    publish: Sequence[Message]
    commit: Callable[[], bool]  # False means that the job's offsets are elsewhere: the loop reads from there


class Job(Protocol):
    def offsets(self) -> Mapping[int, int] | None:
        """Where each partition resumes, if the job stores that itself. None leaves it to the consumer group."""

    def prepare(self, batch: Batch) -> Work:
        """Must change nothing: it runs beside the previous batch's commit, and its work may be dropped."""
