"""Many small values, kept a few to a compressed page.

A field of its own costs Redis some 70 bytes and a microsecond, which is more than a response's scores do.
Pages grow in number by linear hashing: each new page takes half of one old page, so no write touches them all.
"""

from collections.abc import Iterator, Mapping, Sequence
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from streams.store.interface import Store, Writes
from streams.store.table import compress, expand

Page = dict[bytes, bytes]

FILL = 12  # values to a page, on average
_SIZE = b"size"  # the field that counts the values ever added, and so fixes the number of pages
_SCANNED = 5000  # pages at a time
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Page).decode


class Pages:
    """Stands in for the store during one commit: read with `get`, change through `writes`, then `flush`."""

    def __init__(self, store: Store) -> None:
        self.writes, self._store = Writes(), store
        self._sizes: dict[str, int] = {}
        self._open: dict[str, dict[int, Page]] = {}

    def get(self, fields: Mapping[str, list[bytes]]) -> list[bytes | None]:
        values: list[bytes | None] = []
        for name, numbers in self._find(fields).items():
            values += map(dict.get, map(self._open[name].__getitem__, numbers), fields[name])
        return values

    def flush(self, writes: Writes) -> None:
        changes = {name: (fields, list(values)) for name, (fields, values) in self.writes.puts.items()}
        found = self._find({name: fields for name, (fields, _) in changes.items()})
        for name, numbers in found.items():
            pages, before = self._open[name], sum(map(len, self._open[name].values()))
            for number, field, value in zip(numbers, *changes[name], strict=True):
                pages[number][field] = value
            self._grow(name, sum(map(len, pages.values())) - before)
        for name, fields in self.writes.deletes.items():
            for number, field in zip(self._find({name: fields})[name], fields, strict=True):
                self._open[name][number].pop(field, None)
        for name in {*changes, *self.writes.deletes}:
            pages = self._open[name]
            values = [b"%d" % self._sizes[name], *map(compress, map(_encode, pages.values()))]
            writes.puts[name] = [_SIZE, *map(b"%d".__mod__, pages)], values

    def _find(self, fields: Mapping[str, Sequence[bytes]]) -> dict[str, list[int]]:
        """Open the page of each field, and return their numbers."""
        new = [name for name in fields if name not in self._sizes]
        for name, size in zip(new, self._store.get({name: [_SIZE] for name in new}), strict=True):
            self._sizes[name], self._open[name] = int(size or 0), {}
        numbers = {name: _numbers(_hashes(own), self._sizes[name]) for name, own in fields.items()}
        self._load(numbers)
        return numbers

    def _load(self, numbers: Mapping[str, list[int]]) -> None:
        wanted = {name: new for name, own in numbers.items() if (new := set(own) - self._open[name].keys())}
        stored = iter(self._store.get({name: list(map(b"%d".__mod__, own)) for name, own in wanted.items()}))
        for name, own in wanted.items():
            self._open[name].update(zip(own, map(_page, stored), strict=False))

    def _grow(self, name: str, added: int) -> None:
        pages, size = self._open[name], self._sizes[name]
        new = np.arange(size // FILL, (size + added) // FILL) + 1
        self._load({name: (split := _numbers(new, size))})
        moved: Page = {}
        for number in {*split, *new.tolist()}:
            moved |= pages.get(number, {})
            pages[number] = {}
        self._sizes[name] += added
        for number, (field, value) in zip(_numbers(_hashes(list(moved)), size + added), moved.items(), strict=True):
            pages[number][field] = value


def scan(store: Store, name: str) -> Iterator[Page]:
    """Every value once, in parts. Commits may fall between them, but a value only ever moves to a later page."""
    seen: set[bytes] = set()
    start = last = 0
    while start <= last:
        stop = min(start + _SCANNED, last + 1)
        size, *stored = store.get({name: [_SIZE, *map(b"%d".__mod__, range(start, stop))]})
        part = {field: value for page in stored for field, value in _page(page).items() if field not in seen}
        start, last = stop, int(size or 0) // FILL
        seen.update(part)
        if part:
            yield part


def _page(stored: bytes | None) -> Page:
    return _decode(expand(stored)) if stored else {}


def _hashes(fields: Sequence[bytes]) -> NDArray[np.int64]:
    return np.fromiter(map(crc32, fields), np.int64, len(fields))


def _numbers(hashes: NDArray[np.int64], size: int) -> list[int]:
    last = size // FILL
    span = 1 << last.bit_length()
    numbers = hashes % span
    return (numbers - (numbers > last) * (span // 2)).tolist()  # type: ignore[no-any-return]
