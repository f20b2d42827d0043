"""Commands to close an administration or erase a person.

A command is first written to the commands topic, which is what authorizes it. A copy then goes into each
partition of the scores, to mark its place among the events. So a rebuild refuses the same events.
"""

from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from typing import Annotated, Literal

import msgspec
import polars as pl
from msgspec import Meta

from streams.events.decoding import JSON_ERRORS
from streams.events.schema import MACHINE
from streams.events.text import CONTROL, LONGEST_ID

col = pl.col
MOST_NAMES = 1000
Name = Annotated[str, Meta(pattern=f"^[^{CONTROL[1:]}+\\Z", max_length=LONGEST_ID)]

# The ids of an event that an erasure can name. Where no event names a candidate, the response's id stands for one.
IDS = {
    "rater": pl.when(col("role") != MACHINE).then("rater"),
    "candidate": col("candidate"),
    "unnamed": pl.when(col("candidate") == "").then("response"),
    "response": pl.concat_str("item", "response", separator="\0"),
}


class Command(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Administrations are closed. Raters and candidates are erased, and their `names` are digests of IDS."""

    raterwatch: Literal["order-1", "command-2"] = "command-2"  # the format; nothing authorized the first
    kind: Literal["administration", "rater", "candidate"]
    names: tuple[Name, ...]
    within: Name | None = None  # the candidates' administration
    topic: str = ""  # the identity of the topic that it was sent to
    partitions: Annotated[int, Meta(ge=1, le=10**6)] = 1  # of that topic, when it was sent
    id: Name = "-"

    def parts(self) -> list["Command"]:
        """The same, in commands that each fit a Kafka record."""
        starts = range(0, len(self.names), MOST_NAMES)
        return [msgspec.structs.replace(self, names=self.names[start : start + MOST_NAMES]) for start in starts]

    def describe(self) -> str:
        """For the log. It names no person."""
        if self.kind == "administration":
            return f"close {', '.join(map(repr, self.names))}"
        return f"erase {len(self.names)} raters" if self.kind == "rater" else f"erase candidates in {self.within!r}"


def read(record: bytes | None) -> Command | None:
    if record and record.startswith(b'{"raterwatch":'):
        with suppress(*JSON_ERRORS):
            return msgspec.json.decode(record, type=Command)
    return None


def digest(kind: str, name: str) -> str:
    return sha256(f"{kind}:{name}".encode()).hexdigest()[:20]


def among(kind: str, digests: Iterable[str], ids: pl.Expr) -> pl.Expr:
    """Whether each id has one of the digests."""
    wanted = set(digests)

    def test(ids: pl.Series) -> pl.Series:
        return ids.is_in([name for name in ids.drop_nulls().unique() if digest(kind, name) in wanted]).fill_null(False)

    return ids.cast(pl.String).map_batches(test, pl.Boolean)


def is_erased(kind: str, administration: str, digests: Iterable[str]) -> pl.Expr:
    """Whether each event is of this administration, and its id of this kind has one of the digests."""
    return among(kind, digests, pl.when(col("administration") == administration).then(IDS[kind]))
