"""Orders to close an administration or erase a person.

An order travels among the score events, one copy in each partition. What it refuses depends only on itself
and on whether an event comes after its partition's copy, so a rebuild refuses the same events.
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
from streams.monitor.events import MACHINE
from streams.monitor.text import CONTROL, LONGEST_ID, Check

col = pl.col
Name = Annotated[str, Meta(pattern=f"^[^{CONTROL[1:]}+\\Z", max_length=LONGEST_ID)]

# The ids of an event that an erasure can name. Where no event names a candidate, the response's id stands for one.
IDS = {
    "rater": pl.when(col("role") != MACHINE).then("rater"),
    "candidate": col("candidate"),
    "unnamed": pl.when(col("candidate") == "").then("response"),
    "response": pl.concat_str("item", "response", separator="\0"),
}


class Order(Struct, frozen=True, forbid_unknown_fields=True, tag_field="raterwatch", tag="order-1"):
    """Administrations are closed. Raters and candidates are erased, and their `names` are digests of IDS."""

    kind: Literal["administration", "rater", "candidate"]
    names: tuple[Name, ...]
    within: Name | None = None  # the candidates' administration
    partitions: Annotated[int, Meta(ge=1, le=10**6)] = 1  # of the topic when it was sent
    id: Name = "-"  # tells one sending from another

    def refusals(self) -> list[Check]:
        if self.kind == "administration":
            return [Check("administration", col("administration").is_in(self.names), "is closed")]
        if self.kind == "rater":
            return [Check("rater", self.names_one("rater"), "has been erased")]
        return [
            Check("candidate", self.names_one("candidate"), "has been erased"),
            Check("response", self.names_one("unnamed") | self.names_one("response"), "is an erased candidate's"),
        ]

    def names_one(self, kind: str) -> pl.Expr:
        """Whether it names each event's id of this kind."""
        here = pl.lit(True) if self.kind == "rater" else col("administration") == (self.within or "")
        return among(kind, self.names, pl.when(here).then(IDS[kind]))


class Copy(NamedTuple):
    order: Order
    partition: int
    offset: int


class Pending(Struct, frozen=True):
    """An order that is not yet carried out."""

    order: Order
    copies: dict[int, int] = {}  # the offset of each partition's, as they are read
    swept: str = ""  # the last administration from which the raters are gone

    @property
    def due(self) -> bool:
        """Whether every event that came before it has been counted."""
        return len(self.copies) >= self.order.partitions

    def refusals(self) -> list[Check]:
        partition = col("partition")
        copy = partition.replace_strict(self.copies, default=None, return_dtype=pl.Int64)
        after = (col("offset") > copy).fill_null(False) | (partition >= self.order.partitions)
        return [check._replace(wrong=check.wrong & after) for check in self.order.refusals()]


def digest(kind: str, name: str) -> str:
    return sha256(f"{kind}:{name}".encode()).hexdigest()[:20]


def among(kind: str, digests: Iterable[str], ids: pl.Expr) -> pl.Expr:
    """Whether each id has one of the digests."""
    wanted = set(digests)

    def test(ids: pl.Series) -> pl.Series:
        return ids.is_in([name for name in ids.drop_nulls().unique() if digest(kind, name) in wanted]).fill_null(False)

    return ids.map_batches(test, pl.Boolean)


def read(record: bytes | None) -> Order | None:
    if record and record.startswith(b'{"raterwatch":'):
        with suppress(*JSON_ERRORS):
            return msgspec.json.decode(record, type=Order)
    return None


def note(pending: Sequence[Pending], copies: Iterable[Copy]) -> list[Pending]:
    by_order = {each.order: each for each in pending}
    for order, partition, offset in copies:
        known = by_order.get(order, Pending(order))
        if partition < order.partitions:
            by_order[order] = replace(known, copies={partition: offset} | known.copies)
    return list(by_order.values())
