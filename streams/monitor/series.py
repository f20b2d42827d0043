"""The log of changes to each rater's paired reads.

Each administration has its own logs, so that closing it frees them. Raters share them, or thousands of
raters with a few reads each would cost a key each.
"""

from collections.abc import Sequence
from zlib import crc32

import polars as pl

from streams.monitor.events import ERASED
from streams.monitor.evidence import Subjects
from streams.monitor.runs import starts
from streams.monitor.state import SERIES, open_administrations
from streams.stats.lanes import by_lane
from streams.stats.scale import UNIT, units
from streams.store.interface import Store, Writes
from streams.store.table import FIELD

PLACE = ("response", "item", "administration", "role")  # orders the reads of one instant
PLACE_SEPARATOR = "\x01"  # sorts below every character of an id
_LOGS = 32  # of an administration

col = pl.col
PLACE_PARTS = col("place").str.split_exact(PLACE_SEPARATOR, len(PLACE) - 1).struct.rename_fields(PLACE)
# A response's part of a place: made from its columns, and cut from `place`.
RESPONSE_PLACE = pl.concat_str(PLACE[:-1], separator=PLACE_SEPARATOR)
PLACE_RESPONSE = col("place").str.replace(f"{PLACE_SEPARATOR}[^{PLACE_SEPARATOR}]*$", "")


def log(writes: Writes, changes: pl.DataFrame) -> None:
    raters, administrations = Subjects.of(changes["rater"]), Subjects.of(changes["administration"])
    number = pl.Series(map(_number, raters.names), dtype=pl.Int64).gather(raters.code)
    rows = changes.select(*SERIES.columns, log=col("administration") + FIELD + number.cast(pl.String))
    SERIES.append(writes, rows[by_lane(administrations.code * _LOGS + number.to_numpy())])


def logs(administrations: Sequence[str], raters: Sequence[str] | None = None) -> list[str]:
    """The names of the logs that hold some raters' reads, or everyone's."""
    numbers = range(_LOGS) if raters is None else set(map(_number, raters))
    return [
        SERIES.shard(f"{administration}{FIELD}{number}") for administration in administrations for number in numbers
    ]


def load(store: Store, raters: Sequence[str]) -> pl.DataFrame:
    """Some raters' paired reads in the open administrations, in each one's time order."""
    _, chunks = store.snapshot(logs=logs(open_administrations(store), raters))
    changes = SERIES.unpack_logs(chunks).filter(col("rater").is_in(raters))
    return net(changes, "engine", "score").drop("sign").sort("rater", "time", "place")


def of(store: Store, rater: str) -> pl.DataFrame:
    """One rater's reads as people see them: `score` and `machine` are in points."""
    machine = (units(col("score")) - col("diff")) / UNIT
    reads = load(store, [rater]).select("rater", "time", PLACE_PARTS, "score", "engine", machine=machine)
    return reads.unnest("place").drop("role")


def net(rows: pl.DataFrame, *also: str) -> pl.DataFrame:
    """Drop the reads that are both added and taken back. The others keep their order."""
    if not (taken := rows["sign"] < 0).any():
        return rows
    rows = rows.with_row_index("row")
    suspect = rows["time"].is_in(rows["time"].filter(taken).implode())
    key = "rater", "time", "place", "diff", *also
    summed = rows.filter(suspect).group_by(key).agg(col("row").last(), col("sign").sum())
    sign = (rows["sign"] * ~suspect).scatter(summed["row"], summed["sign"])
    return rows.drop("row").with_columns(sign).filter(sign != 0)


def stand_ins(name: str) -> pl.Expr:
    """Replace the `hidden` values of a column that is sorted from each `start`, with others that sort alike.

    Ids break ties in time, so their order must outlive them. A stand-in is the last value kept, and a number.
    """
    kept = pl.when(~col("hidden")).then(name).when("start").then(pl.lit("")).forward_fill()
    number = (col("start") | starts(name)).cum_sum()
    number -= pl.when("start").then(number).forward_fill()
    stand_in = kept + ERASED + number.cast(pl.String).str.zfill(6)
    return pl.when("hidden").then(stand_in).otherwise(name).alias(name)


def _number(rater: str) -> int:
    return crc32(rater.encode()) % _LOGS
