"""A response's groups, kept as one string so that they can be stored, compared and grouped by cheaply."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
import polars as pl

from streams.errors import InputError
from streams.monitor.decoding import JSON_ERRORS, decode_each
from streams.monitor.runs import ends, starts
from streams.monitor.text import CONTROL, LONGEST_ID

IS, AND = "\x02", "\x03"
MOST_DIMENSIONS = 32


def pack(groups: Mapping[str, object]) -> str:
    """One string for a set of groups, whatever their order. An empty value is no group."""
    if len(groups) > MOST_DIMENSIONS:
        raise InputError(f"groups: more than {MOST_DIMENSIONS} dimensions")
    named = {}
    for dimension, value in groups.items():
        if isinstance(value, dict | list):
            raise InputError(f"groups: {dimension[:40]!r} must be text or a number")
        group = str(value).lower() if isinstance(value, bool) else "" if value is None else str(value).strip()
        for text in dimension, group:
            if len(text.encode()) > LONGEST_ID or re.search(CONTROL + "|\ufffd", text):
                raise InputError(
                    f"groups: {text[:40]!r} has a control or undecodable character, or over {LONGEST_ID} bytes"
                )
        if group and not dimension.strip():
            raise InputError(f"groups: the dimension of {group[:40]!r} has no name")
        if group:
            named[dimension.strip()] = group
    return AND.join(f"{dimension}{IS}{group}" for dimension, group in sorted(named.items()))


def read(written: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A column of JSON objects as packed groups, and the problems. Few are distinct, so each is read once."""
    distinct = written.unique()
    packed, problems = decode_each(distinct.to_list(), _read, "")
    at = written.cast(pl.Enum(distinct)).to_physical()
    return pl.Series(packed, dtype=pl.String).gather(at), problems.gather(at)


def _read(written: str) -> str:
    try:
        groups = msgspec.json.decode(written or "null", type=dict[str, Any] | None)
    except JSON_ERRORS:
        raise InputError('groups: expected an object such as {"language": "German"}') from None
    return pack(groups or {})


def unpack(packed: str) -> dict[str, str]:
    return dict(pair.split(IS) for pair in packed.split(AND) if pair)


def as_json(packed: pl.Series) -> pl.Series:
    """Each set of groups as a JSON object. Few are distinct, so each is written once."""
    written = {each: msgspec.json.encode(unpack(each)).decode() for each in packed.unique()}
    return packed.replace_strict(written, return_dtype=pl.String)


def explode(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each `dimension` and `group` in the column `groups`, which goes. Order is kept."""
    packed = rows["groups"].unique()
    members = [(text, *member) for text in packed for member in unpack(text).items()]
    table = pl.DataFrame(members, dict.fromkeys(("groups", "dimension", "group"), pl.String), orient="row")
    return rows.join(table, on="groups", maintain_order="left").drop("groups")


def merge(rows: pl.DataFrame, by: str) -> pl.DataFrame:
    """The `groups` of each run of `by`: every dimension that any of its rows names, the last row winning."""
    rows = rows.select(by, "groups").filter(pl.col("groups") != "")
    differing = rows.filter(starts("groups") & ~starts(by))
    mixed = pl.col(by).is_in(differing[by].implode())
    merged = (
        explode(rows.filter(mixed))
        .unique([by, "dimension"], keep="last")
        .sort(by, "dimension")
        .group_by(by)
        .agg(groups=(pl.col("dimension") + IS + pl.col("group")).str.join(AND))
    )
    return pl.concat([rows.filter(~mixed & ends(by)), merged])
