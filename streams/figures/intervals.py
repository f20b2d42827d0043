"""95% confidence intervals, in the normal approximation."""

import polars as pl

from streams.figures.moments import product, ratio
from streams.scale import UNIT

Z = 1.959964


def terms(n: pl.Expr, total: pl.Expr) -> dict[str, pl.Expr]:
    """What a cluster of n differences with this total adds to each sum."""
    return {"cluster_nn": n * n, "cluster_nd": product(n, total), "cluster_dd": product(total, total)}


def clustered_margin(mean: pl.Expr, n: pl.Expr, clusters: pl.Expr) -> pl.Expr:
    """Half the interval of a mean whose terms are correlated within clusters: Z √(k / (k - 1) Σ(D - n_c mean)²) / n.

    Undefined under two clusters.
    """
    nn, nd, dd = (pl.col(f"cluster_{name}").cast(pl.Float64) for name in ("nn", "nd", "dd"))
    spread = (dd / UNIT**2 - 2 * mean * nd / UNIT + mean**2 * nn).clip(lower_bound=0)
    return Z * ratio((spread * ratio(clusters, clusters - 1)).sqrt(), n)


def correlation(r: pl.Expr, n: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """Fisher's interval for independent pairs. Undefined under four."""
    reach = Z / pl.when(n > 3).then(n - 3).sqrt()
    return (r.arctanh() - reach).tanh(), (r.arctanh() + reach).tanh()
