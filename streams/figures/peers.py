"""Gaps from peers for people to read: over all reads, whatever their order, and following corrections.

A read's gap is its difference from the engine, less that which the other raters' line gives for the
same engine, item and engine score. Above zero is lenient. It is undefined where nobody else has read.
"""

import polars as pl

from streams.figures.moments import ratio, scatter
from streams.scale import UNIT

_POOL = ("engine", "item")
_LINE = ("rater", *_POOL)
_SUMS = ("n", "m", "d", "mm", "md")

col = pl.col


def gap_sums(lines: pl.DataFrame) -> pl.DataFrame:
    """For each `fitted` line that has peers, the sums of its reads' gaps and differences, in points."""
    gap = (col("d") - col("slope") * col("m")) / UNIT - col("level") * col("n")
    return lines.drop_nulls("level").select(*_LINE, "n", gap=gap, difference=col("d") / UNIT)


def steady_gaps(lines: pl.DataFrame) -> pl.DataFrame:
    """Each rater's `peer_gap`: the mean gap of their reads."""
    whole = (col("gap") * UNIT).round().cast(pl.Int128)  # so that the sum does not depend on the store's order
    sums = gap_sums(lines).group_by("rater").agg(whole.sum(), col("n").sum())
    return sums.select("rater", peer_gap=ratio(col("gap"), col("n")) / UNIT)


def with_residuals(lines: pl.DataFrame, series: pl.DataFrame) -> pl.DataFrame:
    """Paired reads, each with its gap as `residual`."""
    lines = lines.filter(col("rater").is_in(series["rater"].unique().implode())).select(*_LINE, "level", "slope")
    reads = series.join(lines, on=_LINE, how="left", maintain_order="left")
    expected = col("machine") + col("level") + col("slope") * col("machine")
    return reads.with_columns(residual=col("score") - expected).drop("level", "slope")


def fitted(lines: pl.DataFrame) -> pl.DataFrame:
    """Beside each rater's sums, the least-squares line diff = `level` + `slope` × machine of all the others."""
    n, m, d, mm, md = (col(name).cast(pl.Int128).sum().over(_POOL) - col(name) for name in _SUMS)
    others = lines.filter(col("n") > 0).with_columns(_n=n, _m=m, _d=d, _mm=mm, _md=md)
    n, m, d, mm, md = (col(f"_{name}") for name in _SUMS)
    sloped = others.with_columns(slope=ratio(scatter(n, m, d, md), scatter(n, m, m, mm)).fill_null(0))
    return sloped.with_columns(level=(ratio(d, n) - col("slope") * ratio(m, n)) / UNIT)
