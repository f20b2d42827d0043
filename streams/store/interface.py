"""What the monitor asks of a store: hashes and logs of bytes, under one head that guards each commit."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol


class ConflictError(Exception):
    """The head changed after it was read. Nothing was written; read again."""


@dataclass
class Writes:
    """One commit. Drops apply first, so that a log can be replaced."""

    puts: dict[str, tuple[list[bytes], list[bytes]]] = field(default_factory=dict)  # fields and values
    deletes: dict[str, list[bytes]] = field(default_factory=dict)
    appends: dict[str, bytes] = field(default_factory=dict)
    drops: list[str] = field(default_factory=list)  # whole hashes or logs


class Source(Protocol):
    def get(self, fields: Mapping[str, list[bytes]]) -> list[bytes | None]:
        """The values of the given fields of each hash, in order."""


class Store(Source, Protocol):
    def turn(self) -> AbstractContextManager[object]:
        """Keep other writers waiting. This only saves wasted work: `commit` is what keeps state right."""

    def head(self) -> bytes | None: ...

    def snapshot(self, hashes: Sequence[str] = (), logs: Sequence[str] = ()) -> tuple[bytes | None, list[list[bytes]]]:
        """The head, and the values of whole hashes and then logs, all as of one instant."""

    def commit(self, expected: bytes | None, head: bytes, writes: Writes) -> None:
        """Replace the head and apply the writes, all or nothing, if the head is still the one expected."""
