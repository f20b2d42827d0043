"""Usable events packed column by column, as the journal stores them and the counter takes them."""

from collections.abc import Sequence
from typing import Any

import cramjam
import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from streams.events.schema import SCHEMA

_NUMBERS = {"role": "<i1", "revision": "<i4", "time": "<i8", "score": "<f8", "seconds": "<f4"}
_JOINED = pl.col(name for name in SCHEMA if name not in _NUMBERS).cast(pl.String).str.join("\0").cast(pl.Binary)


def join(texts: pl.Series) -> bytes:
    """The texts in turn, each followed by a zero. No id may contain one."""
    if texts.is_empty():
        return b""
    return bytes(texts.cast(pl.String).str.join("\0").cast(pl.Binary).item()) + b"\0"


def split(joined: bytes) -> pl.Series:
    if not joined:
        return pl.Series(dtype=pl.String)
    return pl.Series([joined[:-1]]).cast(pl.String).str.split("\0").explode()


class Block(msgspec.Struct, frozen=True):
    """Each column of SCHEMA as bytes: texts as `join` gives them, and numbers with NaN for null."""

    size: int
    columns: dict[str, bytes]

    @classmethod
    def of(cls, events: pl.DataFrame) -> "Block":
        with np.errstate(over="ignore"):  # seconds beyond 10³⁸
            numbers = {name: events[name].to_numpy().astype(kind).tobytes() for name, kind in _NUMBERS.items()}
        texts = events.select(_JOINED).row(0, named=True)
        return cls(events.height, numbers | {name: text + b"\0" * bool(events.height) for name, text in texts.items()})

    @classmethod
    def merged(cls, blocks: Sequence["Block"]) -> "Block":
        columns = {name: b"".join(block.columns[name] for block in blocks) for name in SCHEMA}
        return cls(sum(block.size for block in blocks), columns)

    @classmethod
    def decompress(cls, stored: bytes | memoryview) -> "Block":
        return msgspec.msgpack.decode(memoryview(cramjam.zstd.decompress(stored)), type=cls)

    def compress(self) -> bytes:
        return bytes(cramjam.zstd.compress(msgspec.msgpack.encode(self), level=1))

    def numbers(self, name: str) -> NDArray[Any]:
        return np.frombuffer(self.columns[name], _NUMBERS[name])

    def events(self) -> pl.DataFrame:
        def unpack(name: str) -> pl.Series:
            if name in _NUMBERS:
                return pl.Series(self.numbers(name), nan_to_null=True).cast(SCHEMA[name])
            return split(self.columns[name])

        return pl.DataFrame({name: unpack(name) for name in SCHEMA})

    def administrations(self) -> list[str]:
        return split(self.columns["administration"]).unique().sort().to_list()
