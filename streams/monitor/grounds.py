"""What co-readers, peers and groups say of each rater. The likely causes follow from this."""

import numpy as np
import polars as pl

from streams.compiled import Rows
from streams.config import Config
from streams.count.frames import as_frame
from streams.count.table import LOWER
from streams.count.vocabulary import Vocabulary
from streams.detect.state import Checkpoint
from streams.events.groups import IS
from streams.figures import peers
from streams.figures.moments import ratio
from streams.figures.scopes import ALL

_SEEDED = ("checked", "stretched_error", "squared_error")
_SIGMAS = 3  # by which a group's gap must stand out
_LEAST_READS = 10

col = pl.col


def of_raters(state: Checkpoint, names: Vocabulary, lines: pl.DataFrame, config: Config) -> pl.DataFrame:
    """A row for each rater and item, and for each rater on ALL items. Those are in the programme's points."""
    keys = ["rater", "item"]
    return _beside_peers(lines, config).join(_beside_coreaders(state, names, config), keys, "full", coalesce=True)


def of_each_rater(state: Checkpoint, names: Vocabulary) -> pl.DataFrame:
    """What holds for all of a rater's items."""
    raters, everyone = state["raters"], state["programme"]["habits"][0]
    own = as_frame(raters, ("recent_coreads", "recent_coread_gap", "coread_noise", "coread_spread")).fill_nan(None)
    differing = raters["drift"]["partners"][np.arange(len(raters)), (raters["pair_alert"]["sign"] < 0).astype(int)]
    coreader = np.take_along_axis(differing["rater"], differing["evidence"].argmax(axis=1)[:, None], 1)[:, 0]
    checked, error, squares = (pl.Series(raters["habits"][name].copy()) for name in _SEEDED)
    others = everyone["checked"] - checked
    usual = (everyone["stretched_error"] - error) / others
    scatter = (squares - error**2 / checked).fill_nan(0)
    variance = (scatter / checked).clip((scatter.sum() - scatter) / others).clip(1)  # theirs, or the usual
    return own.with_columns(
        rater=names.raters.all()[: len(raters)],
        paired=raters["differences"]["n"].copy(),
        error=raters["differences"]["error"].copy(),
        habits_judged=raters["habits_judged"] > 0,
        differs_from=_named(coreader, names),
        judged=raters["judged"].copy(),
        seeded_ratio=(error / checked / usual).fill_nan(None),
        seeded_z=((error / checked - usual) / (variance * (1 / checked + 1 / others)).sqrt()).fill_nan(None),
    )


def of_groups(state: Checkpoint, names: Vocabulary) -> pl.DataFrame:
    """A row for each rater in each group, with the gap from peers that others show there, and whose gap that is.

    A group is a `team` if some of the raters belong to it and carry its gap, and outsiders do not show it.
    """
    rows = state["rater_groups"][1:]
    group = names.groups.all().gather(state["groups"]["key"][rows["key"] & LOWER] & LOWER).str.split_exact(IS, 1)
    sums = as_frame(rows, ("n", "z", "gap")).with_columns(
        rater=names.raters.all().gather(rows["key"] >> 32), dimension=group.struct[0], group=group.struct[1]
    )
    sums = sums.filter(col("n") > 0).sort("rater", "dimension", "group", "n", "z")  # so that no sum depends on arrival
    sums = sums.group_by("rater", "dimension", "group", maintain_order=True).sum()
    sums = sums.with_columns(share=col("n") / col("n").sum().over("rater", "dimension"))

    def total(name: str, where: pl.Expr | bool = True) -> pl.Expr:
        return (col(name) * where).sum().over("dimension", "group")

    # A member has far more of their reads in the group than others do, even if they second-read other groups.
    sums = sums.with_columns(outside=col("share") < (total("n") / col("n").sum().over("dimension") + 0.2).clip(0.4))
    outside = col("outside")
    gap = total("gap", ~outside) / total("n", ~outside)
    by_outsiders = _stands_out(total("z", outside), total("n", outside)) & (
        total("gap", outside) / total("n", outside) / gap > 0.5
    )
    members = (~outside).sum().over("dimension", "group")
    n, z, others_gap = (total(name) - col(name) for name in ("n", "z", "gap"))
    return sums.select(
        "rater",
        "dimension",
        "group",
        group_gap=gap.fill_nan(None),
        team=(total("n", outside) < total("n") * 0.6) & ~by_outsiders & (members < col("rater").n_unique() * 0.75),
        group_pull=pl.when(_stands_out(z, n)).then(col("share") * others_gap / n).otherwise(0),
        own_group=(col("share") > 0.5) & (n < _LEAST_READS),
    )


