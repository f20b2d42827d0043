"""The sequential tests: has a rater left their peers, and has everyone moved against the engine?

Each runs once for lenient and once for harsh, on a CUSUM that raises an alarm at its ceiling and
lowers it at zero. Steps are in SDs of one read, and gaps in score points.
"""

from dataclasses import dataclass

import numpy as np

from streams.stats.lanes import Flags, Floats, Indices, Lanes

SIDES = {"lenient": 1, "harsh": -1}


def _sided(*names: str) -> tuple[str, ...]:
    return tuple(f"{side}_{name}" for side in SIDES for name in names)


# What each test keeps in its lanes' memory.
_CLIMB = ("height", "was", "firing", "fired", "gap", "reads", "onset")
SHIFT_MEMORY = _sided(*_CLIMB, "lingers")
BUNDLE_MEMORY = ("bundle", *_sided("bundle"))
RATER_MEMORY = ("step", "steps", "jumps", *_sided(*_CLIMB, "own", "own_steps", "change", "excess", "climbed"))


@dataclass(frozen=True)
class Steps:
    z: Floats  # the evidence, in SDs; above zero is lenient
    allowance: Floats  # how much of it counts for nothing
    gap: Floats  # the sum of the step's reads' gaps
    reads: Floats
    time: Floats

    def __getitem__(self, rows: Indices) -> "Steps":
        return Steps(*(values[rows] for values in vars(self).values()))

    def only(self, rows: Flags) -> "Steps":
        """With the other rows emptied, so that they move nothing."""
        return Steps(self.z * rows, self.allowance * rows, self.gap * rows, self.reads * rows, self.time)


@dataclass(frozen=True)
class Alarm:
    """A test's state after each step. `gap`, `reads` and `onset` describe the climb from zero."""

    sign: Floats  # 1 for lenient, -1 for harsh, 0 for quiet
    height: Floats  # of the sum that would next raise or lower the alarm
    gap: Floats
    reads: Floats
    onset: Floats

    def wavers(self, cap: float, by: float) -> Flags:
        """Whether the evidence has gone more than `by` towards raising or lowering the alarm."""
        return np.where(self.sign == 0, self.height, cap - self.height) > by

    def __getitem__(self, rows: Flags | Indices) -> "Alarm":
        return Alarm(*(values[rows] for values in vars(self).values()))


def bundled(lanes: Lanes, steps: Steps, bundle: Floats, most: float, variance: Floats | float = 1.0) -> Floats:
    """Each z, cut so that consecutive steps of one `bundle` raise a CUSUM by no more than `most`.

    While one rater reads alone, their drift and a shift of the engine look the same. So neither test may
    settle until others have read.
    """
    opens = bundle != lanes.previous("bundle", bundle)
    runs, at = lanes.runs(opens)
    z, opens, variance = steps.z.copy(), opens[at], np.broadcast_to(variance, len(bundle))[at]
    for side, sign in SIDES.items():
        surplus = runs.overflow(f"{side}_bundle", (sign * steps.z[at] - steps.allowance[at]) / variance, opens, most)
        z[at] -= sign * surplus * variance * ~opens  # a first step is never cut, as it may stand alone
    return z


def shift(lanes: Lanes, steps: Steps, cap: float, muted: Flags | bool = False, held: Flags | bool = False) -> Alarm:
    """S = clip(S + ±z - allowance, 0, cap). A `muted` step sends it to zero, and a `held` one raises nothing.

    The alarm falls by a second sum with half the allowance, so that a shift near the line is one alert.
    """
    alarms = []
    for side, sign in SIDES.items():
        z = np.where(muted, -cap, sign * steps.z)
        height = lanes.cusum(f"{side}_height", z - steps.allowance, cap)
        raises, lingers = (height >= cap) & np.logical_not(held), height
        if raises.any() or lanes.stored(f"{side}_firing").any():
            lingers = lanes.cusum(f"{side}_lingers", np.where(raises, cap, z - steps.allowance / 2), cap)
        alarms.append(_alarm(lanes, side, steps, height, lanes.previous(f"{side}_was", height), raises, lingers))
    return _either(*alarms)


