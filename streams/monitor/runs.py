"""Working on sorted rows by runs of equal values, which is far cheaper than grouping them."""

import polars as pl


def starts(*values: str | pl.Expr) -> pl.Expr:
    """Whether a row differs from the one before it in any of the values."""
    columns = (pl.col(value) if isinstance(value, str) else value for value in values)
    return pl.any_horizontal(column.ne_missing(column.shift()) for column in columns)


def ends(*values: str | pl.Expr) -> pl.Expr:
    """Whether a row differs from the one after it in any of the values."""
    return starts(*values).shift(-1, fill_value=True)


def running(name: str, start: pl.Expr) -> pl.Expr:
    """A running sum that begins again at each start. Overflow wraps, and so cancels."""
    total = pl.col(name).cum_sum()
    return total - pl.when(start).then(total - pl.col(name)).forward_fill()
