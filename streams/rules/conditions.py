"""The kinds of test that rules put to the figures of a scope."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from streams.config import Config
from streams.scale import UNIT

col = pl.col


@dataclass(frozen=True, eq=False)
class Test:
    where: pl.Expr  # the scopes that it judges
    value: pl.Expr
    fires: Callable[[Config], pl.Expr]
    sign: pl.Expr | None = None  # above zero is lenient
    enough: Callable[[Config], pl.Expr] = lambda config: col("n") >= config.threshold("responses")
    n: str = "n"
    charted: bool = False  # it reads Shewhart points and their limits


def _round(value: pl.Expr) -> pl.Expr:
    """Shed floating-point noise, so that 3 - 2.7 is 0.30."""
    return value.round(9)


def beyond(threshold: str, where: pl.Expr, value: pl.Expr) -> Test:
    def fires(config: Config) -> pl.Expr:
        return _round(value.abs()) > config.threshold(threshold)

    return Test(where, value, fires, sign=value)


def under(threshold: str, where: pl.Expr, value: pl.Expr) -> Test:
    def fires(config: Config) -> pl.Expr:
        hundredths = (_round(value * 100) + 0.5).floor()
        return hundredths < _round(config.threshold(threshold) * 100)

    return Test(where, value, fires)


def outside_limits(where: pl.Expr) -> Test:
    def fires(config: Config) -> pl.Expr:
        return (_round(col("point") - col("upper")) > 0) | (_round(col("point") - col("lower")) < 0)

    def enough(config: Config) -> pl.Expr:
        return col("candidates") > config.thresholds.candidates

    return Test(where, col("point"), fires, col("point") - col("center"), enough, n="candidates", charted=True)


def on_another_scale(config: Config) -> pl.Expr:
    low, high, _ = config.points()
    apart = col("mean_diff").abs() * UNIT / (high - low)
    squeezed = (col("sd_ratio") > 3) & (col("machine_mean") * UNIT < low + (high - low) / 4)
    return (apart > 0.25) & ((col("truncated") > col("n") / 2) | (apart > 1) | squeezed)
