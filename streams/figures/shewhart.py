"""Shewhart limits for a point that is the mean of candidates' mean differences."""

import polars as pl


def limits(center: pl.Expr, sd: pl.Expr, candidates: pl.Expr, sigmas: float, frozen: float | None) -> list[pl.Expr]:
    """Centre ± sigmas × SD / √candidates, or ± a frozen distance. Undefined under two candidates."""
    reach = sigmas * sd / candidates.sqrt() if frozen is None else pl.lit(frozen)
    return [(center - reach).alias("lower"), (center + reach).alias("upper")]
