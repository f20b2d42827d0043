"""Reading numbers, times and ids from columns of text, and saying what is wrong with them."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

HOUR = 3_600_000_000  # times are microseconds since 1970, UTC
_AHEAD_HOURS = 15  # local time written as UTC is at most 14 hours ahead
LONGEST_ID = 512  # bytes
CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f]"  # the store's separators are among these

# RFC 3339 and its everyday relatives. A time without a zone is UTC.
_TIMES = ("%+", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%d")
_EARLIEST_EPOCH = 10**9  # in 2001; a smaller number is a count, or a date such as 20260310


def number(text: pl.Expr) -> pl.Expr:
    """Null unless finite."""
    value = text.cast(pl.Float64, strict=False)
    return pl.when(value.is_finite()).then(value + 0.0)  # -0 is 0


def timestamp(text: pl.Series) -> pl.Series:
    """Microseconds since 1970, from a date and time, or from Unix seconds or milliseconds. Null otherwise."""
    times = pl.Series([None], dtype=pl.Int64).new_from_index(0, len(text))
    blanks = (text == "").sum()
    for form in _TIMES:
        if times.null_count() == blanks:
            return times
        read = text.str.to_datetime(form, time_unit="us", time_zone="UTC", strict=False, cache=False)
        times = times.fill_null(read.dt.epoch("us").set(read.dt.year() < 1900, None))  # 10-03-26 is not in year 10
    epoch = number(pl.lit(text))
    micros = pl.when(epoch >= 1000 * _EARLIEST_EPOCH).then(epoch * 1e3).when(epoch >= _EARLIEST_EPOCH).then(epoch * 1e6)
    return times.fill_null(pl.select(micros.round().cast(pl.Int64, strict=False)).to_series())


def with_record_times(text: pl.DataFrame, produced: Sequence[int], now: int) -> pl.DataFrame:
    """Where `time` is empty, `_time` becomes the record's timestamp, or the row gets a `problem`."""
    if not (absent := text["time"] == "").any():
        return text
    stamps = pl.Series(produced, dtype=pl.Int64)
    usable = stamps.is_between(0, (now + _AHEAD_HOURS * HOUR) // 1000)
    cause = pl.format(
        "time: is missing, and the record's timestamp {} is not a time in milliseconds since 1970", stamps
    )
    return text.with_columns(
        _time=pl.when(absent).then(stamps * usable * 1000).otherwise("_time"),
        problem=pl.col("problem").fill_null(pl.when(absent & ~usable).then(cause)),
    )


def rfc3339(time: pl.Expr) -> pl.Expr:
    return pl.from_epoch(time, "us").dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")


class Check(NamedTuple):
    field: str
    wrong: pl.Expr
    cause: str


def id_checks(field: str) -> list[Check]:
    return [
        Check(field, pl.col(field).str.len_bytes() > LONGEST_ID, f"is longer than {LONGEST_ID} bytes"),
        Check(field, pl.col(field).str.contains(CONTROL), "contains a control character"),
    ]


def time_checks(now: int) -> list[Check]:
    """On the text `time`, which has been read as `_time`."""
    time = pl.col("_time")
    return [
        Check("time", (pl.col("time") != "") & time.is_null(), "is not a time such as 2026-03-10T08:00:00Z"),
        Check("time", time > now + _AHEAD_HOURS * HOUR, f"is over {_AHEAD_HOURS} hours in the future"),
    ]


def problems(rows: pl.DataFrame, checks: Sequence[Check]) -> pl.Series:
    """Each row's `problem`, or else the first check that it fails, with the field and the start of its value."""
    reasons = rows["problem"].clone()
    failures = rows.select(**{str(i): check.wrong for i, check in enumerate(checks)})
    for (field, _, cause), failed in zip(checks, failures, strict=True):
        if failed.any():
            at = (failed & reasons.is_null()).arg_true()
            values = rows[field].gather(at).cast(pl.String).str.head(40).str.replace_all(CONTROL, "?")
            reasons.scatter(at, [f"{field}: '{value}' {cause}" if value else f"{field}: {cause}" for value in values])
    return reasons