def _stands_out(z: pl.Expr, n: pl.Expr) -> pl.Expr:
    return (n > 0) & (z.abs() > _SIGMAS * n.sqrt())


def _beside_peers(lines: pl.DataFrame, config: Config) -> pl.DataFrame:
    """`shared` is the difference from the engine that peers would have had on the same responses."""
    weight = config.weight("bias")
    sums = peers.gap_sums(lines).with_columns(peers=pl.len().over("engine", "item") - 1).sort("rater", "item", "engine")
    sums = pl.concat([sums, sums.with_columns(col("gap", "difference") * weight, item=pl.lit(ALL))])
    means = sums.group_by("rater", "item").agg(
        col("n").sum(),
        col("peers").max(),
        shared=ratio((col("difference") - col("gap")).sum(), col("n").sum()),
        gap=ratio(col("gap").sum(), col("n").sum()),
    )
    return means.select(
        "rater",
        "item",
        "peers",
        col("shared").round(9),
        bias=col("shared") + col("gap"),
        reads="n",
        peer_gap=_from_median(col("gap"), config),
    )


def _from_median(gap: pl.Expr, config: Config) -> pl.Expr:
    """The part of a gap that is left beside the middle rater. In a small pool, one outlier gives all others a gap."""
    middle = gap.filter(col("n") > config.thresholds.reads).median().over("item").fill_null(0)
    return (gap - middle).clip(pl.min_horizontal(gap, 0), pl.max_horizontal(gap, 0)).round(9)


def _beside_coreaders(state: Checkpoint, names: Vocabulary, config: Config) -> pl.DataFrame:
    """`coread_own` is the gap without any partner who is further off the other way, or a main one about as far."""
    cells = state["coreads"][state["coreads"]["gaps"]["n"] > 0]
    cells = cells[np.argsort(cells["key"])]
    keys, gaps, partners = cells["key"], cells["gaps"], cells["partners"]
    mean = gaps["total"] / gaps["n"]
    wanted = partners["rater"].astype(np.int64) << 32 | (keys & LOWER)[:, None]
    theirs = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    further = np.where(partners["n"] > 0.6 * gaps["n"][:, None], 0.8, 1.3)
    doubtful = (keys[theirs] == wanted) & (mean[theirs] * mean[:, None] < -further * mean[:, None] ** 2)
    rest, total = (
        gaps["n"] - (partners["n"] * doubtful).sum(axis=1),
        gaps["total"] - (partners["total"] * doubtful).sum(axis=1),
    )
    main = np.take_along_axis(partners["rater"], (partners["n"] * doubtful).argmax(axis=1)[:, None], 1)[:, 0]
    rows = as_frame(gaps, ("n", "error")).with_columns(
        rater=keys >> 32, item=keys & LOWER, gap=mean, rest=rest, total=total
    )
    gap, without = col("gap"), pl.when(col("rest") >= _LEAST_READS).then(col("total") / col("rest"))
    own = pl.when(without.is_not_null()).then(gap * pl.min_horizontal(without / gap, _from_median(gap, config) / gap))
    return names.named(rows, rater=names.raters, item=names.items).select(
        "rater",
        "item",
        coreads="n",
        coread_gap=gap,
        coread_error="error",
        coread_own=own.fill_nan(0),
        coreader=_named(main * doubtful.any(axis=1), names),
    )


def _named(raters: Rows, names: Vocabulary) -> pl.Series:
    return names.raters.all().gather(raters * ~names.anonymous()[raters]).replace("", None)
