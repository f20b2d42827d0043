"""Every rule, declared once. The verdict, the tables, `/metrics`, Prometheus's rules and the manual follow.

The rules on raters and the engine are judged read by read, in `streams.detect`. The others have a `test`
on the figures of a scope.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import polars as pl
from msgspec.structs import asdict

from streams.config import Config
from streams.figures.scopes import ADMINISTRATION, AGAINST_ENGINE, GROUP, ITEM

col = pl.col


@dataclass(frozen=True, eq=False)
class Test:
    where: pl.Expr  # the scopes that it judges
    value: pl.Expr
    fires: Callable[[Config], pl.Expr]
    sign: pl.Expr | None = None  # above zero is lenient
    n: str = "n"
    charted: bool = False  # it reads Shewhart points and their limits


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    alert: str  # its name in Prometheus, and the heading of its runbook
    summary: str  # of that alert; {subject} is filled in
    fires: str  # when, and
    needs: str  # on how much. The config's fields are filled in
    finding: str  # one alert in words, from its fields
    step: str = ""  # unless it is given, the next step depends on the likely cause
    severity: Literal["page", "warning"] = "warning"
    test: Test | None = None

    def conditions(self, config: Config) -> tuple[str, str]:
        """
        >>> RULES["rater_item_bias"].conditions(Config())
        ('The bias on one item is 0.3 or more, either way', 'over 20 reads')
        """
        chart = config.shewhart
        center = "the mean of the points" if chart.center == "mean" else f"{chart.baseline:g}"
        reach = f"{chart.limit:g}" if chart.limit else f"{chart.sigmas:g} standard errors"
        fields = {**asdict(config), "limits": f"further from {center} than {reach}"}
        return self.fires.format(**fields), self.needs.format(**fields)


def _round(value: pl.Expr) -> pl.Expr:
    """Shed floating-point noise, so that 3 - 2.7 is 0.30."""
    return value.round(9)


def _beyond(threshold: str, where: pl.Expr, value: pl.Expr) -> Test:
    def fires(config: Config) -> pl.Expr:
        return (col("n") >= config.threshold("responses")) & (_round(value.abs()) > config.threshold(threshold))

    return Test(where, value, fires, sign=value)


def _under(threshold: str, of_item: str, of_administration: str) -> Test:
    value = pl.when(ITEM).then(of_item).otherwise(of_administration)

    def fires(config: Config) -> pl.Expr:
        hundredths = (_round(value * 100) + 0.5).floor()
        return (col("n") >= config.threshold("responses")) & (hundredths < _round(config.threshold(threshold) * 100))

    return Test(_BESIDE_ENGINE, value, fires)


def _outside_limits(where: pl.Expr) -> Test:
    def fires(config: Config) -> pl.Expr:
        outside = (_round(col("point") - col("upper")) > 0) | (_round(col("point") - col("lower")) < 0)
        return outside & (col("candidates") > config.thresholds.candidates)

    return Test(where, col("point"), fires, sign=col("point") - col("center"), n="candidates", charted=True)


_BESIDE_ENGINE = AGAINST_ENGINE & (ADMINISTRATION | ITEM)
_OUTSIDE = "Humans are {size:.2f} points {side} the engine, outside the control limits, over {n:,} candidates"

_RULES = (
    Rule(
        "rater_drift",
        alert="RaterDrift",
        summary="Rater {rater} has drifted from their peers, or stands far from them",
        fires="A rater has left their peers",
        needs="{drift.peers} peers on an item, with {drift.peer_reads} reads",
        finding="{size:.2f} points {more} than peers, over {n:,} reads",
        step="Pause the rater's queue, recalibrate them, and send what `raterwatch rescore` lists to other raters.",
        severity="page",
    ),
    Rule(
        "engine_shift",
        alert="EngineShift",
        summary="Raters as a whole have moved against the engine on {items}",
        fires="Raters as a whole have moved against the engine",
        needs="over {drift.peers} raters on an item",
        finding="Raters as a whole have turned {size:.2f} points {more} against the engine, over {n:,} reads",
        step="Find what changed in the engine, the prompt or the guidance. Retrain no single rater.",
        severity="page",
    ),
    Rule(
        "rater_bias",
        alert="RaterBias",
        summary="Rater {rater} is apart from the engine on their latest reads",
        fires="The bias over the last {rolling_reads} reads is {thresholds.bias:g} or more, either way",
        needs="over {thresholds.reads} reads",
        finding="{size:.2f} points {side} the engine on the last {n:,} reads",
    ),
    Rule(
        "rater_item_bias",
        alert="RaterItemBias",
        summary="Rater {rater} is apart from the engine on item {item}",
        fires="The bias on one item is {thresholds.bias:g} or more, either way",
        needs="over {thresholds.reads} reads",
        finding="{size:.2f} points {side} the engine on {n:,} reads{of_item}",
    ),
    Rule(
        "rater_erratic",
        alert="RaterErratic",
        summary="Rater {rater} scatters far more than their peers",
        fires="Scatter, as a ratio to peers', is {habits.noise_ratio:g} or more",
        needs="{habits.reads} reads, and as many by others",
        finding="Scatters {value:.1f} times as much as peers do, over {n:,} reads",
    ),
    Rule(
        "rater_central",
        alert="RaterCentral",
        summary="Rater {rater} clings to the middle of the scale",
        fires="Spread, as a ratio to peers', is {habits.spread_ratio:g} or less",
        needs="{habits.reads} reads, and as many by others",
        finding="Spreads scores only {value:.0%} as widely as peers do, over {n:,} reads",
        step="Recalibrate the rater on benchmarks from both ends of the scale.",
    ),
    Rule(
        "rater_fast",
        alert="RaterFast",
        summary="Rater {rater} reads far faster than their peers",
        fires="Reading time, as a ratio to peers', is {habits.pace_ratio:g} or less",
        needs="{habits.reads} timed reads, and as many by others",
        finding="Takes {value:.0%} of the time that peers take, over {n:,} reads",
        step="Back-read the rater's quickest reads.",
    ),
    Rule(
        "rater_accuracy",
        alert="RaterAccuracy",
        summary="Rater {rater} often misses the true score of seeded responses",
        fires="The mean miss is {habits.seeded_error:g} of the item's range or more",
        needs="{habits.seeded_reads} seeded reads",
        finding="Misses the expert's score by {value:.2f} points on average, on {n:,} seeded responses",
        step="Go through the missed seeded responses with the rater.",
    ),
    Rule(
        "shewhart_administration",
        alert="ShewhartAdministration",
        summary="Administration {administration} is outside its Shewhart limits",
        fires="An administration's point is {limits}",
        needs="over {thresholds.candidates} candidates",
        finding=_OUTSIDE,
        test=_outside_limits(ADMINISTRATION),
    ),
    Rule(
        "shewhart_group",
        alert="ShewhartGroup",
        summary="Group {dimension} {group} is outside its Shewhart limits",
        fires="A group's point is {limits}",
        needs="over {thresholds.candidates} candidates",
        finding=_OUTSIDE,
        step="Read the group's standardized gap before calling this bias; then have experts read a sample.",
        test=_outside_limits(GROUP),
    ),
    Rule(
        "mean_diff",
        alert="MeanDifference",
        summary="Humans and the engine differ in mean on {scope}",
        fires="The mean difference is beyond ±{thresholds.mean_diff:g}, for an administration or one of its items",
        needs="{thresholds.responses} responses",
        finding="Humans are {size:.2f} points {side} the engine, on {n:,} responses",
        test=_beyond("mean_diff", _BESIDE_ENGINE, col("mean_diff")),
    ),
    Rule(
        "smd",
        alert="StandardizedMeanDifference",
        summary="Humans and the engine differ in standardized mean on {scope}",
        fires="The SMD is beyond ±{thresholds.smd:g}, for an administration or one of its items",
        needs="{thresholds.responses} responses",
        finding="The standardized mean difference is {value:+.2f}, on {n:,} responses",
        test=_beyond("smd", _BESIDE_ENGINE, col("smd")),
    ),
    Rule(
        "qwk",
        alert="LowKappa",
        summary="Humans and the engine agree too little on {scope}",
        fires="QWK, to two places, is under {thresholds.qwk:g}; for an administration, the mean of its items'",
        needs="{thresholds.responses} responses",
        finding="Kappa between humans and the engine is only {value:.2f}, on {n:,} responses",
        test=_under("qwk", of_item="qwk", of_administration="mean_item_qwk"),
    ),
    Rule(
        "correlation",
        alert="LowCorrelation",
        summary="Humans and the engine correlate too little on {scope}",
        fires="r, to two places, is under {thresholds.correlation:g}; for an administration, that of candidates' means",
        needs="{thresholds.responses} responses",
        finding="Humans and the engine correlate only {value:.2f}, on {n:,} responses",
        test=_under("correlation", of_item="r", of_administration="candidate_r"),
    ),
    Rule(
        "h1_h2_smd",
        alert="FirstAndSecondRatersDiffer",
        summary="First and second raters differ on {scope}",
        fires="The SMD of H1 against H2 is beyond ±{thresholds.h1_h2_smd:g}, for an item of an administration",
        needs="{thresholds.responses} double-scored responses",
        finding="First raters are {size:.2f} SDs {side} second raters, on {n:,} responses",
        step="Check who gave the second reads, and how they were sampled.",
        test=_beyond("h1_h2_smd", ~AGAINST_ENGINE & ITEM, col("smd")),
    ),
)

RULES = {rule.name: rule for rule in _RULES}
PAGING = [rule.name for rule in _RULES if rule.severity == "page"]
ON_SCOPES = [rule.name for rule in _RULES if rule.test]
