"""The archive: what is kept of the responses that have been closed or erased, without their ids."""

from dataclasses import dataclass, field, fields
from hashlib import sha256
from io import BytesIO
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from streams.events.commands import Command
from streams.rules import episodes
from streams.store.interface import Store, Writes

_NAME = "archive"


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    closed: list[str] = []  # administrations
    erased_raters: list[str] = []  # digests
    erased: dict[str, list[str]] = {}  # the digests of candidates and responses, by administration
    commands: list[str] = []  # the ids of those that have been carried out
    duplicates: int = 0
    newest: int | None = None  # the time of the latest event
    latest: int | None = None  # and of the latest human read
    engines_since: dict[str, int] = {}
    horizon: int | None = None  # up to here, `alerts` has the history of groups and closed administrations
    # The names behind the numbers in `reads` and `detector`, from number 1 on.
    raters: list[str] = []
    items: list[str] = []
    engines: list[str] = []
    groups: list[str] = []

    def restated(self) -> list[Command]:
        """Commands for all that is closed and erased. Each one's id depends only on what it says."""
        whole = [
            Command(kind="administration", names=tuple(self.closed)),
            Command(kind="rater", names=tuple(self.erased_raters)),
            *(Command(kind="candidate", names=tuple(names), within=name) for name, names in self.erased.items()),
        ]
        parts = [part for command in whole for part in command.parts()]
        return [msgspec.structs.replace(part, id=sha256(msgspec.json.encode(part)).hexdigest()[:32]) for part in parts]


@dataclass(frozen=True, eq=False)
class Archive:
    summary: Summary = field(default_factory=Summary)
    sums: pl.DataFrame = field(default_factory=pl.DataFrame)  # of each scope
    steps: pl.DataFrame = field(default_factory=pl.DataFrame)  # what each interval added to them
    recent: pl.DataFrame = field(default_factory=pl.DataFrame)  # responses that may be in the rolling window
    reads: pl.DataFrame = field(default_factory=pl.DataFrame)  # those that an open administration's read precedes
    alerts: pl.DataFrame = field(default_factory=episodes.none)
    detector: dict[str, NDArray[Any]] = field(default_factory=dict)  # its checkpoint after the other reads

    @classmethod
    def read(cls, store: Store) -> "Archive":
        if not (stored := store.fields(_NAME)):
            return cls()
        frames = {name: pl.read_ipc(BytesIO(stored[name])) for name in _FRAMES if name in stored}
        with np.load(BytesIO(stored["detector"]), allow_pickle=False) as arrays:
            return cls(msgspec.json.decode(stored["summary"], type=Summary), detector=dict(arrays), **frames)

    def write(self, writes: Writes) -> None:
        arrays = BytesIO()
        np.savez_compressed(arrays, allow_pickle=False, **self.detector)
        stored = {"summary": msgspec.json.encode(self.summary), "detector": arrays.getvalue()}
        for name in _FRAMES:
            if (frame := getattr(self, name)).width:
                stored[name] = frame.rechunk().write_ipc(None, compression="zstd", compat_level=_PLAIN).getvalue()
        writes.dropped_hashes.append(_NAME)
        writes.fields[_NAME] = stored


_FRAMES = [each.name for each in fields(Archive) if each.type is pl.DataFrame]
_PLAIN = pl.CompatLevel.oldest()  # the newer layout of text can carry rows that were filtered out
