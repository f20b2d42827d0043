"""Working on sorted rows by runs of equal values, which is far cheaper than grouping them."""

import polars as pl


def starts(*values: str | pl.Expr) -> pl.Expr:
    """Whether a row differs from the one before it in any of the values."""
    columns = (pl.col(value) if isinstance(value, str) else value for value in values)
    return pl.any_horizontal(column.ne_missing(column.shift()) for column in columns)


def ends(*values: str | pl.Expr) -> pl.Expr:
    """Whether a row differs from the one after it in any of the values."""
    return starts(*values).shift(-1, fill_value=True)


def running(rows: pl.DataFrame, *names: str) -> pl.DataFrame:
    """Turn columns into running sums that begin again wherever the column `start` holds.

    Overflow wraps, and so cancels.
    """
    own, start = rows.select(names), rows["start"]
    totals = own.select(pl.all().cum_sum())
    before = totals.filter(start) - own.filter(start)
    return rows.with_columns(totals - before[start.cum_sum() - 1])
