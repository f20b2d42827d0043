"""The store of replays, the demo and the Python API."""

import threading
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from operator import itemgetter

from streams.store.interface import ConflictError, Writes

_number = itemgetter(0)


class MemoryStore:
    def __init__(self) -> None:
        self._head: bytes | None = None
        self._journal: list[tuple[int, bytes]] = []
        self._hashes: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        self._atomic = threading.Lock()

    def head(self) -> bytes | None:
        with self._atomic:
            return self._head

    def entries(self, after: int, most: int) -> list[bytes]:
        with self._atomic:
            start = bisect_right(self._journal, after, key=_number)
            return [entry for _, entry in self._journal[start : start + most]]

    def fields(self, name: str) -> dict[str, bytes]:
        with self._atomic:
            return dict(self._hashes[name])

    def commit(self, expected: bytes | None, writes: Writes) -> None:
        with self._atomic:
            if self._head != expected:
                raise ConflictError
            journal = self._journal
            for first, last in writes.dropped_entries:
                del journal[bisect_left(journal, first, key=_number) : bisect_right(journal, last, key=_number)]
            for entry in writes.entries.items():
                insort(journal, entry, key=_number)
            for name in writes.dropped_hashes:
                self._hashes.pop(name, None)
            for name, fields in writes.dropped_fields.items():
                for field in fields:
                    self._hashes[name].pop(field, None)
            for name, values in writes.fields.items():
                self._hashes[name].update(values)
            self._head = writes.head or self._head
