"""`rater_drift`: a rater has left their peers.

Each direction has a CUSUM of the rater's steps, S = clip(S + (±z - allowance) / variance, 0, limit).
At the limit the rater is apart from peers, which a small steady gap also brings about in the end. So the
alert needs two things more:

- The rater has *changed*: the same sum, less their own usual gap, is at the limit too. Or they are *far*:
  the mean z of the climb exceeds the tolerance by `sigmas` standard errors.
- Peers have *vouched* for the engine: they have since read the same items, and not shown the gap.

It clears when the sum is back at zero.
"""

import math

from streams.compiled import Row, Rows, compiled
from streams.count.table import Pile
from streams.detect.episodes import HARSH, LENIENT, QUIET, RATER_DRIFT, report

# A sequential test on peers' reads. Each adds SHARED - z, with z in the suspect's direction.
SHARED = 0.3
VOUCHED, ACQUITTED = 6.0, -12.0


@compiled
def add_read(rater: Row, gap: float, z: float, allowance: float, tolerance: float) -> None:
    step = rater.step
    step.reads += 1
    step.gap += gap
    step.z += z
    step.allowance += allowance
    step.tolerance += tolerance


@compiled
def begin_step(rater: Row, candidates: Rows, read: Row, settings: Row) -> None:
    """Take the step that has ended. A step is a rater's reads of one candidate in a row, which share their errors.

    For the same reason, a return to one of the rater's latest candidates adds nothing.
    """
    step = rater.step
    if step.reads and not step.returning:
        _take_step(rater, step, settings)
    step.candidate, step.time, step.returning = read.candidate, read.time, False
    step.reads, step.gap, step.z, step.allowance, step.tolerance = 0, 0, 0, 0, 0
    for candidate in candidates:
        step.returning |= candidate == read.candidate
    candidates[rater.candidates % len(candidates)] = read.candidate
    rater.candidates += 1


@compiled
def _variance(rater: Row, z: float, reads: int, settings: Row) -> float:
    """Of the rater's earlier steps: half the mean square of successive differences, which a shift does not inflate.

    It starts as `variance_prior` steps of variance 1. It is never under that of the mean of the step's reads
    at the assumed `correlation`, since a lucky calm must not make the test hasty.
    """
    seen = (rater.jumps + settings.variance_prior) / (rater.steps + settings.variance_prior)
    rater.jumps += (z - rater.last_z) ** 2 / 2
    rater.steps += 1
    rater.last_z = z
    return float(max(seen, settings.correlation + (1 - settings.correlation) / reads))


@compiled
def _take_step(rater: Row, step: Row, settings: Row) -> None:
    allowance, tolerance, limit = step.allowance / step.reads, step.tolerance / step.reads, settings.limit
    variance = _variance(rater, step.z / step.reads, step.reads, settings)
    for i in range(2):
        side, z = rater.drift[i], (1 - 2 * i) * step.z / step.reads
        if side.height == 0:
            side.gap, side.reads, side.onset, side.excess, side.steps = 0, 0, step.time, 0, 0
        side.gap += step.gap
        side.reads += step.reads
        side.excess += z - tolerance
        side.steps += 1

        usual = max(side.usual_sum / (side.usual_steps + settings.gap_prior), 0)
        if side.height < limit / 2:  # or a drift would teach the test that it is usual
            side.usual_sum += z
            side.usual_steps += 1
        side.height = min(max(side.height + (z - allowance) / variance, 0), limit)
        side.change = min(max(side.change + (z - usual - allowance) / variance, 0), limit)

        far = side.excess > settings.sigmas * math.sqrt(variance * side.steps)
        side.proven |= side.height >= limit and (side.change >= limit or far)
        if side.height < limit / 2:
            side.proven, side.witnessed, side.vouched = False, 0, False


@compiled
def announce(log: Pile, rater: Row, number: int, time: int) -> None:
    for i in range(2):
        side = rater.drift[i]
        side.firing = side.height > 0 if side.firing else side.proven and side.vouched
    sign = LENIENT if rater.drift[0].firing else HARSH if rater.drift[1].firing else QUIET
    alert = rater.drift_alert
    if report(log, alert, (RATER_DRIFT, number, 0), sign, time):
        side = rater.drift[(1 - sign) // 2]
        alert.value, alert.n, alert.onset = side.gap / side.reads, side.reads, side.onset


@compiled
def _is_suspect(side: Row, limit: float) -> bool:
    return bool(side.height >= limit / 2 and not side.vouched and not side.firing)


@compiled
def ask_for_witnesses(pool: Row, rater: Row, number: int, limit: float) -> None:
    """Enter a rater whose sum is halfway up among the pool's suspects, in the place of the oldest."""
    for i in range(2):
        suspect = 2 * number + i
        if _is_suspect(rater.drift[i], limit):
            listed = False
            for other in pool.suspects:
                listed |= other == suspect
            if not listed:
                pool.suspects[pool.next_suspect] = suspect
                pool.next_suspect = (pool.next_suspect + 1) % len(pool.suspects)


@compiled
def witness(log: Pile, pool: Row, raters: Rows, read: Row, z: float, limit: float) -> None:
    """Weigh a read for each of the pool's other suspects.

    While one rater reads alone, their drift and a shift of the engine look the same. The next readers
    tell which it was.
    """
    for place in range(len(pool.suspects)):
        number, i = divmod(pool.suspects[place], 2)
        if number == 0 or number == read.rater:
            continue
        side = raters[number].drift[i]
        if not _is_suspect(side, limit):
            pool.suspects[place] = 0
            continue
        side.witnessed += SHARED - (1 - 2 * i) * z
        if side.witnessed >= VOUCHED:
            side.vouched = True
            announce(log, raters[number], number, read.time)
        elif side.witnessed <= ACQUITTED:
            _acquit(side)


@compiled
def acquit_suspects(pool: Row, raters: Rows, limit: float) -> None:
    """The engine has moved, which accounts for them."""
    for suspect in pool.suspects:
        side = raters[suspect // 2].drift[suspect % 2]
        if suspect and _is_suspect(side, limit):
            _acquit(side)


@compiled
def _acquit(side: Row) -> None:
    side.height, side.change, side.proven, side.witnessed = 0, 0, False, 0
