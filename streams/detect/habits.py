"""What a mean hides: a rater's scatter, use of the scale, pace and halo beside everyone else's, and their accuracy."""

import math

from streams.compiled import Row, Rows, compiled
from streams.count.reads import NONE
from streams.count.table import Pile
from streams.detect.episodes import QUIET, RATER_ERRATIC, UNSIGNED, report
from streams.detect.state import Settings
from streams.scale import UNIT

_SHORTEST = 0.1  # seconds; a logarithm needs a floor
_SPAN = 100  # every scale is stretched to this, so that items on different scales can be pooled
_NEAR = 2  # times `thresholds.bias`: a seeded read that is further from the expert is a miss
_LEAST_TRAITS = 3


@compiled
def add(rater: Row, programme: Row, read: Row, scale: Row) -> None:
    if read.score == NONE:
        return
    stretch = _SPAN / (scale.high - scale.low)
    x = (read.score - scale.low) * stretch
    ended = _extend_profile(rater.profile, read, x) if not read.seeded else -1
    for sums in rater.habits, programme.habits:
        if read.seeded and read.expert != NONE:
            sums.checked += 1
            sums.error += abs(read.score - read.expert) / UNIT
            sums.stretched_error += abs(read.score - read.expert) * stretch
            sums.squared_error += ((read.score - read.expert) * stretch) ** 2
            sums.missed += abs(read.score - read.expert) > _NEAR * scale.bias * UNIT
        if not read.seeded and read.machine != NONE:
            _add_pair(sums, x, min(max((read.machine - scale.low) * stretch, -_SPAN), 2 * _SPAN))
        if not read.seeded and read.seconds >= 0:
            sums.timed += 1
            sums.pace += math.log(min(max(float(read.seconds), _SHORTEST), 1e9))
        sums.profiles += ended >= 0
        sums.flat_profiles += ended > 0
    if read.coreaders:
        for sums in rater.coread_habits, programme.coread_habits:
            _add_pair(sums, x, (read.coread_total / read.coreaders - scale.low) * stretch)


@compiled
def _add_pair(sums: Row, x: float, y: float) -> None:
    sums.paired += 1
    sums.x += x
    sums.y += y
    sums.xx += x * x
    sums.yy += y * y
    sums.xy += x * y


@compiled
def _extend_profile(profile: Row, read: Row, score: float) -> int:
    """A profile is a rater's scores on a candidate's traits in a row. If one has ended, returns whether it was flat."""
    if read.candidate == profile.candidate and read.item_number != profile.first_item:
        profile.traits += 1
        profile.is_flat &= score == profile.score
        return -1
    ended = int(profile.is_flat) if profile.traits >= _LEAST_TRAITS else -1
    profile.candidate, profile.first_item, profile.score = read.candidate, read.item_number, score
    profile.traits, profile.is_flat = 1, True
    return ended


@compiled
def _measures(n: float, x: float, y: float, xx: float, yy: float, xy: float) -> tuple[float, float]:
    """The variance of human minus engine, and the human's variance over the engine's. NaN is undefined."""
    if n < 2:
        return math.nan, math.nan
    human, engine, both = xx - x * x / n, yy - y * y / n, xy - x * y / n
    varies = engine > n / _SPAN  # below this it is rounding
    return max(human + engine - 2 * both, 0) / (n - 1), max(human, 0) / engine if varies else math.nan


@compiled
def _ratios(own: Row, everyone: Row) -> tuple[float, float, float]:
    """The rater's noise and spread over those of all other raters, and the reads of whichever side has fewer."""
    noise, spread = _measures(own.paired, own.x, own.y, own.xx, own.yy, own.xy)
    usual_noise, usual_spread = _measures(
        everyone.paired - own.paired,
        everyone.x - own.x,
        everyone.y - own.y,
        everyone.xx - own.xx,
        everyone.yy - own.yy,
        everyone.xy - own.xy,
    )
    return (
        math.sqrt(noise / usual_noise) if usual_noise > 1 / _SPAN else math.nan,
        math.sqrt(spread / usual_spread) if usual_spread > 1e-9 else math.nan,
        min(own.paired, everyone.paired - own.paired),
    )


