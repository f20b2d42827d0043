"""Alerts in plain words."""

import polars as pl

from streams.monitor.events import DEFAULT

col = pl.col


def subject() -> pl.Expr:
    """Who or what an alert is about, such as "rater r042, item 3"."""
    parts = [pl.lit(f"{name} ") + col(name).replace(DEFAULT, None) for name in ("administration", "item")]
    group = col("dimension") + " " + col("group")
    named = pl.concat_str("rater " + col("rater"), *parts, group, separator=", ", ignore_nulls=True)
    return named.replace("", "all responses")
