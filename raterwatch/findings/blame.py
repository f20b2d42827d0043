"""The likely cause of one alert on a rater. It is the rater only on evidence that would survive an appeal."""

import math
from types import SimpleNamespace

from streams.config import Config

# An alert, with the columns of `streams.monitor.grounds` for its rater and item.
Case = SimpleNamespace

_LEAST_COREADS = 10


def cause(case: Case, config: Config) -> str:
    match case.rule:
        case "rater_bias" | "rater_item_bias":
            return _of_bias(case, config)
        case "rater_coread_bias":
            return _of_coread_bias(case, config)
        case "raters_differ":
            return "rater or co-reader"
        case "rater_erratic":
            return _of_ratio(case, case.usual_noise_ratio, case.coread_noise, config.habits.noise_ratio)
        case "rater_central":
            return _of_ratio(case, case.usual_spread_ratio, case.coread_spread, config.habits.spread_ratio)
        case "rater_fast":
            return _of_ratio(case, case.usual_pace_ratio, None, config.habits.pace_ratio)
        case "rater_accuracy" if case.seeded_z is not None and case.seeded_z < config.drift.sigmas:
            return "item" if (case.seeded_ratio or 0) < 1.2 else "too early to tell"  # others miss nearly as far
    return "rater"


def _of_ratio(case: Case, usual: float, beside_coreaders: float | None, limit: float) -> str:
    """At least half the way to the limit must be left beside the middle rater, and beside co-readers."""

    def stands_out(ratio: float) -> bool:
        return (ratio - 1) * (limit - 1) >= (limit - 1) ** 2 / 2

    if usual and not stands_out(case.value / usual):
        # In a small pool, one outlier moves the figure that the others are compared with.
        return "item" if case.main_item else "flagged raters"
    return "rater" if beside_coreaders is None or stands_out(beside_coreaders) else "engine"


def _explains(gap: float | None, case: Case) -> bool:
    return gap is not None and gap / case.value > 0.5


def _of_bias(case: Case, config: Config) -> str:
    if case.paged:
        return "rater"
    of_group = _explains((case.group_pull or 0) / case.weight, case)
    if of_group and case.team:
        return "team"
    coreaders = _coreaders_say(case, config)
    if coreaders == "apart":
        return "rater"
    if of_group:
        return "group"
    if case.muted or coreaders == "agree" or _explains(_shared(case), case):
        return "item" if case.item and not _explains(case.overall, case) and not case.shifted else "engine"
    if (case.peers or 0) < config.drift.peers or case.own_group:
        return "rater or engine"
    return (
        "rater" if coreaders in ("nothing", "leaning") and _is_apart_from_peers(case, config) else "too early to tell"
    )


def _shared(case: Case) -> float | None:
    """What is not the rater's own. For the rolling window, that may be what others' windows show."""
    if case.shared is None:
        return None
    lasting = case.bias - case.peer_gap
    return float(max(lasting, 0 if case.item else case.others_rolling or 0, key=lambda gap: gap / case.value))


def _is_apart_from_peers(case: Case, config: Config) -> bool:
    error = case.error / case.weight * math.sqrt(case.paired / case.n * (1 + 1 / case.peers))
    return bool(abs(case.value - (_shared(case) or 0)) >= config.drift.sigmas * error)


def _coreaders_say(case: Case, config: Config) -> str:
    """That the rater is `apart` from them, or `leaning` that way; that they `agree`; `unsure`; or `nothing`."""
    if (case.coreads or 0) < _LEAST_COREADS or case.coread_own is None:
        return "nothing"
    gap, error, sigmas = case.coread_own, case.coread_error, config.drift.sigmas
    if _explains(gap, case) and abs(case.coread_gap) >= sigmas * error:
        return "apart"
    if not case.item:
        recent = min(2 * case.recent_coreads, case.coreads)
        if recent < _LEAST_COREADS:
            return "nothing"
        gap += case.recent_coread_gap / case.recent_coreads - case.coread_gap
        error *= math.sqrt(case.coreads / recent)
    if not _explains(gap, case):
        return "agree" if abs(case.value - gap) >= sigmas / 2 * error else "unsure"
    if abs(gap) >= sigmas * error:
        return "apart"
    return (
        "leaning" if case.coreads < (case.reads or 0) / 2 else "unsure"
    )  # where most reads are co-read, they alone decide


def _of_coread_bias(case: Case, config: Config) -> str:
    if case.paged:
        return "rater"
    if case.seats_differ or (case.team and _explains(case.group_pull / case.weight, case)):
        return "team"
    if case.coread_own is None:
        by_engine = (case.peers or 0) >= config.drift.peers and _explains(case.peer_gap, case)
        return "rater" if by_engine else "rater or co-reader"
    return "rater" if _explains(case.coread_own, case) else "co-reader"
