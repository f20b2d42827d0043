"""Each rater's tallies and rolling bias, as they stood after every read."""

import numpy as np
import polars as pl

from streams.monitor import pairing, series
from streams.monitor.events import ERASED
from streams.monitor.evidence import Subjects
from streams.monitor.runs import ends, running, starts
from streams.monitor.series import PLACE, PLACE_SEPARATOR, net
from streams.monitor.state import RATER_ITEMS, RATER_SUMS, RATERS, TAILS
from streams.stats.lanes import Indices, Lanes, by_lane
from streams.stats.rolling import Integers, latest_sums
from streams.stats.scale import UNIT
from streams.store.interface import Store, Writes

_SLACK = 28  # reads kept beyond the window, so that voiding a few does not reload the rater's series

col = pl.col
_FREED = col("place").str.contains(ERASED, literal=True)


def ordered(reads: pl.DataFrame) -> pl.DataFrame:
    """The reads of `Versions` as signed changes, in order. `who` and `what` number their raters and items."""
    used = *PLACE, "rater", "engine", "id", "moment", "until", "time", "score", "code", "seconds", "machine", "expert"
    signed = pairing.signed(reads.select(*used, "seeded")).sort("moment", "id", maintain_order=True)
    return signed.with_columns(who=Subjects.of(signed["rater"]).code, what=Subjects.of(signed["item"]).code)


def changes(reads: pl.DataFrame) -> pl.DataFrame:
    """The `ordered` reads, with what each adds to the sums of RATER_SUMS."""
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
    kept = "rater", "item", "administration", "who", "what", "moment", "id", "time", "sign", "engine"
    return reads.select(*kept, score=col("score") / UNIT, place=place, **signed)


def advance_items(store: Store, writes: Writes, changed: pl.DataFrame) -> pl.DataFrame:
    """Add the changes to each rater's tally on each item. Returns `n` and `diff` after every paired read."""
    changed = changed.with_columns(cell=col("who") * changed.height + col("what"))
    stored = RATER_ITEMS.read(store, changed.filter(col("cell").is_first_distinct()).select("cell", *RATER_ITEMS.key))
    rows = pl.concat([stored, changed.select(*stored.columns, "moment", "id")], how="diagonal", rechunk=True)
    rows = rows.sort("cell", maintain_order=True).with_columns(start=starts("cell"), paired=col("n") != 0)
    rows = running(rows, *RATER_SUMS)
    RATER_ITEMS.write(writes, rows.filter(ends("cell")))
    rows = rows.select("cell", *RATER_ITEMS.key, "moment", "id", "n", "diff", "paired")
    return rows.filter(col("paired") & col("moment").is_not_null()).filter(ends("cell", "moment", "id"))


def advance_windows(store: Store, writes: Writes, changed: pl.DataFrame, size: int) -> pl.DataFrame:
    """Move each rater's window over the changes. Returns `rolling_n` and `rolling_diff` after every read."""
    changed = changed.select(
        "rater",
        "who",
        "administration",
        "moment",
        "id",
        "time",
        "place",
        "sign",
        "engine",
        "score",
        col("diff") * col("sign"),
    ).filter(changed["n"] != 0)
    changed = net(changed, "moment", "id", "engine", "score")
    changed = changed[by_lane(changed["who"].to_numpy())]
    series.log(writes, changed)
    present = changed.select("rater", "who", added=col("sign").cum_sum()).filter(ends("who"))
    present = present.with_columns(col("added") - col("added").shift(fill_value=0))
    stored = RATERS.read(store, present)
    tails = _tails(store, stored, changed, size)

    rows = pl.concat([tails, changed.drop("administration", "engine", "score")], how="diagonal", rechunk=True)
    arrival = by_lane(rows["who"].to_numpy())
    who, time, sign, diff = (rows[name].to_numpy()[arrival] for name in ("who", "time", "sign", "diff"))
    lanes = Lanes(who, {})
    by_time, rank = _rank(lanes, time, rows["place"], arrival)
    # A tail that is not the whole series cannot tell where older reads rank, and they are out of the window.
    cut = rows["cut"].fill_null(False).to_numpy()[arrival[lanes.first]]
    sign = sign * (rank >= np.repeat(rank[lanes.first] * cut, lanes.lengths))

    last = pl.concat(
        [pl.repeat(False, tails.height, eager=True), changed.select(ends("who", "moment", "id")).to_series()]
    )
    stop = np.flatnonzero(last.to_numpy()[arrival]) + 1
    start, counts = np.repeat(lanes.first, lanes.lengths)[stop - 1], np.concatenate(([0], np.cumsum(sign)))
    judged = changed.select("rater", "who", "moment")[arrival[stop - 1] - tails.height].with_columns(
        rolling_n=np.minimum(counts[stop] - counts[start], size),
        rolling_diff=latest_sums(rank, sign, diff, start, stop, size),
    )

    present = present.hstack(judged.filter(ends("who")).select("rolling_n", "rolling_diff"))
    present = present.join(stored.select("who", "n"), on="who", how="left").with_columns(
        col("n").fill_null(0) + col("added")
    )
    RATERS.write(writes, present)
    kept = net(rows.select("rater", "who", "sign", *TAILS.columns)[arrival[by_time[sign[by_time] != 0]]])
    TAILS.write(writes, kept.filter(col("who").shift(-size - _SLACK).ne_missing(col("who"))))
    TAILS.delete(writes, present.filter(~col("who").is_in(kept["who"].implode())))
    return judged


