"""The catalogue's figures for each scope, from its sums."""

from collections.abc import Iterable

import polars as pl

from streams.config import Config
from streams.figures import catalogue, shewhart
from streams.figures.catalogue import COMPARISON, DERIVED, FIGURES, OF_ENGINE, Figure
from streams.figures.moments import CANDIDATES, ratio
from streams.figures.scopes import ADMINISTRATION, AGAINST_ENGINE, ALL, COVERAGE, ENGINE, GROUP, H2, NAMES, SCOPE
from streams.runs import running, starts

col = pl.col
_POINT = {"candidates": CANDIDATES.n, "point": CANDIDATES.mean_diff, "point_sd": CANDIDATES.sd_diff}
_JUDGED = ("mean_diff", "smd", "r", "candidate_r", "qwk", "mean_item_qwk")


def of_scopes(sums: pl.DataFrame, config: Config) -> pl.DataFrame:
    """Every figure, from one row of sums for each scope. Scopes without a response are left out."""
    present = sums.filter((col("responses") + col("n") > 0) | pl.all_horizontal(col(NAMES) == ALL)).sort(SCOPE)
    counts = *COVERAGE, "truncated", "rescored"
    figures = _select(present.with_columns(moment=pl.lit(0, pl.Int64)), (*COMPARISON, *OF_ENGINE), config, *counts)
    return _with_mean_qwk(_with_mean_qwk(figures, "item"), "administration")


def judged(sums: pl.DataFrame, config: Config) -> pl.DataFrame:
    """The figures that rules read. A scope may have a run of rows, one for each `moment`."""
    return _with_mean_qwk(_select(sums, map(FIGURES.__getitem__, _JUDGED), config), "item")


def points(sums: pl.DataFrame) -> pl.DataFrame:
    """Only what a Shewhart chart needs."""
    return sums.lazy().select(*SCOPE, "moment", **_POINT).collect(engine="in-memory")


def with_limits(figures: pl.DataFrame, config: Config) -> pl.DataFrame:
    """The rows of administrations and groups, with their Shewhart `center`, `lower` and `upper`."""
    chart = config.shewhart
    charted = figures.filter(AGAINST_ENGINE & (ADMINISTRATION | GROUP)).select(*SCOPE, "moment", *_POINT)
    center = pl.lit(chart.baseline)
    if chart.center == "mean":
        # Any point moves the centre, so each has a row at every later moment.
        scopes = charted.group_by(SCOPE, maintain_order=True).agg(since=col("moment").min())
        grid = scopes.join(charted.select("dimension", "moment").unique(), on="dimension")
        grid = grid.filter(col("moment") >= col("since")).drop("since").sort("moment", *SCOPE)
        charted = grid.join_asof(charted.sort("moment"), on="moment", by=SCOPE, check_sortedness=False)
        enough = col("candidates") > config.thresholds.candidates
        center = pl.when(enough).then("point").mean().over("dimension", "moment")
    return charted.with_columns(center=center).with_columns(
        shewhart.limits(col("center"), col("point_sd"), col("candidates"), chart.sigmas, chart.limit)
    )


def flat(scopes: pl.DataFrame, config: Config) -> pl.DataFrame:
    """A row for each scope: its own figures, H1 against H2 as `h1_h2_*`, and what follows from both."""
    compared = *NAMES, "n", *catalogue.names(COMPARISON)
    own = scopes.filter(against=ENGINE).select(*compared, *catalogue.names(OF_ENGINE), "candidates", *COVERAGE)
    return beside(own, "h1_h2_", scopes.filter(against=H2).select(compared)).with_columns(
        *(figure.expression(config) for figure in DERIVED),
        coded_rate=ratio(col("human_coded"), col("responses")),
        engine_coded_rate=ratio(col("machine_coded"), col("responses")),
        unpaired_rate=ratio(col("human_only") + col("machine_only"), col("responses")),
    )


def beside(table: pl.DataFrame, prefix: str, part: pl.DataFrame) -> pl.DataFrame:
    """Add another table's columns for the same scopes, under a prefix. A missing count is 0."""
    part = part.select(*NAMES, pl.exclude(NAMES).name.prefix(prefix))
    return table.join(part, on=NAMES, how="left", maintain_order="left").with_columns(col(f"^{prefix}n$").fill_null(0))


def _select(sums: pl.DataFrame, figures: Iterable[Figure], config: Config, *counts: str) -> pl.DataFrame:
    """Lazily, so that the terms that figures share are worked out once."""
    values = (figure.expression(config) for figure in figures)
    return sums.lazy().select(*SCOPE, "moment", "n", *counts, *values, **_POINT).collect(engine="in-memory")


def _with_mean_qwk(figures: pl.DataFrame, over: str) -> pl.DataFrame:
    """Put in the mean of the defined kappas of each scope's items, or of its administrations."""
    parent, name = [key for key in SCOPE if key != over], f"mean_{over}_qwk"
    steps = {
        "sum": (col("qwk").fill_null(0) * 1e12).round().cast(pl.Int64),
        "count": col("qwk").is_not_null().cast(pl.Int64),
    }
    means = (
        figures.filter(col(over) != ALL)
        .with_columns(**{key: value - value.shift(fill_value=0) * ~starts(*SCOPE) for key, value in steps.items()})
        .group_by(*parent, "moment")
        .agg(col("sum", "count").sum())
        .sort(*parent, "moment")
        .with_columns(start=starts(*parent))
    )
    mean = ratio(col("sum"), col("count")) / 1e12
    means = running(means, "sum", "count").select(*parent, "moment", pl.lit(ALL).alias(over), mean=mean)
    figures = figures.join(means, on=[*SCOPE, "moment"], how="left", maintain_order="left")
    return figures.with_columns(pl.when(col(over) == ALL).then("mean").otherwise(name).alias(name)).drop("mean")
