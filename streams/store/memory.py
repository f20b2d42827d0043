"""The store of replays, the demo and the Python API."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from streams.store.interface import ConflictError, Writes


class MemoryStore:
    def __init__(self) -> None:
        self._head: bytes | None = None
        self._hashes: defaultdict[str, dict[bytes, bytes]] = defaultdict(dict)
        self._logs: defaultdict[str, list[bytes]] = defaultdict(list)
        self._turn, self._atomic = threading.Lock(), threading.Lock()

    def turn(self) -> AbstractContextManager[object]:
        return self._turn

    def head(self) -> bytes | None:
        return self._head

    def get(self, fields: Mapping[str, list[bytes]]) -> list[bytes | None]:
        return [value for name, wanted in fields.items() for value in map(self._hashes[name].get, wanted)]

    def snapshot(self, hashes: Sequence[str] = (), logs: Sequence[str] = ()) -> tuple[bytes | None, list[list[bytes]]]:
        with self._atomic:
            values = [list(self._hashes[name].values()) for name in hashes]
            return self._head, values + [list(self._logs[name]) for name in logs]

    def commit(self, expected: bytes | None, head: bytes, writes: Writes) -> None:
        with self._atomic:
            if self._head != expected:
                raise ConflictError
            for name in writes.drops:
                self._hashes.pop(name, None)
                self._logs.pop(name, None)
            for name, (fields, values) in writes.puts.items():
                self._hashes[name].update(zip(fields, values, strict=True))
            for name, fields in writes.deletes.items():
                for field in fields:
                    self._hashes[name].pop(field, None)
            for name, chunk in writes.appends.items():
                self._logs[name].append(chunk)
            self._head = head
