"""The many small values of a table, kept a few to a compressed page.

A field of its own costs Redis some 70 bytes, which is more than a response's scores do. Pages grow in
number by linear hashing: each new page takes half of one old page, so no write touches them all.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from zlib import crc32

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streams.store.interface import Store, Writes
from streams.store.table import VALUE, Table, compress, expand

_IS, _END = b"\x1c", VALUE.encode()  # a page is _END, and then a field, _IS, its value and _END for each
_SIZE = b"size"  # the field that holds the most values that there have been, which fixes the number of pages
_SCANNED = 10_000  # pages at a time


class Pages:
    """Some values of a table, taken out for one commit. Those that are not put back are deleted."""

    def __init__(self, store: Store, table: Table) -> None:
        self._store, self._table = store, table
        self._sizes: dict[str, int] = {}
        self._taken: dict[str, int] = {}
        self._open: dict[str, dict[int, bytes]] = {}

    def take(self, keys: pl.DataFrame) -> pl.DataFrame:
        return self._table.read(self, keys)

    def get(self, fields: Mapping[str, list[bytes]]) -> list[bytes | None]:
        sizes = self._store.get({name: [_SIZE] for name in fields})
        self._sizes = {name: int(size or 0) for name, size in zip(fields, sizes, strict=True)}
        numbers = {name: _numbers(_hashes(own), self._sizes[name] // self._table.fill) for name, own in fields.items()}
        self._load(numbers)
        values: list[bytes | None] = []
        for name, own in fields.items():
            pages, start = self._open[name], len(values)
            for number, field in zip(numbers[name], own, strict=True):
                before, found, rest = pages[number].partition(b"".join((_END, field, _IS)))
                if found:
                    value, _, after = rest.partition(_END)
                    pages[number] = _END.join((before, after))
                values.append(value if found else None)
            self._taken[name] = len(own) - values[start:].count(None)
        return values

    def put(self, writes: Writes, rows: pl.DataFrame | None = None) -> None:
        own, fill = Writes(), self._table.fill
        if rows is not None:
            self._table.write(own, rows)
        puts = {name: own.puts.get(name, ([], [])) for name in self._sizes}
        sizes = {name: size + max(0, len(puts[name][0]) - self._taken[name]) for name, size in self._sizes.items()}
        new = {name: np.arange(size // fill, sizes[name] // fill) + 1 for name, size in self._sizes.items()}
        split = {name: _numbers(new[name], size // fill) for name, size in self._sizes.items()}
        self._load(split)
        for name, (fields, values) in puts.items():
            pages = self._open[name]
            moved = _entries(pages[number] for number in set(split[name]))
            pages |= dict.fromkeys([*split[name], *new[name].tolist()], _END)
            fields, values = [*fields, *moved], [*values, *moved.values()]
            for number, field, value in zip(
                _numbers(_hashes(fields), sizes[name] // fill), fields, values, strict=True
            ):
                pages[number] = b"".join((pages[number], field, _IS, value, _END))
            writes.puts[name] = [_SIZE, *_fields(pages)], [b"%d" % sizes[name], *map(compress, pages.values())]

    def _load(self, numbers: Mapping[str, list[int]]) -> None:
        wanted = {name: set(own) - self._open.setdefault(name, {}).keys() for name, own in numbers.items()}
        stored = iter(self._store.get({name: _fields(own) for name, own in wanted.items() if own}))
        for name, own in wanted.items():
            self._open[name].update(zip(own, map(_page, stored), strict=False))


def scan(store: Store, table: Table, shard: str) -> Iterator[pl.DataFrame]:
    """A shard's rows, each once, in parts. Commits may fall between them, but values only move to later pages."""
    seen: set[bytes] = set()
    start = last = 0
    while start <= last:
        stop = min(start + _SCANNED, last + 1)
        size, *stored = store.get({table.shard(shard): [_SIZE, *_fields(range(start, stop))]})
        part = {field: value for field, value in _entries(map(_page, stored)).items() if field not in seen}
        start, last = stop, int(size or 0) // table.fill
        seen.update(part)
        if part:
            yield table.unpack_page(shard, part)


def _page(stored: bytes | None) -> bytes:
    return expand(stored) if stored else _END


def _entries(pages: Iterable[bytes]) -> dict[bytes, bytes]:
    return dict(entry.split(_IS) for entry in b"".join(pages).split(_END) if entry)


def _fields(numbers: Iterable[int]) -> list[bytes]:
    return list(map(b"%d".__mod__, numbers))


def _hashes(fields: Sequence[bytes]) -> NDArray[np.int64]:
    return np.fromiter(map(crc32, fields), np.int64, len(fields))


def _numbers(hashes: NDArray[np.int64], last: int) -> list[int]:
    span = 1 << last.bit_length()
    numbers = hashes % span
    return (numbers - (numbers > last) * (span // 2)).tolist()  # type: ignore[no-any-return]