def free_reads(store: Store, writes: Writes, freed: pl.Expr) -> None:
    """Take the ids off some reads. They stay in their raters' windows."""
    tails = TAILS.read(store, RATERS.load(store).select("rater")).with_columns(hidden=freed)
    tails = tails.filter(col("hidden").any().over("rater"))
    tails = tails.with_columns(col("hidden") | _FREED, start=starts("rater", "time"))
    TAILS.write(writes, tails.with_columns(series.stand_ins("place")))


def _rank(lanes: Lanes, time: Integers, place: pl.Series, at: Indices) -> tuple[Indices, Integers]:
    """The order of the rows by lane, time and place, and each row's dense rank in its lane. `at` indexes `place`."""
    order = np.argsort(time, kind="stable")
    order = order[by_lane(lanes.lane[order])]
    new = np.diff(time[order], prepend=0) != 0
    new[lanes.first] = True
    if len(tied := np.flatnonzero(~new | ~np.roll(new, -1))):  # comparing text is slow, so only ties do
        ties = pl.DataFrame({"instant": np.cumsum(new)[tied], "place": place[at[order[tied]]], "row": order[tied]})
        ties = ties.sort("instant", "place", maintain_order=True).select("row", starts("instant", "place"))
        order[tied], new[tied] = (column.to_numpy() for column in ties)
    rank, ranks = np.empty_like(time), np.cumsum(new)
    rank[order] = ranks - np.repeat(ranks[lanes.first], lanes.lengths)
    return order, rank


def _tails(store: Store, stored: pl.DataFrame, changed: pl.DataFrame, size: int) -> pl.DataFrame:
    """Enough of each rater's latest reads to fill the window at every step. `cut` marks those that leave some out."""
    tails = TAILS.read(store, stored.select("rater", "who", "n")).with_columns(length=pl.len().over("who"))
    tails = tails.with_columns(cut=col("length") < col("n"), sign=pl.lit(1, pl.Int64))
    if (changed["sign"] < 0).any():
        moved = changed.filter(col("who").is_in(col("who").filter(col("sign") < 0).implode()))
        steps = moved.group_by("who", "moment", "time", "place").agg(col("sign").sum())
        losses = steps.filter(col("sign") < 0).group_by("who").agg(lost=pl.len())
        short = tails.filter(col("cut") & starts("who")).join(losses, on="who")
        short = short.filter(col("length") < size + col("lost")).select("rater", "who", "sign")
        if not short.is_empty():
            reloaded = col("who").is_in(short["who"].implode())
            freed = tails.filter(reloaded & _FREED).drop("cut")  # no series has these
            whole = pl.concat(
                [series.load(store, short["rater"].to_list()).join(short, on="rater"), freed], how="diagonal"
            )
            tails = pl.concat([tails.filter(~reloaded), whole.sort("who", "time", "place")], how="diagonal")
    return tails.select("rater", "who", "sign", "cut", *TAILS.columns)
