"""An alert that stands, and the log of those that have cleared."""

from streams.compiled import Row, compiled, record
from streams.count.table import Pile, push

# The rules that are judged read by read. Their numbers are stored, so a new one goes at the end.
RULES = (
    "rater_drift",
    "engine_shift",
    "rater_bias",
    "rater_item_bias",
    "rater_erratic",
    "rater_central",
    "rater_fast",
    "rater_accuracy",
    "rater_halo",
    "rater_coread_bias",
    "raters_differ",
)
RATER_DRIFT, ENGINE_SHIFT, RATER_BIAS, RATER_ITEM_BIAS, RATER_ERRATIC = range(5)
RATER_HALO, RATER_COREAD_BIAS, RATERS_DIFFER = range(8, 11)

QUIET, LENIENT, HARSH, UNSIGNED = 0, 1, -1, 2
ALERT = record(sign="i1", raised="i8", onset="i8", value="f8", n="i8")
EPISODE = record(rule="i1", rater="i4", item_number="i4", cleared="i8", alert=ALERT)


@compiled
def report(log: Pile, alert: Row, subject: tuple[int, int, int], sign: int, time: int) -> bool:
    """Bring an alert up to a verdict on its rule, rater and item.

    Returns whether it stands. If so, the caller gives it its latest `value` and `n`.
    """
    if alert.sign != sign:
        if alert.sign != QUIET:
            episode = log.rows[push(log)]
            episode.rule, episode.rater, episode.item_number = subject
            episode.cleared = time
            ended = episode.alert
            ended.sign, ended.raised, ended.onset = alert.sign, alert.raised, alert.onset
            ended.value, ended.n = alert.value, alert.n
        alert.sign, alert.raised = sign, time
    return sign != QUIET
