"""A response's groups, kept as one string so that they can be stored, compared and grouped by cheaply."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
import polars as pl

from streams.errors import InputError
from streams.events.decoding import JSON_ERRORS, decode_each
from streams.events.text import CONTROL, LONGEST_ID

IS, AND = "\x02", "\x03"
MOST_DIMENSIONS = 32


def pack(groups: Mapping[str, object]) -> str:
    """One string for a set of groups, whatever their order. A null is no group, and "" is kept to clear one."""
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
        if value is not None and dimension.strip():
            named[dimension.strip()] = group
    return AND.join(f"{dimension}{IS}{group}" for dimension, group in sorted(named.items()))


def read(written: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
    """A column of JSON objects as packed groups; the same without the dimensions given as ""; and the problems.

    Few are distinct, so each is read once.
    """
    distinct = written.unique()
    packed, problems = decode_each(distinct.to_list(), _read, "")
    named = [AND.join(pair for pair in each.split(AND) if not pair.endswith(IS)) for each in packed]
    rows = pl.DataFrame([pl.Series("whole", packed, pl.String), pl.Series("named", named, pl.String), problems])
    whole, named_groups, problems = rows[written.cast(pl.Enum(distinct)).to_physical()]
    return whole, named_groups, problems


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
