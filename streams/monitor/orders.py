"""Orders to close an administration or erase a person.

An order travels among the score events, one copy in each partition. So it has a place in the stream,
and a rebuild meets it at that same place.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Annotated, Literal, NamedTuple

import msgspec
import polars as pl
from msgspec import Meta, Struct
from msgspec.structs import replace

from streams.monitor.decoding import JSON_ERRORS

# Within an administration, a response is its item and its id.
RESPONSE_ID = pl.concat_str("item", "response", separator="\0")

Kind = Literal["administration", "rater", "candidate"]


class Order(Struct, frozen=True, forbid_unknown_fields=True, tag_field="raterwatch", tag="order-1"):
    """Administrations are closed. Raters and candidates are erased, and their `names` are digests."""

    kind: Kind
    names: tuple[str, ...]
    within: str = ""  # the one administration in which to erase candidates
    partitions: Annotated[int, Meta(ge=1)] = 1  # of the topic when it was sent

    def covers(self) -> pl.Expr:
        """Whether it refuses each event."""
        if self.kind == "administration":
            return pl.col("administration").is_in(self.names)
        named = among(self.kind, self.names)
        return named & (pl.col("administration") == self.within) if self.within else named


class Copy(NamedTuple):
    order: Order
    partition: int
    offset: int


class Pending(Struct, frozen=True):
    """An order that is not yet carried out."""

    order: Order
    copies: dict[int, int] = {}  # the offset of the first in each partition, as they are read
    swept: str = ""  # the last administration from which the ids are gone

    @property
    def due(self) -> bool:
        """Whether every event that came before it has been counted."""
        return len(self.copies) >= self.order.partitions

    def precedes(self) -> pl.Expr:
        """Whether it came before each event."""
        partition = pl.col("partition")
        copy = partition.replace_strict(self.copies, default=None, return_dtype=pl.Int64)
        return (pl.col("offset") > copy).fill_null(False) | (partition >= self.order.partitions)


def digest(kind: str, name: str) -> str:
    return sha256(f"{kind}:{name}".encode()).hexdigest()[:20]


def among(kind: str, digests: Iterable[str], ids: pl.Expr | None = None) -> pl.Expr:
    """Whether each id has one of the digests. Unless given, the ids are the column `kind`."""
    wanted = set(digests)

    def test(ids: pl.Series) -> pl.Series:
        return ids.is_in([name for name in ids.drop_nulls().unique() if digest(kind, name) in wanted])

    return (pl.col(kind) if ids is None else ids).map_batches(test, pl.Boolean)


def read(record: bytes | None) -> Order | None:
    if record and record.startswith(b'{"raterwatch":'):
        with suppress(*JSON_ERRORS):
            return msgspec.json.decode(record, type=Order)
    return None


def note(pending: Sequence[Pending], copies: Iterable[Copy]) -> list[Pending]:
    """Sending an order again, as after a failure, supplies the copies that are missing."""
    by_order = {replace(each.order, partitions=1): each for each in pending}
    for order, partition, offset in copies:
        known = by_order.get(key := replace(order, partitions=1), Pending(order))
        if partition < known.order.partitions:
            by_order[key] = replace(known, copies={partition: offset} | known.copies)
    return list(by_order.values())
