"""The figures of each scope and rater, from their tallies."""

import polars as pl

from streams.monitor.programme import Programme
from streams.monitor.runs import running, starts
from streams.monitor.tallies import ALL, ENGINE, H2, SCOPE
from streams.stats import agreement, intervals, shewhart
from streams.stats.moments import CANDIDATES, RESPONSES, ratio
from streams.stats.prmse import prmse
from streams.stats.scale import UNIT

col = pl.col
_all = {name: col(name) == ALL for name in SCOPE}
OVERALL = _all["administration"] & _all["item"] & _all["dimension"]
ADMINISTRATION = ~_all["administration"] & _all["item"] & _all["dimension"]
ITEM = ~_all["administration"] & ~_all["item"] & _all["dimension"]
GROUP = _all["administration"] & _all["item"] & ~_all["dimension"]

COVERAGE = ("responses", "human_only", "machine_only", "human_coded", "machine_coded")
ACCURACY = ("seeded_n", "seeded_exact", "seeded_bias")


def judged(tallies: pl.DataFrame, programme: Programme) -> pl.DataFrame:
    """The figures that rules read. A scope may have a run of rows, one for each of several moments."""
    return _with_mean_qwk(_select(tallies, **_judged(programme)), "item")


def of_scopes(tallies: pl.DataFrame, programme: Programme) -> pl.DataFrame:
    """Every figure, from one row of tallies for each scope."""
    figures = _select(
        tallies.with_columns(moment=pl.lit(0, pl.Int64)),
        **_judged(programme),
        **{name: col(name).cast(pl.Int64) for name in COVERAGE},
        human_mean=RESPONSES.mean("x"),
        human_sd=RESPONSES.sd("x"),
        machine_mean=RESPONSES.mean("y"),
        machine_sd=RESPONSES.sd("y"),
        mean_diff_margin=intervals.clustered_margin(RESPONSES.mean_diff, RESPONSES.n, CANDIDATES.n),
        sd_ratio=RESPONSES.sd_ratio,
        rmse=RESPONSES.rmse,
        exact=agreement.exact(),
        adjacent=agreement.adjacent(),
        prmse=prmse(),
    )
    return _with_mean_qwk(_with_mean_qwk(figures, "item"), "administration")


def shewhart_points(figures: pl.DataFrame, programme: Programme) -> pl.DataFrame:
    """The rows of administrations and groups, with `center`, `lower` and `upper`."""
    chart = programme.shewhart
    points = figures.filter((col("against") == ENGINE) & (ADMINISTRATION | GROUP))
    center = pl.lit(chart.baseline)
    if chart.center == "mean":
        # Any point moves the centre, so each has a row at every later moment.
        scopes = points.group_by(SCOPE).agg(since=col("moment").min())
        grid = scopes.join(points.select("moment").unique(), how="cross").filter(col("moment") >= col("since"))
        points = grid.drop("since").sort("moment").join_asof(points, on="moment", by=SCOPE, check_sortedness=False)
        charted = col("candidates") > programme.thresholds.candidates
        center = pl.when(charted).then("point").mean().over("dimension", "moment")
    points = points.with_columns(center=center)
    return points.with_columns(
        shewhart.limits(col("center"), col("point_sd"), col("candidates"), chart.sigmas, chart.limit)
    )


def bias(diff: str, n: str) -> pl.Expr:
    """Mean of a rater's score minus the engine's: above zero is lenient. Undefined without paired reads."""
    return ratio(col(diff), col(n)) / UNIT


def _judged(programme: Programme) -> dict[str, pl.Expr]:
    smd = RESPONSES.smd(programme.smd_denominator)
    if programme.smd_denominator == "human":  # between two humans, neither SD is the one
        smd = pl.when(col("against") == H2).then(RESPONSES.smd("pooled")).otherwise(smd)
    return {
        "n": RESPONSES.n.cast(pl.Int64),
        "mean_diff": RESPONSES.mean_diff,
        "smd": smd,
        "r": RESPONSES.r,
        "qwk": agreement.qwk(),
        "candidates": CANDIDATES.n.cast(pl.Int64),
        "candidate_r": CANDIDATES.r,
        "point": CANDIDATES.mean_diff,
        "point_sd": CANDIDATES.sd_diff,
    }


def _select(tallies: pl.DataFrame, **figures: pl.Expr) -> pl.DataFrame:
    """Lazily, so that the terms that figures share are worked out once."""
    return tallies.lazy().select(*SCOPE, "moment", **figures).collect(engine="in-memory")


def _with_mean_qwk(figures: pl.DataFrame, over: str) -> pl.DataFrame:
    """Add the mean of the defined kappas of each scope's items, or of its administrations."""
    parent, name = [key for key in SCOPE if key != over], f"mean_{over}_qwk"
    steps = {
        "sum": (col("qwk").fill_null(0) * 1e12).round().cast(pl.Int64),
        "count": col("qwk").is_not_null().cast(pl.Int64),
    }
    means = (
        figures.filter(~_all[over])
        .with_columns(**{key: value - value.shift(fill_value=0) * ~starts(*SCOPE) for key, value in steps.items()})
        .group_by(*parent, "moment")
        .agg(col("sum", "count").sum())
        .sort(pl.struct(parent).hash(), "moment")
        .with_columns(start=starts(*parent))
    )
    mean = ratio(col("sum"), col("count")) / 1e12
    means = running(means, "sum", "count").select(*parent, "moment", pl.lit(ALL).alias(over), mean.alias(name))
    figures = figures.join(means, on=[*SCOPE, "moment"], how="left", maintain_order="left")
    return figures.with_columns(pl.when(_all[over]).then(name).otherwise("qwk").alias(name))
