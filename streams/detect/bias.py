"""The paper's rule: a rater's mean difference from the engine, on their latest reads and on each item."""

from streams.compiled import Row, Rows, compiled
from streams.count.reads import NONE
from streams.count.table import Pile
from streams.detect.episodes import HARSH, LENIENT, QUIET, report
from streams.scale import UNIT


@compiled
def add_to_window(rater: Row, window: Rows, difference: int, weight: float) -> None:
    """The rule judges differences that are weighed to the programme's scale. The figure has them as they are."""
    oldest, weighed = window[rater.window_n % len(window)], round(difference * weight)
    rater.rolling_diff += difference - oldest.difference
    rater.rolling_weighed += weighed - oldest.weighed
    oldest.difference, oldest.weighed = difference, weighed
    rater.window_n += 1


@compiled
def add_to_item(sums: Row, read: Row) -> None:
    if read.seeded:
        if read.score != NONE and read.expert != NONE:
            sums.seeded_n += 1
            sums.seeded_exact += read.score == read.expert
            sums.seeded_diff += read.score - read.expert
        return
    sums.reads += not read.void
    sums.coded += read.coded
    if read.score != NONE and read.machine != NONE:
        sums.n += 1
        sums.diff += read.score - read.machine


@compiled
def judge(log: Pile, alert: Row, subject: tuple[int, int, int], total: int, n: int, limits: Row, time: int) -> None:
    """Fires at a mean of `limits.bias` or more, either way, over more than `limits.reads` reads."""
    sign = QUIET
    if n > limits.reads and abs(total) / n + 0.5 >= limits.bias * UNIT:  # to the nearest unit
        sign = LENIENT if total > 0 else HARSH
    if report(log, alert, subject, sign, time):
        alert.value, alert.n = total / n / UNIT, n
