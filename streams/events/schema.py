"""Score events: from columns of text to typed columns, with the reason for each row that cannot be used.

Text columns are never null: an absent rater, code, candidate or set of groups is the empty string.
"""

from collections.abc import Sequence

import polars as pl
from polars.datatypes import DataTypeClass

from streams.config import Config
from streams.events import groups
from streams.events.text import Check, id_checks, number, problems, time_checks, timestamp, with_record_times
from streams.scale import LARGEST_SCORE, UNIT, units

IDS = ("response", "item", "administration", "rater", "candidate")
FIELDS = (*IDS, "role", "score", "code", "time", "revision", "seconds", "groups")
ERASED = "\x04"  # marks what stands in for an id that is no longer kept; it sorts below all that an id may hold
DEFAULT = "default"  # the one item, or administration, of events that name none

# An independent read's role is its seat: 1 for h1, 2 for h2 and so on, or HUMAN to be seated by time.
MACHINE, HUMAN, ADJUDICATOR, EXPERT = 0, 100, 101, 102
ROLES = {"machine": MACHINE, "human": HUMAN, "adjudicator": ADJUDICATOR, "expert": EXPERT} | {
    f"h{seat}": seat for seat in range(1, HUMAN)
}
INDEPENDENT = pl.col("role").is_between(1, HUMAN)

CODES = ("blank", "off topic", "not scorable", "void")

RESPONSE = ("administration", "item", "response")
SCHEMA: dict[str, DataTypeClass] = {
    **dict.fromkeys(RESPONSE, pl.String),
    "role": pl.Int8,
    "rater": pl.String,
    "revision": pl.Int32,
    "time": pl.Int64,
    "score": pl.Float64,
    "code": pl.String,
    "seconds": pl.Float64,
    "candidate": pl.String,
    "groups": pl.String,
}


_score, _code, _role, _revision, _seconds = map(pl.col, ("score", "code", "role", "revision", "seconds"))
_TRIMMED = pl.col(FIELDS).str.strip_chars().fill_null("")
# Spreadsheets often hold the code in the score's own cell.
_CODE = pl.when(_code != "").then(_code).when(number(_score).is_null()).then(_score).otherwise(pl.lit(""))
_TYPED = {
    "_role": _role.str.to_lowercase().replace_strict(ROLES, default=None, return_dtype=pl.Int8),
    "_score": number(_score),
    "_code": _CODE.str.to_lowercase().str.replace_many(["_", "-"], [" "]),
    "_revision": number(_revision),
    "_seconds": number(_seconds),
}
_UNKNOWN_CODE = (_score != "") & (pl.col("_code") != "") & ~pl.col("_code").is_in(CODES)
_WHOLE = pl.col("_revision").is_between(0, 2**31 - 1) & (pl.col("_revision") % 1 == 0)
_CHECKS = (
    Check("response", pl.col("response") == "", "is missing"),
    Check("role", pl.col("_role").is_null(), "is not machine, h1, h2, human, adjudicator or expert"),
    Check("score", (_score == "") & (_code == ""), "is missing, and there is no code"),
    Check("score", _UNKNOWN_CODE & (_code == ""), "is not a finite number or a condition code"),
    Check("code", _UNKNOWN_CODE, f"stands beside a score, and is not one of: {', '.join(CODES)}"),
    Check("revision", (_revision != "") & ~_WHOLE.fill_null(False), "is not a whole number from 0 to 2147483647"),
    Check("seconds", (_seconds != "") & (pl.col("_seconds").fill_null(-1) < 0), "is not a reading time"),
    *(check for field in (*IDS, "code") for check in id_checks(field)),
)
_PARSED = {
    "item": pl.col("item").replace("", DEFAULT),
    "administration": pl.col("administration").replace("", DEFAULT),
    "role": pl.col("_role"),
    "score": pl.when(pl.col("_code") == "").then("_score"),
    "code": pl.col("_code"),
    "time": pl.col("_time"),
    "revision": pl.when(_WHOLE).then("_revision").otherwise(0).cast(pl.Int32),
    "seconds": pl.col("_seconds"),
    "groups": pl.when(pl.col("_revision") > 0).then("groups").otherwise("_groups"),  # only a correction clears one
}


def parse(text: pl.DataFrame, now: int, produced: Sequence[int] | None = None) -> pl.DataFrame:
    """Type the text columns FIELDS, and fill in `problem`. Other columns pass through.

    An event without a time takes it from `produced`, the records' timestamps, if they are given.
    """
    text = text.with_columns(_TRIMMED)
    packed, named_groups, unreadable = groups.read(text["groups"])
    text = text.with_columns(
        **_TYPED,
        groups=packed,
        _groups=named_groups,
        _time=timestamp(text["time"]),
        problem=pl.col("problem").fill_null(unreadable),
    )
    if produced is not None:
        text = with_record_times(text, produced, now)
    parsed = text.with_columns(**_PARSED, problem=problems(text, [*_CHECKS, *time_checks(now)]))
    return parsed.drop(*_TYPED, "_groups", "_time")


def check_scale(events: pl.DataFrame, checks: Sequence[Check]) -> pl.DataFrame:
    return events.with_columns(problem=problems(events, checks))


def scale_checks(config: Config) -> list[Check]:
    """For a human score that is not a point of its item's scale, and for an engine's failure."""
    low, high, step = config.points()
    score = units(pl.col("score").clip(-2 * LARGEST_SCORE, 2 * LARGEST_SCORE))
    off = (pl.col("role") != MACHINE) & ~(score.is_between(low, high) & ((score - low) % step == 0))
    faults = {"is not on the scale {}": off}
    if config.truncate_margin != "off":
        engine, reach = pl.col("role") == MACHINE, ((high - low) // 2).clip(round(config.truncate_margin * UNIT))
        faults["is far outside the scale {}, so the engine may have failed"] = engine & ~score.is_between(
            low - reach, high + reach
        )
        faults["is below the scale {}, and is how engines report failure"] = engine & (pl.col("score") == 0) & (low > 0)
    item = pl.col("item").cast(pl.String)
    scales = [
        (~item.is_in(list(config.items)), config.scale),
        *((item == it, config.scale_of(it)) for it in config.items),
    ]
    return [
        Check("score", wrong & where, cause.format(scale)) for cause, wrong in faults.items() for where, scale in scales
    ]
