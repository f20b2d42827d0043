"""Score scales, and the integer units in which scores are summed."""

import re
from dataclasses import dataclass
from typing import Self

import polars as pl

from streams.errors import InputError

# Scores are summed as whole billionths of a point. Integer sums do not depend on order, and a
# correction takes back exactly what was added.
UNIT = 10**9
LARGEST_SCORE = 10**6

_NUMBER = r"\s*(-?\d+(?:\.\d+)?)\s*"


def units(score: pl.Expr) -> pl.Expr:
    return (score * UNIT).round().cast(pl.Int64)


@dataclass(frozen=True)
class Scale:
    """The points that a human may give.

    >>> Scale.parse("1-4:0.5")
    Scale(low=1.0, high=4.0, step=0.5)
    """

    low: float
    high: float
    step: float = 1.0

    def __post_init__(self) -> None:
        if not -LARGEST_SCORE <= self.low < self.high <= LARGEST_SCORE:
            raise InputError(f"scale {self}: it must run from low to high, within ±{LARGEST_SCORE:,}")
        if self.step < 1e-6 or abs((self.high - self.low + 1e-7) % self.step) > 2e-7:
            raise InputError(f"scale {self}: steps of {self.step:g} do not lead from the low end to the high")

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(f"{_NUMBER}-{_NUMBER}(?::{_NUMBER})?", text)
        if not match:
            raise InputError(f"scale {text!r}: write it as 1-4, or as 1-4:0.5 with a step")
        return cls(*map(float, match.groups(default="1")))

    def __str__(self) -> str:
        return f"{self.low:.10g}-{self.high:.10g}" + ("" if self.step == 1 else f":{self.step:.10g}")


def nearest_point(score: pl.Expr, low: pl.Expr, high: pl.Expr, step: pl.Expr) -> pl.Expr:
    """The scale point nearest to a score, halves up. Everything is in units."""
    return (low + (score - low + step // 2) // step * step).clip(low, high)
