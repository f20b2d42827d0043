"""Case records: from JSON to columns, with the reason for each record that cannot be used."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Annotated

import msgspec
import numpy as np
import polars as pl
from msgspec import Meta, Struct

from scorers.categories import COUNTED
from streams.errors import InputError
from streams.events import groups
from streams.events.decoding import as_text, decode_each
from streams.events.schema import DEFAULT
from streams.events.text import LONGEST_ID, Check, id_checks, problems, time_checks, timestamp, with_record_times

MOST_ACTIONS = 10_000
MOST_FEATURES = 1000
LARGEST_RECORD = 4 * 2**20
LARGEST_VALUE = 1e12
IDS = ("record", "case", "candidate", "administration")

Text = str | int | float | None
Name = Annotated[str, Meta(min_length=1, max_length=LONGEST_ID)]
Number = Annotated[float, Meta(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]

col = pl.col


class _Action(Struct, gc=False):
    action: Name
    minute: Annotated[float, Meta(ge=0, le=LARGEST_VALUE)]


class _Record(Struct, gc=False):
    record: Text = None
    case: Text = None
    candidate: Text = None
    administration: Text = None
    time: Text = None
    groups: msgspec.Raw = msgspec.Raw()
    actions: Annotated[list[_Action], Meta(max_length=MOST_ACTIONS)] | None = None
    features: Annotated[dict[Name, Number | None], Meta(max_length=MOST_FEATURES)] | None = None


_DECODER = msgspec.json.Decoder(_Record, strict=False)  # as in a score event, a number may come as text


@dataclass(frozen=True)
class Records:
    heads: pl.DataFrame  # IDS, time, groups (packed), logged (whether it has actions) and problem
    actions: pl.DataFrame  # row, action, minute
    features: pl.DataFrame  # row, feature, value


def decode(values: Sequence[bytes], now: int, produced: Sequence[int] | None = None) -> Records:
    """`now` is in microseconds since 1970, as is `time`, which is null where a record has none.

    With `produced`, the records' timestamps, one that has no time takes it from there.
    """
    records, problem = decode_each(values, _decode, _Record())
    logs, vectors = [each.actions or () for each in records], [each.features or {} for each in records]
    orders = list(chain.from_iterable(logs))
    actions = pl.DataFrame(
        {
            "row": _rows(list(map(len, logs))),
            "action": pl.Series([each.action for each in orders], dtype=pl.String),
            "minute": pl.Series([each.minute for each in orders], dtype=pl.Float64),
        }
    )
    features = pl.DataFrame(
        {
            "row": _rows(list(map(len, vectors))),
            "feature": pl.Series(list(chain.from_iterable(vectors)), dtype=pl.String),
            "value": pl.Series(list(chain.from_iterable(map(dict.values, vectors))), dtype=pl.Float64),
        }
    )
    heads = _heads(records, problem, now, produced)
    is_count = ((col("value") >= 0) & (col("value") % 1 == 0)).fill_null(False)
    wrong = features.filter(col("feature").is_in(COUNTED) & ~is_count)
    reason = pl.format("{}: {} is not a count", "feature", col("value").cast(pl.String).fill_null("an empty value"))
    return Records(refuse(heads, wrong.select("row", problem=reason)), actions, features.drop_nulls("value"))


def refuse(heads: pl.DataFrame, reasons: pl.DataFrame) -> pl.DataFrame:
    """Give each `row` of `reasons` its first `problem`, unless it has one already."""
    if reasons.is_empty():
        return heads
    first = reasons.unique("row", keep="first").sort("row")
    added = heads["problem"].clear(heads.height).scatter(first["row"], first["problem"])
    return heads.with_columns(col("problem").fill_null(added))


def _decode(value: bytes) -> _Record:
    if len(value) > LARGEST_RECORD:
        raise InputError(f"record: is larger than {LARGEST_RECORD >> 20} MiB")
    record = _DECODER.decode(value)
    if (record.actions is None) == (record.features is None):
        raise InputError("actions: a record needs either actions or features, and not both")
    return record


def _rows(lengths: list[int]) -> pl.Series:
    return pl.Series(np.repeat(np.arange(len(lengths), dtype=np.uint32), np.array(lengths, int)))


def _heads(records: list[_Record], problem: pl.Series, now: int, produced: Sequence[int] | None) -> pl.DataFrame:
    text = pl.DataFrame(as_text(list(map(attrgetter(name), records))).alias(name) for name in (*IDS, "time")).select(
        pl.all().str.strip_chars().fill_null("")
    )
    _, packed, unreadable = groups.read(
        pl.Series([str(each.groups, "utf-8", "replace") for each in records], dtype=pl.String)
    )
    text = text.with_columns(
        groups=packed,
        logged=pl.Series([each.actions is not None for each in records], dtype=pl.Boolean),
        problem=problem.fill_null(unreadable),
        _time=timestamp(text["time"]),
    )
    if produced is not None:
        text = with_record_times(text, produced, now)
    checks = [
        *(Check(name, col(name) == "", "is missing") for name in ("record", "case")),
        *(check for name in IDS for check in id_checks(name)),
        *time_checks(now),
    ]
    return text.with_columns(
        col("administration").replace("", DEFAULT), problem=problems(text, checks), time="_time"
    ).drop("_time")
