"""What a mean hides: a rater's scatter, use of the scale and pace beside everyone else's, and their accuracy."""

import math

from streams.compiled import Row, Rows, compiled
from streams.count.reads import NONE
from streams.count.table import Pile
from streams.detect.episodes import QUIET, RATER_ERRATIC, UNSIGNED, report
from streams.scale import UNIT

_SHORTEST = 0.1  # seconds; a logarithm needs a floor
_SPAN = 100  # every scale is stretched to this, so that items on different scales can be pooled


@compiled
def add(sums: Row, read: Row, scale: Row) -> None:
    if read.score == NONE:
        return
    stretch = _SPAN / (scale.high - scale.low)
    if read.seeded:
        if read.expert != NONE:
            sums.checked += 1
            sums.error += abs(read.score - read.expert) / UNIT
            sums.stretched_error += abs(read.score - read.expert) * stretch
        return
    if read.machine != NONE:
        x = (read.score - scale.low) * stretch
        y = min(max((read.machine - scale.low) * stretch, -_SPAN), 2 * _SPAN)
        sums.paired += 1
        sums.x += x
        sums.y += y
        sums.xx += x * x
        sums.yy += y * y
        sums.xy += x * y
    if read.seconds >= 0:
        sums.timed += 1
        sums.pace += math.log(min(max(float(read.seconds), _SHORTEST), 1e9))


@compiled
def _measures(n: float, x: float, y: float, xx: float, yy: float, xy: float) -> tuple[float, float]:
    """The variance of human minus engine, and the human's variance over the engine's. NaN is undefined."""
    if n < 2:
        return math.nan, math.nan
    human, engine, both = xx - x * x / n, yy - y * y / n, xy - x * y / n
    varies = engine > n / _SPAN  # below this it is rounding
    return max(human + engine - 2 * both, 0) / (n - 1), max(human, 0) / engine if varies else math.nan


@compiled
def measure(rater: Row, everyone: Row) -> None:
    """Each ratio is the rater's figure over that of all other raters, and NaN where either is undefined.

    `noise_ratio` is of the SD of human minus engine. `spread_ratio` is of the human SD over the engine SD
    on the same responses, so a run of similar responses does not lower it. `pace_ratio` is of the
    geometric mean of reading times. `seeded_error` is the mean distance from the experts, in points.
    """
    own = rater.habits
    noise, spread = _measures(own.paired, own.x, own.y, own.xx, own.yy, own.xy)
    usual_noise, usual_spread = _measures(
        everyone.paired - own.paired,
        everyone.x - own.x,
        everyone.y - own.y,
        everyone.xx - own.xx,
        everyone.yy - own.yy,
        everyone.xy - own.xy,
    )
    rater.noise_ratio = math.sqrt(noise / usual_noise) if usual_noise > 1 / _SPAN else math.nan
    rater.spread_ratio = math.sqrt(spread / usual_spread) if usual_spread > 1e-9 else math.nan
    rater.seconds = math.exp(own.pace / own.timed) if own.timed else math.nan
    others = everyone.timed - own.timed
    rater.pace_ratio = rater.seconds / math.exp((everyone.pace - own.pace) / others) if others else math.nan
    rater.seeded_error = own.error / own.checked if own.checked else math.nan


@compiled
def judge(log: Pile, rater: Row, number: int, everyone: Row, limits: Row, time: int) -> None:
    measure(rater, everyone)
    own = rater.habits
    paired = min(own.paired, everyone.paired - own.paired) >= limits.reads
    timed = min(own.timed, everyone.timed - own.timed) >= limits.reads
    checked = own.checked >= max(limits.seeded_reads, 1)
    misses = checked and own.stretched_error / (own.checked * _SPAN) + 1e-9 >= limits.seeded_error
    verdicts = (  # in the order of RULES
        (bool(paired and rater.noise_ratio >= limits.noise_ratio), rater.noise_ratio, own.paired),
        (bool(paired and rater.spread_ratio <= limits.spread_ratio), rater.spread_ratio, own.paired),
        (bool(timed and rater.pace_ratio <= limits.pace_ratio), rater.pace_ratio, own.timed),
        (bool(misses), rater.seeded_error, own.checked),
    )
    for i in range(len(verdicts)):
        fires, value, n = verdicts[i]
        alert = rater.habit_alerts[i]
        if report(log, alert, (RATER_ERRATIC + i, number, 0), UNSIGNED if fires else QUIET, time):
            alert.value, alert.n = value, n


@compiled
def judge_all(log: Pile, raters: Rows, everyone: Row, limits: Row, time: int) -> None:
    for number in range(1, len(raters)):
        judge(log, raters[number], number, everyone, limits, time)
