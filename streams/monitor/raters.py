"""Each rater's tallies and rolling bias, as they stood after every read."""

import polars as pl

from streams.monitor.runs import ends, running, starts
from streams.monitor.state import RATER_ITEMS, RATER_SUMS, RATERS, SERIES, TAILS
from streams.stats.rolling import latest_sums
from streams.stats.scale import UNIT, units
from streams.store.interface import Store, Writes

PLACE = ("response", "item", "administration", "role")  # orders the reads of one instant
PLACE_SEPARATOR = "\x01"  # sorts below every character of an id
_SLACK = 28  # reads kept beyond the window, so that voiding a few does not reload the rater's series

col = pl.col


def changes(reads: pl.DataFrame) -> pl.DataFrame:
    """Signed reads, which are in order, with what each adds to the sums of RATER_SUMS."""
    live, diff, miss = ~col("seeded"), col("score") - col("machine"), col("score") - col("expert")
    terms = {
        "reads": live,
        "coded": live & (col("code") != ""),
        "n": live & diff.is_not_null(),
        "diff": pl.when(live).then(diff),
        "seeded_n": miss.is_not_null(),
        "seeded_exact": miss == 0,
        "seeded_diff": miss,
    }
    signed = {name: term.cast(pl.Int64).fill_null(0) * col("sign") for name, term in terms.items()}
    place = pl.concat_str(PLACE, separator=PLACE_SEPARATOR)
    kept = "rater", "item", "moment", "id", "time", "sign", "engine"
    return reads.select(*kept, score=col("score") / UNIT, place=place, **signed)


def advance_items(store: Store, writes: Writes, changed: pl.DataFrame) -> pl.DataFrame:
    """Add the changes to each rater's tally on each item. Returns `n` and `diff` after every paired read."""
    key = RATER_ITEMS.key
    stored = RATER_ITEMS.read(store, changed.select(key).unique())
    rows = pl.concat([stored, changed.select(*key, "moment", "id", *RATER_SUMS)], how="diagonal")
    rows = rows.sort(pl.struct(key).hash(), maintain_order=True).with_columns(start=starts(*key), paired=col("n") != 0)
    rows = running(rows, *RATER_SUMS)
    RATER_ITEMS.write(writes, rows.filter(ends(*key)))
    return rows.filter(col("paired") & col("moment").is_not_null()).filter(ends(*key, "moment", "id"))


def advance_windows(store: Store, writes: Writes, changed: pl.DataFrame, size: int) -> pl.DataFrame:
    """Move each rater's window over the changes. Returns `rolling_n` and `rolling_diff` after every read."""
    changed = changed.filter(col("n") != 0).select(
        "rater", "moment", "id", "time", "place", "sign", "engine", "score", col("diff") * col("sign")
    )
    changed = _net(changed, "moment", "id", "engine", "score").sort("rater", "moment", "id", "sign")
    SERIES.append(writes, changed)
    changed = changed.drop("engine", "score")
    stored = RATERS.read(store, changed.select("rater").unique())
    counts = pl.concat([stored.select("rater", sign="n"), changed.select("rater", "sign")])
    tails = _tails(store, stored, changed, size)

    rows = pl.concat([tails.with_columns(sign=pl.lit(1, pl.Int64)), changed], how="diagonal")
    rows = rows.with_row_index("arrival").sort("rater", "time", "place")
    rows = rows.with_columns(rank=starts("rater", "time", "place").cast(pl.Int64), start=starts("rater"))
    rows = running(rows, "rank").with_columns(who=col("start").cum_sum())
    # A tail that is not the whole series cannot tell where older reads rank, and they are out of the window.
    floor = pl.when(col("start") | col("floor")).then(col("rank") * col("floor").fill_null(False)).max().over("who")
    rows = rows.with_columns(counted=col("sign") * (col("rank") >= floor)).sort("who", "arrival")
    rows = rows.with_columns(start=starts("who"), stop=pl.int_range(1, pl.len() + 1))
    rows = rows.with_columns(
        rolling_n=running(rows, "counted")["counted"].clip(upper_bound=size),
        first=pl.when("start").then(col("stop") - 1).forward_fill(),
    )
    judged = rows.filter(col("moment").is_not_null() & ends("who", "moment", "id"))
    rank, sign, diff, start, stop = (
        column.to_numpy() for column in (*rows.select("rank", "counted", "diff"), *judged.select("first", "stop"))
    )
    sums = latest_sums(rank, sign, diff, start, stop, size)
    judged = judged.with_columns(rolling_diff=sums)

    present = judged.filter(ends("who")).join(counts.group_by("rater").agg(n=col("sign").sum()), on="rater")
    RATERS.write(writes, present)
    kept = _net(rows.filter(col("counted") != 0)).sort("who", "rank")
    kept = kept.filter(col("who").shift(-size - _SLACK).ne_missing(col("who")))
    TAILS.write(writes, kept)
    TAILS.delete(writes, present.filter(col("n") == 0))
    return judged


def series(store: Store, raters: list[str]) -> pl.DataFrame:
    """All the paired reads of some raters, in each one's time order. `score` and `machine` are in points."""
    place = col("place").str.split_exact(PLACE_SEPARATOR, len(PLACE) - 1).struct.rename_fields(PLACE)
    machine = (units(col("score")) - col("diff")) / UNIT
    reads = _series(store, raters).select("rater", "time", place, "score", "engine", machine=machine)
    return reads.unnest("place").drop("role")


def _series(store: Store, raters: list[str]) -> pl.DataFrame:
    _, logs = store.snapshot(logs=[SERIES.shard(rater) for rater in raters])
    return _net(SERIES.unpack_logs(raters, logs), "engine", "score").drop("sign").sort("rater", "time", "place")


def _tails(store: Store, stored: pl.DataFrame, changed: pl.DataFrame, size: int) -> pl.DataFrame:
    """Enough of each rater's latest reads to fill the window at every step. `floor` marks a cut-off start."""
    tails = TAILS.read(store, stored.select("rater", total="n"))
    tails = tails.with_columns(length=pl.len().over("rater")).with_columns(
        floor=starts("rater") & (col("length") < col("total"))
    )
    moved = changed.filter(col("rater").is_in(changed.filter(col("sign") < 0)["rater"].implode()))
    steps = moved.group_by("rater", "moment", "time", "place").agg(col("sign").sum())
    losses = steps.filter(col("sign") < 0).group_by("rater").agg(lost=pl.len())
    short = tails.filter("floor").join(losses, on="rater").filter(col("length") < size + col("lost"))["rater"]
    tails = tails.select("rater", *TAILS.columns, "floor")
    if short.is_empty():
        return tails
    return pl.concat(
        [tails.filter(~col("rater").is_in(short.implode())), _series(store, short.to_list()).drop("engine", "score")],
        how="diagonal",
    )


def _net(rows: pl.DataFrame, *also: str) -> pl.DataFrame:
    """Drop the reads that are both added and taken back."""
    if not (rows["sign"] < 0).any():
        return rows
    net = rows.with_columns(col("sign").sum().over(key := ("rater", "time", "place", "diff", *also)))
    return net.filter(col("sign") != 0).unique(key)
