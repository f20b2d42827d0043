"""Means, spreads and correlation of paired scores x and y, from sums that add and subtract."""

from dataclasses import dataclass

import polars as pl

from streams.config import Denominator
from streams.scale import UNIT


def product(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    return a.cast(pl.Int128) * b.cast(pl.Int128)


def ratio(top: pl.Expr, bottom: pl.Expr) -> pl.Expr:
    """top / bottom; null unless the bottom is positive."""
    return pl.when(bottom > 0).then(top.cast(pl.Float64) / bottom.cast(pl.Float64))


def scatter(n: pl.Expr, a: pl.Expr, b: pl.Expr, ab: pl.Expr) -> pl.Expr:
    """Σ(a - ā)(b - b̄) in squared points, from n, Σa, Σb and Σab in units.

    The bulk of ΣaΣb/n is removed in integers, so that constant scores give exactly zero.
    """
    mean = ratio(a, n).round().cast(pl.Int128)
    return ((ab - product(mean, b)).cast(pl.Float64) - ratio(product(a - mean * n, b), n)) / UNIT**2


@dataclass(frozen=True)
class Moments:
    """The columns `n`, `x`, `y`, `xx`, `yy` and `xy`, under a prefix, read as statistics."""

    prefix: str = ""

    def sum(self, name: str) -> pl.Expr:
        return pl.col(self.prefix + name)

    @property
    def n(self) -> pl.Expr:
        return self.sum("n")

    def scatter(self, a: str, b: str) -> pl.Expr:
        return scatter(self.n, self.sum(a), self.sum(b), self.sum(a + b))

    def mean(self, of: str) -> pl.Expr:
        """Undefined without pairs."""
        return ratio(self.sum(of), self.n) / UNIT

    def sd(self, of: str) -> pl.Expr:
        """Divides by n - 1; undefined under two pairs."""
        return ratio(self.scatter(of, of), self.n - 1).sqrt()

    @property
    def mean_diff(self) -> pl.Expr:
        """Mean of x - y. With x the human and y the engine, above zero is lenient."""
        return ratio(self.sum("x") - self.sum("y"), self.n) / UNIT

    @property
    def _squared_diff(self) -> pl.Expr:
        return self.sum("xx") - 2 * self.sum("xy") + self.sum("yy")

    @property
    def sd_diff(self) -> pl.Expr:
        """SD of x - y; undefined under two pairs."""
        diff = self.sum("x") - self.sum("y")
        return ratio(scatter(self.n, diff, diff, self._squared_diff), self.n - 1).sqrt()

    @property
    def rmse(self) -> pl.Expr:
        """Root of the mean of (x - y)²; undefined without pairs."""
        return ratio(self._squared_diff, self.n).sqrt() / UNIT

    @property
    def sd_ratio(self) -> pl.Expr:
        """SD of x over SD of y; undefined when y is constant."""
        return ratio(self.sd("x"), self.sd("y"))

    @property
    def r(self) -> pl.Expr:
        """Pearson's correlation; undefined when either side is constant."""
        spread = (self.scatter("x", "x") * self.scatter("y", "y")).sqrt()
        return ratio(self.scatter("x", "y"), spread).clip(-1, 1)

    def smd(self, denominator: Denominator) -> pl.Expr:
        """`mean_diff` over √((s_x² + s_y²) / 2), s_x or √(s_x² + s_y²); undefined when that is zero."""
        both = self.sd("x") ** 2 + self.sd("y") ** 2
        spread = {"pooled": (both / 2).sqrt(), "human": self.sd("x"), "paper": both.sqrt()}
        return ratio(self.mean_diff, spread[denominator])


RESPONSES = Moments()
CANDIDATES = Moments("candidate_")  # of each candidate's mean x and mean y
