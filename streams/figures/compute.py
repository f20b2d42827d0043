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
_ONE = pl.lit(1)
_JUDGED = ("machine_mean", "mean_diff", "smd", "sd_ratio", "r", "candidate_r", "qwk", "mean_item_qwk")


def of_scopes(sums: pl.DataFrame, config: Config) -> pl.DataFrame:
    """Every figure, from one row of sums for each scope. Scopes without a response are left out."""
    present = sums.filter((col("responses") + col("n") > 0) | pl.all_horizontal(col(NAMES) == ALL)).sort(SCOPE)
    counts = *COVERAGE, "rescored", "unadjudicated"
    figures = _select(present.with_columns(moment=pl.lit(0, pl.Int64)), (*COMPARISON, *OF_ENGINE), config, *counts)
    return _with_means(_over_items(figures, config), "administration", mean_administration_qwk=(col("qwk"), _ONE))


def judged(sums: pl.DataFrame, config: Config) -> pl.DataFrame:
    """The figures that rules read. A scope may have a run of rows, one for each `moment`."""
    return _over_items(_select(sums, map(FIGURES.__getitem__, _JUDGED), config), config)


def points(sums: pl.DataFrame) -> pl.DataFrame:
    """Only what a Shewhart chart needs."""
    return sums.lazy().select(*SCOPE, "moment", **_POINT).collect(engine="in-memory")


def with_limits(figures: pl.DataFrame, config: Config) -> pl.DataFrame:
    """The rows of administrations and groups, with their Shewhart `center`, `lower` and `upper`."""
    chart = config.shewhart
    charted = figures.filter(AGAINST_ENGINE & (ADMINISTRATION | GROUP)).select(*SCOPE, "moment", *_POINT)
    center = pl.lit(chart.baseline)
    if chart.phases:
        center = _phased(charted, center, chart.phases)
    elif chart.center == "mean":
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


def _phased(charted: pl.DataFrame, first: pl.Expr, phases: dict[str, float]) -> pl.Expr:
    """A group spans the administrations, so its centre is the mean of theirs, weighed by their candidates."""
    later = (pl.when(col("administration") >= name).then(phases[name]) for name in sorted(phases, reverse=True))
    center = pl.coalesce(*later, first)
    sittings = charted.filter(ADMINISTRATION).group_by("administration").agg(col("candidates").max()).sort(pl.first())
    mean = sittings.select(ratio((center * col("candidates")).sum(), col("candidates").sum())).item()
    return pl.when(ADMINISTRATION).then(center).otherwise(pl.lit(mean, pl.Float64))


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
    return (
        sums.lazy().select(*SCOPE, "moment", "n", "truncated", *counts, *values, **_POINT).collect(engine="in-memory")
    )


def _over_items(figures: pl.DataFrame, config: Config) -> pl.DataFrame:
    """With the means over each scope's items: one figure, and what two rules read.

    In `judged_qwk` an item too small to judge has no vote. In `judged_diff` each is weighed to the programme's scale.
    """
    figures = figures.with_columns(judged_qwk="qwk", judged_diff="mean_diff")
    means = {"mean_item_qwk": (col("qwk"), _ONE), "judged_qwk": (col("qwk"), col("n") >= config.threshold("responses"))}
    if any(config.weight_of("mean_diff", item) != 1 for item in config.items):
        weight = config.weight("mean_diff")
        means["judged_diff"] = col("mean_diff") * weight, col("n")
    return _with_means(figures, "item", **means).with_columns(col("judged_qwk").fill_null(col("qwk")))


def _with_means(figures: pl.DataFrame, over: str, **means: tuple[pl.Expr, pl.Expr]) -> pl.DataFrame:
    """Put in weighted means over each scope's items, or its administrations. Each is a value and a weight."""
    parent, terms = [key for key in SCOPE if key != over], {}
    for name, (value, weight) in means.items():
        terms[f"{name}_count"] = count = value.is_not_null() * weight.cast(pl.Int64)
        terms[f"{name}_sum"] = (value.fill_null(0) * 1e12).round().cast(pl.Int128) * count
    sums = (
        figures.filter(col(over) != ALL)
        .with_columns(**terms)
        .with_columns(col(terms) - col(terms).shift(fill_value=0) * ~starts(*SCOPE))
        .group_by(*parent, "moment")
        .agg(col(terms).sum())
        .sort(*parent, "moment")
        .with_columns(start=starts(*parent))
    )
    found = {f"{name}_mean": ratio(col(f"{name}_sum"), col(f"{name}_count")) / 1e12 for name in means}
    rows = running(sums, *terms).select(*parent, "moment", pl.lit(ALL).alias(over), **found)
    figures = figures.join(rows, on=[*SCOPE, "moment"], how="left", maintain_order="left")
    chosen = {name: pl.when(col(over) == ALL).then(f"{name}_mean").otherwise(name) for name in means}
    return figures.with_columns(**chosen).drop(found)
