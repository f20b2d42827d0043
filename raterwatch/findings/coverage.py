"""What each rule has judged, and why it could not judge the rest."""

import polars as pl

from streams.config import Config
from streams.detect.episodes import RATER_ERRATIC
from streams.detect.episodes import RULES as DETECTED
from streams.detect.evidence import JUDGED, REASONS
from streams.monitor.snapshot import Snapshot
from streams.rules.catalogue import RULES, Rule

ENOUGH = 0.9  # the share of reads that the drift test must have judged for an all-clear
_SCHEMA = pl.Schema([("rule", str), ("of", str), ("judged", int), ("unjudged", int), ("reasons", pl.List(pl.String))])

col = pl.col


def of_rules(taken: Snapshot, config: Config) -> pl.DataFrame:
    rows = []
    for rule in RULES.values():
        unit, judged, unjudged = _count(rule, taken, config)
        unjudged = {reason: n for reason, n in sorted(unjudged.items(), key=lambda each: -each[1]) if n}
        reasons = [f"{n:,}: {reason}" for reason, n in unjudged.items()]
        rows.append((rule.name, unit, judged, sum(unjudged.values()), reasons))
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _count(rule: Rule, taken: Snapshot, config: Config) -> tuple[str, int, dict[str, int]]:
    """What the rule judges, how many it has judged, and the others by their reason."""
    reads, needs = taken.programme["drift_reads"].tolist(), f"it needs {rule.conditions(config)[1]}"
    if rule.name == "rater_drift":
        return "reads", reads[JUDGED], dict(zip(REASONS[1:], reads[1:], strict=True))
    if rule.name == "engine_shift":
        unable, judged = taken.programme["engine_reads"].tolist()
        unpaired = {"there is no engine score, or the rater has no name": sum(reads) - unable - judged}
        return "reads", judged, {needs: unable} | unpaired
    unit, rows, judged_where = _subjects(rule, taken, config)
    judged = rows.filter(judged_where).height
    return unit, judged, {needs: rows.height - judged}


def _subjects(rule: Rule, taken: Snapshot, config: Config) -> tuple[str, pl.DataFrame, pl.Expr]:
    if test := rule.test:
        rows = (taken.points if test.charted else taken.scopes).filter(test.where)
        return "subjects", rows, test.enough(config) & test.value.is_not_null()
    match rule.name:
        case "rater_item_bias":
            return "raters' items", taken.rater_items.filter(col("reads") > 0), col("n") > config.threshold("reads")
        case "rater_bias":
            return "raters", taken.raters, col("rolling_n") > config.thresholds.reads
        case "rater_coread_bias" | "raters_differ":
            return "raters", taken.raters, col("coreads") > config.thresholds.reads
    habits = taken.raters.select("rater").join(taken.rater_grounds, on="rater")
    return "raters", habits, col("habits_judged").arr.get(DETECTED.index(rule.name) - RATER_ERRATIC)
