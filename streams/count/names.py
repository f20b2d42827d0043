"""Numbers for texts, so that compiled loops can work with ids. The empty text is number 0."""

from typing import NamedTuple

import numpy as np
import polars as pl

from streams.compiled import Rows, compiled, record
from streams.count.table import Table, enter, grown
from streams.events.block import join, split

# The same text under two owners is two names. An id's owner is its administration.
_NAME = record(key="i8", end="i8", owner="i4")
_PASSED_OVER = -1  # in place of an owner
_FNV_PRIME = np.uint64(0x100000001B3)


class Texts(NamedTuple):
    table: Table  # keyed by a hash, which only finds a text: the bytes decide
    data: Rows  # the texts in turn, each followed by a zero


class Names:
    """
    >>> names = Names()
    >>> names.number(pl.Series(["bo", "", "ann", "bo"])).tolist()
    [1, 0, 2, 1]
    >>> names.text(np.array([2, 0])).to_list()
    ['ann', '']
    """

    def __init__(self) -> None:
        self.texts = Texts(Table.of(_NAME), np.zeros(64, np.uint8))
        self._all = pl.Series([""])

    def __len__(self) -> int:
        """With number 0."""
        return int(self.texts.table.size[0])

    def number(self, texts: pl.Series) -> Rows:
        return self.number_joined(join(texts), len(texts))

    def number_joined(
        self,
        joined: bytes,
        count: int,
        owners: Rows | None = None,
        seeds: Rows | None = None,
        only: Rows | None = None,
    ) -> Rows:
        """The number of each text of `block.join`, entering those that are new.

        `owners` has a number for each text, and `seeds` starts the hash for each owner. Texts that are not
        marked in `only` are passed over.
        """
        numbers = np.zeros(count, np.int32)
        if len(joined) == count:  # they are all empty
            return numbers
        if owners is None or seeds is None:
            owners, seeds = np.zeros(count, np.int32), np.ones(1, np.int64)
        if only is not None:
            owners = np.where(only, owners, _PASSED_OVER)
        data, end = self.texts.data, self.texts.table.used["end"][-1] + len(joined)
        self.texts = Texts(self.texts.table.with_room(count), data if end <= len(data) else grown(data, 2 * end))
        _number(self.texts, np.frombuffer(joined, np.uint8), owners, seeds, numbers)
        return numbers

    def text(self, numbers: Rows) -> pl.Series:
        numbers, ends = numbers.astype(np.int32), self.texts.table.used["end"]
        lengths = np.where(numbers, ends[numbers] - ends[numbers - 1], 1)
        joined = np.zeros(lengths.sum(), np.uint8)
        _copy(self.texts, numbers, joined)
        return split(joined.tobytes())

    def all(self) -> pl.Series:
        """Every text, at its number. The series is kept, so this is for names that are few."""
        if len(self._all) < len(self):
            self._all = pl.concat([self._all, self.text(np.arange(len(self._all), len(self)))], rechunk=True)
        return self._all


@compiled
def _number(texts: Texts, joined: Rows, owners: Rows, seeds: Rows, numbers: Rows) -> None:
    start = 0
    for i in range(len(numbers)):
        stop, hashed = start, np.uint64(seeds[max(owners[i], 0)])
        while joined[stop]:
            hashed = (hashed ^ np.uint64(joined[stop])) * _FNV_PRIME
            stop += 1
        if stop > start and owners[i] != _PASSED_OVER:
            numbers[i] = _enter_text(texts, np.int64(hashed), owners[i], joined[start : stop + 1])
        start = stop + 1


@compiled
def _enter_text(texts: Texts, key: np.int64, owner: int, text: Rows) -> int:
    rows = texts.table.rows
    while True:
        number = enter(texts.table, key)  # type: ignore[arg-type]
        name, start = rows[number], rows[number - 1].end
        if name.end == 0:
            name.end, name.owner = start + len(text), owner
            for i in range(len(text)):
                texts.data[start + i] = text[i]
            return number
        if name.owner == owner and _compare_bytes(texts.data[start : name.end], text) == 0:
            return number
        key += 1  # another text has this hash


@compiled
def _copy(texts: Texts, numbers: Rows, joined: Rows) -> None:
    rows, at = texts.table.rows, 0
    for number in numbers:
        if number:
            for i in range(rows[number - 1].end, rows[number].end - 1):
                joined[at] = texts.data[i]
                at += 1
        at += 1


@compiled
def _compare_bytes(one: Rows, other: Rows) -> int:
    i = 0
    while one[i] and one[i] == other[i]:
        i += 1
    return 1 if one[i] > other[i] else -1 if one[i] < other[i] else 0


@compiled
def compare(texts: Texts, one: int, other: int) -> int:
    """Below, at or above zero as the first text sorts before, with or after the second."""
    if one == other or one == 0 or other == 0:
        return int(one) - int(other)
    rows = texts.table.rows
    return _compare_bytes(texts.data[rows[one - 1].end :], texts.data[rows[other - 1].end :])
