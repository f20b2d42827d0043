"""Kappa and agreement between a human's score x and a second score p, rounded to a scale point."""

import polars as pl

from streams.figures.moments import RESPONSES, ratio
from streams.scale import UNIT


def qwk() -> pl.Expr:
    """Quadratic weighted kappa, 2 cov(x, p) / (var x + var p + (x̄ - p̄)²), with variances over n.

    This equals the confusion-table form on the whole declared scale, unused levels included.
    Undefined when both sides give one and the same score throughout.
    """
    gap = (pl.col("x") - pl.col("p")).cast(pl.Float64) / UNIT
    chance = RESPONSES.scatter("x", "x") + RESPONSES.scatter("p", "p") + ratio(gap**2, RESPONSES.n)
    return ratio(2 * RESPONSES.scatter("x", "p"), chance)


def exact() -> pl.Expr:
    """Share of pairs on the same scale point; undefined without pairs."""
    return ratio(pl.col("exact_n"), RESPONSES.n)


def adjacent() -> pl.Expr:
    """Share of pairs at most one scale point apart; undefined without pairs."""
    return ratio(pl.col("adjacent_n"), RESPONSES.n)
