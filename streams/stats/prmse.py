"""How well the engine predicts the true score, which is the mean that endless human reads would give."""

import polars as pl

from streams.stats.moments import product, ratio, scatter
from streams.stats.scale import UNIT


def terms(reads: pl.Expr, total: pl.Expr, squares: pl.Expr, machine: pl.Expr) -> dict[str, pl.Expr]:
    """What a response adds to each sum, from the count, sum and sum of squares of its independent reads."""
    miss = total - reads * machine
    return {
        "true_n": reads.sign(),
        "true_reads": reads,
        "true_reads_squared": reads * reads,
        "true_total": total,
        "true_between": product(total, total) // reads,
        "true_within": (squares * reads - product(total, total)) // reads,
        "true_miss": product(miss, miss) // reads,
    }


def prmse() -> pl.Expr:
    """1 - MSE(engine, true score) / var(true score), with both corrected for the humans' error variance.

    Undefined without double-scored responses, or when the true scores show no variance.
    """
    n, reads, total = pl.col("true_n"), pl.col("true_reads"), pl.col("true_total")
    error = ratio(pl.col("true_within"), reads - n) / UNIT**2
    between = scatter(reads, total, total, pl.col("true_between"))
    variance = ratio(between - (n - 1) * error, reads - ratio(pl.col("true_reads_squared"), reads))
    mse = ratio(pl.col("true_miss").cast(pl.Float64) / UNIT**2 - n * error, reads)
    return pl.when(variance > 1e-12).then(1 - mse / variance)