@compiled
def _judge_scatter(rater: Row, programme: Row, limits: Row) -> tuple[bool, float]:
    """Set the ratios. Returns whether they rest on enough reads, and on how many of the rater's.

    `noise_ratio` is of the SD of human minus engine. `spread_ratio` is of the human SD over the engine SD
    on the same responses, so a run of similar responses does not lower it. Co-readers stand in for the
    engine where it has scored too little.
    """
    noise, spread, least = _ratios(rater.coread_habits, programme.coread_habits)
    n, enough = rater.coread_habits.paired, least >= limits.reads
    rater.coread_noise, rater.coread_spread = (noise, spread) if enough else (math.nan, math.nan)
    if rater.habits.paired >= limits.reads or (rater.habits.paired and not enough):
        noise, spread, least = _ratios(rater.habits, programme.habits)
        n = rater.habits.paired
    rater.noise_ratio, rater.spread_ratio = noise, spread
    return bool(least >= limits.reads), n


@compiled
def _is_fast(rater: Row, everyone: Row, limits: Row) -> tuple[bool, bool]:
    """`pace_ratio` is of the geometric mean of reading times."""
    own, others = rater.habits, everyone.timed - rater.habits.timed
    rater.seconds = math.exp(own.pace / own.timed) if own.timed else math.nan
    rater.pace_ratio = rater.seconds / math.exp((everyone.pace - own.pace) / others) if others else math.nan
    return bool(min(own.timed, others) >= limits.reads), bool(rater.pace_ratio <= limits.pace_ratio)


@compiled
def _fails_seeded(rater: Row, limits: Row, sigmas: float) -> tuple[bool, bool]:
    """Before `seeded_reads`, the misses must be too large even if the rest were perfect. Or most reads are misses."""
    own = rater.habits
    rater.seeded_error = own.error / own.checked if own.checked else math.nan
    large = own.stretched_error / (max(own.checked, limits.seeded_reads, 1) * _SPAN) + 1e-9 >= limits.seeded_error
    fails = own.checked > 0 and (large or own.missed - own.checked / 2 >= sigmas * math.sqrt(own.checked) / 2)
    return bool(fails or own.checked >= max(limits.seeded_reads, 1)), bool(fails)


@compiled
def _has_halo(rater: Row, everyone: Row, limits: Row, sigmas: float) -> tuple[bool, bool]:
    own, others = rater.habits, everyone.profiles - rater.habits.profiles
    rater.halo = own.flat_profiles / own.profiles if own.profiles else math.nan
    if min(own.profiles, others) < limits.profiles:
        return False, False
    excess, usual = (
        rater.halo - (everyone.flat_profiles - own.flat_profiles) / others,
        everyone.flat_profiles / everyone.profiles,
    )
    error = math.sqrt(usual * (1 - usual) * (1 / own.profiles + 1 / others))
    return True, bool(excess >= max(limits.halo, sigmas * error))


@compiled
def judge(log: Pile, rater: Row, number: int, programme: Row, settings: Settings, time: int) -> None:
    """Each ratio is the rater's figure over that of all other raters, and NaN where either is undefined."""
    own, everyone, limits, sigmas = rater.habits, programme.habits, settings.habits, settings.drift.sigmas
    enough, paired = _judge_scatter(rater, programme, limits)
    verdicts = (  # in the order of RULES: whether it can be judged and whether it fails, the value and n
        ((enough, bool(rater.noise_ratio >= limits.noise_ratio)), rater.noise_ratio, paired),
        ((enough, bool(rater.spread_ratio <= limits.spread_ratio)), rater.spread_ratio, paired),
        (_is_fast(rater, everyone, limits), rater.pace_ratio, own.timed),
        (_fails_seeded(rater, limits, sigmas), rater.seeded_error, own.checked),
        (_has_halo(rater, everyone, limits, sigmas), rater.halo, own.profiles),
    )
    for i in range(len(verdicts)):
        (judged, fails), value, n = verdicts[i]
        alert, rater.habits_judged[i] = rater.habit_alerts[i], judged
        if report(log, alert, (RATER_ERRATIC + i, number, 0), UNSIGNED if judged and fails else QUIET, time):
            alert.value, alert.n = value, n


@compiled
def judge_all(log: Pile, raters: Rows, programme: Row, settings: Settings, time: int) -> None:
    for number in range(1, len(raters)):
        judge(log, raters[number], number, programme, settings, time)
