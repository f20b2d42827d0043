"""The scale of a file that does not come with one."""

import math
from itertools import pairwise

import polars as pl

from streams.errors import InputError
from streams.events.schema import MACHINE
from streams.scale import LARGEST_SCORE, UNIT, Scale, units

_ASK = "Give the scale, such as --scale 1-4 or --scale 1-4:0.5; scores that are off it will be listed"


def infer_scale(events: pl.DataFrame) -> Scale:
    """From the lowest human score to the highest, in the largest step of at most 1 that meets them all."""
    humans = events.filter(pl.col("role") != MACHINE).select(units(pl.col("score").clip(-LARGEST_SCORE, LARGEST_SCORE)))
    levels, counts = humans.drop_nulls().group_by("score").len().sort("score").to_dict(as_series=False).values()
    if len(levels) < 2:
        raise InputError(f"the scale cannot be inferred from fewer than two different human scores. {_ASK}")
    low, high = levels[0], levels[-1]
    step = math.gcd(UNIT, *levels)
    if step < UNIT // 100:
        raise InputError(f"the human scores do not fall on the points of any scale. {_ASK}")
    # One stray 2.5 would halve the step, and with it every agreement rate.
    between = sum(count for level, count in zip(levels, counts, strict=True) if level % UNIT)
    if 0 < between < 0.02 * sum(counts):
        raise InputError(f"nearly all human scores are whole numbers, but {between} are not. {_ASK}")
    # A missing-value code, such as 9 or -1, stands apart at one end. Few scores leave wide gaps by chance.
    gaps = [b - a for a, b in pairwise(levels)]
    widest = gaps.index(max(gaps))
    usual = sorted(gaps)[(len(gaps) - 1) // 2] if len(gaps) > 1 else step
    if low < 0 <= levels[1]:
        raise InputError(f"one human score is negative, {low / UNIT:g}, which looks like a missing-value code. {_ASK}")
    lone = widest in (0, len(gaps) - 1) and gaps.count(UNIT) == len(gaps) - 1 > 2
    if lone or (gaps[widest] > 2 * usual and gaps[widest] > (high - low) / 4):
        below, above = levels[widest] / UNIT, levels[widest + 1] / UNIT
        raise InputError(
            f"the human scores jump from {below:g} to {above:g}, which looks like a missing-value code. {_ASK}"
        )
    return Scale(low / UNIT, high / UNIT, step / UNIT)
