"""Exact sums of 128 bits, for loops whose integers have 64.

A wide sum is a pair [low, high] that stands for high × 2⁶⁴ + low. The low word wraps, so it is exact.
What it loses is a multiple of 2⁶⁴, and floating point is precise enough to say which.
"""

import numpy as np
import polars as pl

from streams.compiled import Rows, compiled

WIDE = ("i8", 2)


@compiled
def add_product(total: Rows, a: int, b: int) -> None:
    """
    >>> total = np.zeros((1, 2), np.int64)
    >>> add_product(total[0], 10**15, -(10**15))
    >>> as_series(total).item() == -(10**30)
    True
    """
    low = np.int64(np.uint64(total[0]) + np.uint64(np.int64(a)) * np.uint64(np.int64(b)))
    lost = float(total[0]) + float(a) * float(b) - float(low)
    total[0] = low
    total[1] += np.int64(np.rint(lost / 2.0**64))


@compiled
def add_wide(total: Rows, more: Rows, sign: int) -> None:
    add_product(total, more[0], sign)
    total[1] += more[1] * sign


@compiled
def add_square_over(total: Rows, a: int, divisor: int, sign: int) -> None:
    """Add ±⌊a² / divisor⌋. With a = q × divisor + r, that is q (a + r) + ⌊r² / divisor⌋."""
    quotient, rest = divmod(a, divisor)
    add_product(total, sign * quotient, a + rest)
    add_product(total, sign, rest * rest // divisor)


def as_series(totals: Rows) -> pl.Series:
    low, high = (pl.Series(np.ascontiguousarray(totals[:, word])).cast(pl.Int128) for word in (0, 1))
    return high * pl.Series([2**64], dtype=pl.Int128) + low


def from_series(totals: pl.Series) -> Rows:
    low = totals.cast(pl.Int64, wrap_numerical=True)
    high = (totals - low.cast(pl.Int128)) // pl.Series([2**64], dtype=pl.Int128)
    return np.stack([low.to_numpy(), high.cast(pl.Int64).to_numpy()], axis=1)
