"""Score files as typed events, with every unusable row accounted for."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import polars as pl

from streams.events import groups
from streams.events import schema as events
from streams.events.schema import FIELDS, RESPONSE, SCHEMA
from streams.events.text import Check, rfc3339
from streams.files.layout import Layout
from streams.files.sheet import Sheet

_SLICE = 500_000
_REPEATING = ("administration", "item", "rater", "code", "groups")  # held as categories, to save memory

col = pl.col
_USABLE = [col(name).cast(pl.Categorical) if name in _REPEATING else col(name) for name in SCHEMA]
_USABLE += [col("file", "row", "position")]
_NONE_REFUSED = pl.DataFrame(
    schema={"file": pl.String, "row": pl.UInt32, **dict.fromkeys(("problem", *FIELDS), pl.String)}
)


@dataclass(frozen=True)
class Scores:
    """Events in file order. `time` is null where a row has none, and `position` counts rows over all the files."""

    events: pl.DataFrame
    rejected: pl.DataFrame  # file, row, problem, and the fields as they were written

    @property
    def timed(self) -> bool:
        return self.events["time"].null_count() < self.events.height

    def times(self, start: int) -> pl.Series:
        """Each event's time. A row without one comes after all the rows above it.

        A response's only engine score is the exception, and goes with the first human's: a table of
        engine scores is in no particular order, and the sequential tests follow the order of pairing.
        """
        position, time = col("position").cast(pl.Int64), col("time")
        if not self.timed:
            return self.events.select(time=position + start).to_series()
        if not self.events["time"].has_nulls():
            return self.events["time"]
        latest, row = time.cum_max().forward_fill(), pl.when(time.is_not_null()).then(position).forward_fill()
        in_order = pl.coalesce(latest + position - row, time.min() - position.max() + position)
        engine = col("role") == events.MACHINE
        first = pl.when(engine & (engine.sum().over(RESPONSE) == 1)).then(time.min().over(RESPONSE))
        return self.events.select(pl.coalesce(time, first, in_order)).to_series()


def texts(sheets: Iterable[Sheet], layout: Layout, whole: bool = True) -> Iterator[pl.DataFrame]:
    """Each sheet's events as text, with `file`, `row` and `position`.

    If the sheets are the `whole` of the input, a column that is missing is an error; otherwise its rows are.
    """
    headers: dict[str, list[str]] = {}
    dimensions, position = set(), 0
    for sheet in sheets:
        text = layout.events(sheet, whole)
        if layout.groups:
            dimensions |= {name for packed in groups.read(text["groups"].unique())[0] for name in groups.unpack(packed)}
        yield text.with_columns(
            file=pl.lit(sheet.name, pl.Categorical),
            row=sheet.rows.gather(text["at"]),
            position=col("at") + position + 1,
        ).drop("at")
        position += len(sheet.rows)
        headers[sheet.name] = sheet.headers
    if whole:
        layout.check(headers, dimensions)


def parse(parts: Iterable[pl.DataFrame]) -> Scores:
    now = time.time_ns() // 1000
    usable, rejected = [], [_NONE_REFUSED]
    for text in parts:
        for start in range(0, max(text.height, 1), _SLICE):
            part = text[start : start + _SLICE]
            parsed = events.parse(part, now)
            if (problems := parsed["problem"]).count():
                rejected.append(_refused(part.with_columns(problems).drop_nulls("problem")))
                parsed = parsed.filter(problems.is_null())
            usable.append(parsed.select(_USABLE))
    return Scores(pl.concat(usable), pl.concat(rejected, how="vertical_relaxed"))


def on_scale(scores: Scores, checks: Sequence[Check]) -> Scores:
    """Move the scores that fail their `scale_checks` to the rejected."""
    checked = events.check_scale(scores.events.with_columns(problem=pl.lit(None, pl.String)), checks)
    if not checked["problem"].count():
        return scores
    off = checked.drop_nulls("problem")
    rejected = pl.concat([scores.rejected, _refused(as_text(off))])
    files = pl.concat([scores.events["file"].unique(maintain_order=True).cast(pl.String), rejected["file"]]).unique(
        maintain_order=True
    )
    rejected = rejected.sort(col("file").cast(pl.Enum(files)), "row", maintain_order=True)
    return Scores(checked.filter(col("problem").is_null()).drop("problem"), rejected)


def as_text(typed: pl.DataFrame) -> pl.DataFrame:
    """Typed events as a producer would write them."""
    typed = typed.cast(dict.fromkeys(_REPEATING, pl.String))
    return typed.with_columns(
        col("score", "seconds", "revision").cast(pl.String).str.strip_suffix(".0"),
        col("role").replace_strict({number: name for name, number in events.ROLES.items()}),
        groups.as_json(typed["groups"]).replace("{}", ""),
        time=rfc3339(col("time")),
    ).with_columns(col(FIELDS).fill_null(""))


def _refused(text: pl.DataFrame) -> pl.DataFrame:
    return text.select(col("file").cast(pl.String), "row", "problem", *FIELDS)


def records(scores: Scores, now: int, size: int) -> Iterator[list[bytes]]:
    """Events as JSON records, in time order and in parts. Unusable rows follow as written, so none vanishes."""
    typed = scores.events.with_columns(time=scores.times(now)).sort("time", maintain_order=True)
    for part in typed.iter_slices(size):
        text = as_text(part)
        fields = text.select(col(*events.IDS, "role", "code", "time").replace("", None)).with_columns(
            part.select("score", "revision", "seconds")
        )
        objects = fields.select(
            pl.struct(pl.all()).struct.json_encode().str.replace_all(r',"\w+":null', "").str.strip_suffix("}")
        ).to_series()
        yield (
            (objects + (',"groups":' + text["groups"].replace("", None)).fill_null("") + "}").cast(pl.Binary).to_list()
        )
    # The monitor will find the same problem, unless it lay in how the row split into fields.
    again = events.parse(scores.rejected.with_columns(problem=pl.lit(None, pl.String)), now)["problem"]
    for part in scores.rejected.with_columns(split=col("problem").eq_missing(again)).iter_slices(size):
        yield list(map(_unusable, part.iter_rows(named=True)))


def _unusable(row: dict[str, Any]) -> bytes:
    event = {name: row[name] for name in FIELDS if row[name]}
    if not row["split"]:
        return f"{row['file']}, row {row['row']}: {row['problem']} {event or ''}".encode()
    if "groups" in event and not row["problem"].startswith("groups"):
        event["groups"] = msgspec.Raw(event["groups"])
    return msgspec.json.encode(event)
