"""How well the engine predicts the true score, which is the mean that endless human reads would give."""

import polars as pl

from streams.figures.moments import ratio, scatter
from streams.scale import UNIT


def prmse() -> pl.Expr:
    """1 - MSE(engine, true score) / var(true score), with both corrected for the humans' error variance.

    Undefined without double-scored responses, or when the true scores show no variance.
    """
    n, reads, total = pl.col("true_n"), pl.col("true_reads"), pl.col("true_total")
    error = ratio(pl.col("true_squares") - pl.col("true_between"), reads - n) / UNIT**2
    between = scatter(reads, total, total, pl.col("true_between"))
    variance = ratio(between - (n - 1) * error, reads - ratio(pl.col("true_reads_squared"), reads))
    mse = ratio(pl.col("true_miss").cast(pl.Float64) / UNIT**2 - n * error, reads)
    return pl.when(variance > 1e-12).then(1 - mse / variance)
