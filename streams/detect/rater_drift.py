"""`rater_drift`: a rater has left their peers.

Each direction has a CUSUM of the rater's steps, S = clip(S + (±z - allowance) / variance, 0, limit).
At the limit the rater is apart from peers, which a small steady gap also brings about in the end. So the
alert needs two things more:

- The rater has *changed*: the same sum, less their own usual gap, is at the limit too. Or they are *far*:
  the mean z of the climb exceeds the tolerance by `sigmas` standard errors.
- The gap is *borne out* as their own: see `support`. If one colleague alone shows it, `raters_differ` fires.

It clears when the sum is back at zero, or when co-readers overrule the engine.
"""

import math

from streams.compiled import Row, Rows, compiled
from streams.count.table import Pile
from streams.detect import support
from streams.detect.episodes import HARSH, LENIENT, QUIET, RATER_DRIFT, RATERS_DIFFER, report
from streams.detect.evidence import Evidence, in_sds


@compiled
def add_read(step: Row, found: Evidence, scale: Row, settings: Row) -> None:
    step.reads += 1
    step.gap += found.gap * scale.weight
    step.weight += found.weight
    step.z += found.weight * in_sds(found.gap, found.sd, settings)
    step.allowance += found.weight * found.allowance
    step.tolerance += found.weight * max(scale.bias / found.sd, found.allowance)


@compiled
def add_source(source: Row, z: float, allowance: float) -> None:
    """To what the engine alone, or the partner alone, says of a step."""
    source.n += 1
    source.z += z
    source.allowance += allowance


@compiled
def begin_step(raters: Rows, candidates: Rows, read: Row, settings: Row) -> None:
    """Take the step that has ended. A step is a rater's reads of one candidate in a row, which share their errors.

    For the same reason, a return to one of the rater's latest candidates adds nothing.
    """
    rater = raters[read.rater]
    step = rater.step
    if step.reads and not step.returning:
        _take_step(rater, step, raters[step.partner].beside, settings)
    step.candidate, step.time, step.returning = read.candidate, read.time, False
    step.reads, step.gap, step.weight, step.z, step.allowance, step.tolerance = 0, 0, 0, 0, 0, 0
    for source in step.of_engine, step.of_partner:
        source.n, source.z, source.allowance = 0, 0, 0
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
def _take_step(rater: Row, step: Row, beside: Row, settings: Row) -> None:
    allowance, tolerance, limit = step.allowance / step.weight, step.tolerance / step.weight, settings.limit
    mean, weight = step.z / step.weight, step.weight / step.reads
    variance = _variance(rater, mean * math.sqrt(weight), step.reads, settings)
    for i in range(2):
        side, z = rater.drift[i], (1 - 2 * i) * mean
        if side.height == 0:
            side.gap, side.reads, side.onset, side.excess, side.weight = 0, 0, step.time, 0, 0
            support.restart(side)
        side.gap += step.gap
        side.reads += step.reads
        side.excess += weight * (z - tolerance)
        side.weight += weight
        _add_support(side, 1 - 2 * i, step, beside, variance, limit)

        usual = max(side.usual_sum / (side.usual_steps + settings.gap_prior), 0)
        if side.height < limit / 2:  # or a drift would teach the test that it is usual
            side.usual_sum += z
            side.usual_steps += 1
        side.height = min(max(side.height + weight * (z - allowance) / variance, 0), limit)
        side.change = min(max(side.change + weight * (z - usual - allowance) / variance, 0), limit)

        far = side.excess > settings.sigmas * math.sqrt(variance * side.weight)
        side.proven |= side.height >= limit and (side.change >= limit or far)
        if side.height < limit / 2:
            side.proven, side.witnessed, side.vouched = False, 0, False
    if step.of_partner.n:
        beside.n += 1
        beside.z += step.of_partner.z / step.of_partner.n


@compiled
def _add_support(side: Row, sign: int, step: Row, beside: Row, variance: float, limit: float) -> None:
    engine, partner = step.of_engine, step.of_partner
    if engine.n:
        evidence = (sign * engine.z - engine.allowance) / engine.n / variance
        side.by_engine = min(max(side.by_engine + evidence, -limit), limit)
    if partner.n:
        evidence = (sign * partner.z - partner.allowance) / partner.n / variance
        support.add_from_partner(side, step.partner, beside, partner.z / partner.n, evidence, limit)


@compiled
def announce(log: Pile, raters: Rows, number: int, time: int, limit: float) -> None:
    rater = raters[number]
    for i in range(2):
        side = rater.drift[i]
        if side.firing:
            side.firing = side.height > 0 and not support.is_overruled(side, limit)
        else:
            side.firing = side.proven and support.is_borne_out(side, 1 - 2 * i, raters, limit)
        side.differing = not side.firing and support.rests_on_one_partner(side, limit)
    up, down = rater.drift[0], rater.drift[1]
    _report(log, rater.drift_alert, (RATER_DRIFT, number, 0), rater.drift, up.firing, down.firing, time)
    _report(log, rater.pair_alert, (RATERS_DIFFER, number, 0), rater.drift, up.differing, down.differing, time)


@compiled
def _report(log: Pile, alert: Row, subject: tuple[int, int, int], sides: Rows, up: bool, down: bool, time: int) -> None:
    sign = LENIENT if up else HARSH if down else QUIET
    if report(log, alert, subject, sign, time):
        side = sides[(1 - sign) // 2]
        alert.value, alert.n, alert.onset = side.gap / side.reads, side.reads, side.onset
