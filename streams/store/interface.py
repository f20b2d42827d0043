"""What the monitor asks of a store: a numbered journal and some hashes, under one head that guards each commit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol


class ConflictError(Exception):
    """The head changed after it was read. Nothing was written; read again."""


@dataclass
class Writes:
    """One commit. What is removed goes first, so that it can be replaced."""

    head: bytes | None = None  # None leaves it as it is
    dropped_entries: list[tuple[int, int]] = field(default_factory=list)  # first and last numbers
    entries: dict[int, bytes] = field(default_factory=dict)
    dropped_hashes: list[str] = field(default_factory=list)
    dropped_fields: dict[str, Sequence[str]] = field(default_factory=dict)
    fields: dict[str, dict[str, bytes]] = field(default_factory=dict)


class Store(Protocol):
    def head(self) -> bytes | None: ...

    def entries(self, after: int, most: int) -> list[bytes]:
        """The first entries of the journal whose numbers are above `after`."""

    def fields(self, name: str) -> dict[str, bytes]:
        """A whole hash."""

    def commit(self, expected: bytes | None, writes: Writes) -> None:
        """Apply the writes, all or nothing, if the head is still the one expected."""
