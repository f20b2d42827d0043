"""A hash table of records with whole-number keys, for compiled loops.

Rows are numbered in the order of their entry and never move, so a row's number can stand for it.
Row 0 is never used, and means "none".
"""

from typing import Any, NamedTuple

import numpy as np

from streams.compiled import Rows, compiled

_LOAD = 0.75  # the share of the slots that may be taken
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Table(NamedTuple):
    """
    >>> from streams.compiled import record
    >>> table = Table.of(record(key="i8")).with_room(2)
    >>> [int(enter(table, key)) for key in (70, 80, 70)]
    [1, 2, 1]
    """

    rows: Rows  # each has the field `key`
    slots: Rows  # row numbers, placed by the hash of the key
    size: Rows  # one number: the rows in use, row 0 among them

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> "Table":
        return cls(np.zeros(int(8 * _LOAD), dtype), np.zeros(8, np.int32), np.ones(1, np.int64))

    @classmethod
    def holding(cls, rows: Rows) -> "Table":
        """A table with a copy of these rows, of which the first is row 0."""
        return _rebuilt(rows, len(rows))

    @property
    def used(self) -> Rows:
        return self.rows[: self.size[0]]

    def with_room(self, more: int) -> "Table":
        """This table, or a larger copy, with room for so many more rows."""
        wanted = int(self.size[0]) + more
        return self if wanted <= len(self.rows) else _rebuilt(self.used, wanted)


class Pile(NamedTuple):
    """Numbered rows with no key. Row 0 is never used."""

    rows: Rows
    size: Rows

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> "Pile":
        return cls(np.zeros(1, dtype), np.ones(1, np.int64))

    @property
    def used(self) -> Rows:
        return self.rows[: self.size[0]]

    def with_room(self, more: int) -> "Pile":
        wanted = int(self.size[0]) + more
        return self if wanted <= len(self.rows) else Pile(grown(self.used, 2 * wanted), self.size)


def _rebuilt(used: Rows, wanted: int) -> Table:
    slots = max(8, 1 << int(wanted / _LOAD).bit_length())
    rows = grown(used, int(slots * _LOAD))
    table = Table(rows, np.zeros(slots, np.int32), np.array([len(used)]))
    _place_all(rows["key"][: len(used)], table.slots)
    return table


def grown(rows: Rows, length: int) -> Rows:
    """A copy with zeros after it. Those take no memory until they are written."""
    larger = np.zeros((length, *rows.shape[1:]), rows.dtype)
    larger[: len(rows)].view(np.uint8)[...] = rows.view(np.uint8)  # field by field would be far slower
    return larger


@compiled
def _first_slot(slots: Rows, key: int) -> int:
    mixed = np.uint64(np.int64(key)) * _GOLDEN
    mixed = (mixed ^ (mixed >> np.uint64(32))) * _GOLDEN
    return np.int64(mixed >> np.uint64(32)) & (len(slots) - 1)  # type: ignore[return-value]


@compiled
def _place_all(keys: Rows, slots: Rows) -> None:
    for row in range(1, len(keys)):
        slot = _first_slot(slots, keys[row])
        while slots[slot]:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = row


@compiled
def _slot(table: Table, key: int) -> int:
    """The slot that holds the key's row, or the empty one where it belongs."""
    slot = _first_slot(table.slots, key)
    while table.slots[slot] and table.rows[table.slots[slot]].key != key:
        slot = (slot + 1) & (len(table.slots) - 1)
    return slot


@compiled
def enter(table: Table, key: int) -> int:
    """The number of the key's row, which starts as zeros if it is new. The table must have room."""
    slot = _slot(table, key)
    if not table.slots[slot]:
        table.slots[slot] = table.size[0]
        table.rows[table.size[0]].key = key
        table.size[0] += 1
    return np.int64(table.slots[slot])  # type: ignore[return-value]


@compiled
def push(pile: Pile) -> int:
    """The number of a new row. The pile must have room."""
    pile.size[0] += 1
    return pile.size[0] - 1  # type: ignore[no-any-return]


@compiled
def has_room(table: Table | Pile, more: int) -> bool:
    return table.size[0] + more <= len(table.rows)  # type: ignore[no-any-return]


@compiled
def pair_key(upper: int, lower: int) -> int:
    """One key for two numbers. `key >> 32` and `key & LOWER` give them back."""
    return np.int64(upper) << 32 | np.int64(lower)  # type: ignore[return-value]


LOWER = 2**32 - 1