def variance(lanes: Lanes, steps: Steps, correlation: float, prior: float) -> Floats:
    """Of a rater's earlier steps: half the mean square of successive differences, which a shift does not inflate.

    It starts as `prior` steps of variance 1. It is never under that of the mean of the step's reads at this
    `correlation`, since a lucky calm must not make the test hasty.
    """
    jumps = lanes.earlier("jumps", (steps.z - lanes.previous("step", steps.z)) ** 2 / 2)
    seen = (jumps + prior) / (lanes.earlier("steps", np.ones_like(jumps)) + prior)
    return np.maximum(seen, correlation + (1 - correlation) / steps.reads)


def rater(
    lanes: Lanes,
    steps: Steps,
    cut: Floats,
    variance: Floats,
    tolerance: Floats,
    cap: float,
    sigmas: float,
    prior: float,
) -> Alarm:
    """S = clip(S + (±cut - allowance) / variance, 0, cap), where `cut` is z as `bundled` leaves it.

    At the ceiling the rater is apart from peers, which a small steady gap also brings about in the end.
    So the alarm needs one thing more. Either they have *changed*: the same sum of z, less their own usual
    gap on that side, is at its ceiling too. Or they are *far*: the mean z of the climb exceeds
    `tolerance` by `sigmas` standard errors. The usual gap starts as `prior` steps with none.
    """
    ones = np.ones_like(steps.z)
    alarms = []
    for side, sign in SIDES.items():
        z = sign * steps.z
        height = lanes.cusum(f"{side}_height", (sign * cut - steps.allowance) / variance, cap)
        was = lanes.previous(f"{side}_was", height)
        calm = was < cap / 2  # or a drift would teach the test that it is usual
        usual = lanes.earlier(f"{side}_own", z * calm) / (lanes.earlier(f"{side}_own_steps", calm) + prior)
        change = lanes.cusum(f"{side}_change", (z - np.maximum(usual, 0) - steps.allowance) / variance, cap)
        excess, climbed = (
            lanes.total(f"{side}_excess", z - tolerance, was == 0),
            lanes.total(f"{side}_climbed", ones, was == 0),
        )
        far = excess > sigmas * np.sqrt(variance * climbed)
        alarms.append(_alarm(lanes, side, steps, height, was, (height >= cap) & ((change >= cap) | far), height))
    return _either(*alarms)


def both(one: Alarm, other: Alarm) -> Alarm:
    """Fires while two alarms agree."""
    sign = one.sign * (one.sign == other.sign)
    return Alarm(
        sign,
        np.minimum(one.height, other.height),
        one.gap + other.gap,
        one.reads + other.reads,
        np.maximum(one.onset, other.onset),
    )


def _alarm(lanes: Lanes, side: str, steps: Steps, height: Floats, was: Floats, raises: Flags, lingers: Floats) -> Alarm:
    """One side's alarm, which stands from a step of `raises` until `lingers` is zero."""
    firing = lanes.hold(f"{side}_firing", raises, raises | (lingers == 0))
    anew = (was == 0) & (lanes.previous(f"{side}_fired", firing) == 0)
    return Alarm(
        SIDES[side] * firing,
        np.where(firing, lingers, height),
        lanes.total(f"{side}_gap", steps.gap, anew),
        lanes.total(f"{side}_reads", steps.reads, anew),
        lanes.hold(f"{side}_onset", steps.time, anew),
    )


def _either(one: Alarm, other: Alarm) -> Alarm:
    """The side that fires, or else the one that is nearer to it."""
    first = (one.sign != 0) | ((other.sign == 0) & (one.height > other.height))
    return Alarm(*(np.where(first, a, b) for a, b in zip(vars(one).values(), vars(other).values(), strict=True)))
