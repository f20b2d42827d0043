"""`engine_shift`: raters as a whole have moved against an engine, compared with its first reads on each item.

Each item has a CUSUM for each direction, S = clip(S ± z - allowance, 0, limit), and so has each half
of the items. One fires at its limit and clears at zero.
"""

from typing import NamedTuple

from streams.compiled import Row, compiled
from streams.count.table import Pile
from streams.detect import peers
from streams.detect.episodes import ENGINE_SHIFT, HARSH, LENIENT, QUIET, report

MOST_FROM_ONE = 4.5  # the evidence that one rater can give on their own, which is too little for a pause
EARNED = 0.25  # how much more they can give for each read by another


class Step(NamedTuple):
    z: float  # in SDs; above zero is lenient
    allowance: float
    gap: float  # in points
    time: int


@compiled
def step_of(baseline: Row, d: float, m: float, bias: float, settings: Row, time: int) -> Step:
    """A read's gap from the baseline, which stops learning so that a lasting shift never becomes the norm.

    Humans outscore a narrow engine on able candidates, so an abler cohort would look like a shift. The
    baseline is therefore a line, and the gap is the move in engine points that would explain the read.
    """
    slope, sd = peers.fit(baseline, 0.0)  # a flatter line would hide part of a shift
    gap = (d - baseline.d / baseline.n - slope * (m - baseline.m / baseline.n)) / (1 + slope)
    sd = max(sd / (1 + slope), bias)
    z = min(max(gap / sd, -settings["clip"]), settings["clip"])
    return Step(z, max(settings.allowance, settings.share_of_bias * bias / sd), gap, time)


@compiled
def advance(shift: Row, share: Row, reads: int, step: Step, limit: float, may_fire: bool) -> None:
    """Move both directions on by the test's read number `reads`. `share` is the reader's part in this test."""
    earned = EARNED * (reads - 1 - share.last_seen)
    share.last_seen = reads
    for i in range(2):
        side = shift[i]
        if side.height == 0 and not side.firing:
            side.gap, side.reads, side.onset = 0, 0, step.time
        side.gap += step.gap
        side.reads += 1

        # While it fires the allowance is halved, so that a shift near the line is one alert.
        evidence = (1 - 2 * i) * step.z - step.allowance / (2 if side.firing else 1)
        # While one rater reads alone, their drift and a shift of the engine look the same.
        spent = share.spent[i] - min(max(share.spent[i], -earned), earned)
        share.spent[i] = min(max(spent + evidence, -MOST_FROM_ONE), MOST_FROM_ONE)
        side.height = min(max(side.height + share.spent[i] - spent, 0), limit)
        side.firing = side.height > 0 if side.firing else may_fire and side.height >= limit


@compiled
def rest(shift: Row) -> None:
    for i in range(2):
        shift[i].height, shift[i].firing = 0, False


@compiled
def sign_of(shift: Row) -> int:
    return LENIENT if shift[0].firing else HARSH if shift[1].firing else QUIET


@compiled
def unsettled(shift: Row, limit: float) -> float:
    """How far the evidence has gone towards raising the alert or, if it fires, towards clearing it."""
    sign = sign_of(shift)
    if sign == QUIET:
        return float(max(shift[0].height, shift[1].height))
    return float(limit - shift[(1 - sign) // 2].height)


@compiled
def of_all_items(engine: Row, limit: float) -> tuple[int, float]:
    """The sign, and how unsettled it is. Both halves must have moved, which no one item can bring about."""
    one, other = engine.halves[0].shift, engine.halves[1].shift
    if sign_of(one) != QUIET and sign_of(one) == sign_of(other):
        return sign_of(one), max(unsettled(one, limit), unsettled(other, limit))
    return QUIET, max(min(one[0].height, other[0].height), min(one[1].height, other[1].height))


@compiled
def announce(log: Pile, standing: Row, item: int, read: Row, sign: int, replaced_after: float) -> bool:
    """One alert for an item, whichever engine moved. It also clears once a steady engine has taken over.

    Returns whether this read's engine has the alert.
    """
    if sign != QUIET:
        standing.engine, standing.quiet = read.engine, 0
    elif standing.engine != read.engine:
        standing.quiet += 1
        if standing.quiet < replaced_after:
            return False
    return report(log, standing.alert, (ENGINE_SHIFT, 0, item), sign, read.time)


@compiled
def describe(alert: Row, one: Row, other: Row) -> None:
    """Give an alert the size and the onset of two climbs, which may be the same one."""
    i = (1 - alert.sign) // 2
    alert.n = one[i].reads + other[i].reads
    alert.value = (one[i].gap + other[i].gap) / alert.n
    alert.onset = max(one[i].onset, other[i].onset)
