"""A *scope* is an administration, an item and a group, any of which may be ALL. This names its sums.

In each scope H1 is tallied twice: `against` the engine, and against H2.
"""

from collections.abc import Iterable, Sequence

import polars as pl

ALL = ""
ENGINE, H2 = "m", "h2"
NAMES = ("administration", "item", "dimension", "group")
SCOPE = ("against", *NAMES)

COVERAGE = ("responses", "human_only", "machine_only", "human_coded", "machine_coded")
CANDIDATE_SUMS = tuple(f"candidate_{name}" for name in ("n", "x", "y", "xx", "yy", "xy"))
RULE_SUMS = ("n", "x", "y", "xx", "yy", "xy", "p", "pp", "xp", "truncated", *CANDIDATE_SUMS)  # those that rules read
SUMS = (
    *RULE_SUMS,
    *("exact_n", "adjacent_n", "cluster_nn", "cluster_nd", "cluster_dd"),
    *("true_n", "true_reads", "true_reads_squared", "true_total", "true_squares", "true_between", "true_miss"),
    *(*COVERAGE, "rescored", "unadjudicated"),
)
# These fit 64 bits. The others are of scores in units, and have 128.
COUNTS = (
    *("n", "candidate_n", "exact_n", "adjacent_n", "cluster_nn", "true_n", "true_reads", "true_reads_squared"),
    *(*COVERAGE, "truncated", "rescored", "unadjudicated"),
)

_all = {name: pl.col(name) == ALL for name in SCOPE}
OVERALL = _all["administration"] & _all["item"] & _all["dimension"]
ADMINISTRATION = ~_all["administration"] & _all["item"] & _all["dimension"]
ITEM = ~_all["administration"] & ~_all["item"] & _all["dimension"]
GROUP = _all["administration"] & _all["item"] & ~_all["dimension"]
POOLED_ITEM = _all["administration"] & ~_all["item"] & _all["dimension"]
GROUP_ITEM = ~_all["item"] & ~_all["dimension"]
AGAINST_ENGINE = pl.col("against") == ENGINE


def stack(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat((part for part in parts if part.width), how="diagonal_relaxed")


def add(parts: Iterable[pl.DataFrame], by: Sequence[str] = SCOPE) -> pl.DataFrame:
    """Sum the rows that agree in `by`."""
    rows = stack(parts)
    return rows.group_by(by).agg(pl.col(name for name in SUMS if name in rows.columns).sum())


def over_all_administrations(sums: pl.DataFrame, by: Sequence[str] = SCOPE) -> pl.DataFrame:
    return add([sums.with_columns(administration=pl.lit(ALL))], by)
