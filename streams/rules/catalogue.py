"""Every rule, declared once. The verdict, the tables, `/metrics`, Prometheus's rules and the manual follow.

The rules on raters and the engine are judged read by read, in `streams.detect`. The others have a `test`
on the figures of a scope.
"""

from dataclasses import dataclass
from typing import Literal

import polars as pl
from msgspec.structs import asdict

from streams.config import Config
from streams.figures.scopes import ADMINISTRATION, AGAINST_ENGINE, GROUP, ITEM
from streams.rules.conditions import Test, beyond, on_another_scale, outside_limits, under

col = pl.col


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
    mutes: tuple[str, ...] = ()  # warnings that say nothing while it fires: on its item, and over all items

    def conditions(self, config: Config) -> tuple[str, str]:
        """
        >>> RULES["rater_item_bias"].conditions(Config())
        ('The bias on one item is 0.3 or more, either way', 'over 20 reads with an engine score')
        """
        chart = config.shewhart
        center = "the mean of the points" if chart.center == "mean" else f"{chart.baseline:g}"
        reach = f"{chart.limit:g}" if chart.limit else f"{chart.sigmas:g} standard errors"
        center = "its phase's centre" if chart.phases else center
        fields = {
            **asdict(config),
            "thresholds": config.thresholds_of(""),
            "limits": f"further from {center} than {reach}",
        }
        return self.fires.format(**fields), self.needs.format(**fields)


_BESIDE_ENGINE = AGAINST_ENGINE & (ADMINISTRATION | ITEM)
_OUTSIDE = "Humans are {size:.2f} points {side} the engine, outside the control limits, over {n:,} candidates"

_RULES = (
    Rule(
        "rater_drift",
        alert="RaterDrift",
        summary="Rater {rater} has drifted from their peers, or stands far from them",
        fires="A rater has left their peers",
        needs="{drift.peers} peers, and {drift.peer_reads} reads of an item beside an engine, an expert or a co-reader",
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
        mutes=("rater_bias", "rater_item_bias"),
    ),
    Rule(
        "engine_scale",
        alert="EngineScale",
        summary="The engine seems to use another scale on {scope}",
        fires="The engine is over a quarter of the range from the humans, and outside the scale or at its low end",
        needs="over {thresholds.reads} paired responses",
        finding="Humans are {size:.2f} points {side} the engine, on {n:,} responses",
        step="Put the engine's scores on the raters' scale, and send them again with a higher revision.",
        severity="page",
        test=Test(
            AGAINST_ENGINE & ITEM,
            col("mean_diff"),
            on_another_scale,
            sign=col("mean_diff"),
            enough=lambda config: col("n") > config.threshold("reads"),
        ),
        mutes=(
            *("rater_bias", "rater_item_bias", "shewhart_administration", "shewhart_group"),
            *("mean_diff", "smd", "qwk", "correlation"),
        ),
    ),
    Rule(
        "rater_bias",
        alert="RaterBias",
        summary="Rater {rater} is apart from the engine on their latest reads",
        fires="The bias over the last {rolling_reads} reads is {thresholds.bias:g} or more, either way",
        needs="over {thresholds.reads} reads with an engine score",
        finding="{size:.2f} points {side} the engine on the last {n:,} reads",
    ),
    Rule(
        "rater_item_bias",
        alert="RaterItemBias",
        summary="Rater {rater} is apart from the engine on item {item}",
        fires="The bias on one item is {thresholds.bias:g} or more, either way",
        needs="over {thresholds.reads} reads with an engine score",
        finding="{size:.2f} points {side} the engine on {n:,} reads{of_item}",
    ),
    Rule(
        "rater_coread_bias",
        alert="RaterCoreadBias",
        summary="Rater {rater} is apart from their co-readers on {items}",
        fires="The gap from co-readers, on one item or all, is {thresholds.bias:g} or more and beyond chance",
        needs="over {thresholds.reads} co-reads",
        finding="{size:.2f} points {side} co-readers on {n:,} reads{of_item}",
    ),
    Rule(
        "raters_differ",
        alert="RatersDiffer",
        summary="Rater {rater} differs from the colleague whom they read with, and either may be off",
        fires="A rater has drifted from one co-reader, and nothing shows which of them moved",
        needs="over {thresholds.reads} co-reads",
        finding="{size:.2f} points {more} than one co-reader, over {n:,} reads",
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
        fires="The mean miss is {habits.seeded_error:g} of the item's range or more, or clearly most reads are misses",
        needs="{habits.seeded_reads} seeded reads, or fewer that miss by as much in all",
        finding="Misses the expert's score by {value:.2f} points on average, on {n:,} seeded responses",
        step="Go through the missed seeded responses with the rater.",
    ),
    Rule(
        "rater_halo",
        alert="RaterHalo",
        summary="Rater {rater} gives every trait of a response the same score",
        fires="The share of flat profiles is {habits.halo:g} or more above peers', and beyond chance",
        needs="{habits.profiles} candidates read on three traits in a row, and as many by others",
        finding="Gives every trait the same score for {value:.0%} of {n:,} candidates, far more often than peers",
        step="Go through benchmarks with uneven profiles, and have the rater score one trait at a time.",
    ),
    Rule(
        "shewhart_administration",
        alert="ShewhartAdministration",
        summary="Administration {administration} is outside its Shewhart limits",
        fires="An administration's point is {limits}",
        needs="over {thresholds.candidates} candidates with paired scores",
        finding=_OUTSIDE,
        test=outside_limits(ADMINISTRATION),
    ),
    Rule(
        "shewhart_group",
        alert="ShewhartGroup",
        summary="Group {dimension} {group} is outside its Shewhart limits",
        fires="A group's point is {limits}",
        needs="over {thresholds.candidates} candidates with paired scores",
        finding=_OUTSIDE,
        step="Read the group's standardized gap before calling this bias; then have experts read a sample.",
        test=outside_limits(GROUP),
    ),
    Rule(
        "mean_diff",
        alert="MeanDifference",
        summary="Humans and the engine differ in mean on {scope}",
        fires="The mean difference is beyond ±{thresholds.mean_diff:g}, for an administration or one of its items",
        needs="{thresholds.responses} paired responses",
        finding="Humans are {size:.2f} points {side} the engine, on {n:,} responses",
        test=beyond("mean_diff", _BESIDE_ENGINE, col("judged_diff")),
    ),
    Rule(
        "smd",
        alert="StandardizedMeanDifference",
        summary="Humans and the engine differ in standardized mean on {scope}",
        fires="The SMD is beyond ±{thresholds.smd:g}, for an administration or one of its items",
        needs="{thresholds.responses} paired responses",
        finding="The standardized mean difference is {value:+.2f}, on {n:,} responses",
        test=beyond("smd", _BESIDE_ENGINE, col("smd")),
    ),
    Rule(
        "qwk",
        alert="LowKappa",
        summary="Humans and the engine agree too little on {scope}",
        fires="QWK, to two places, is under {thresholds.qwk:g}; for an administration, the mean of its judged items'",
        needs="{thresholds.responses} paired responses",
        finding="Kappa between humans and the engine is only {value:.2f}, on {n:,} responses",
        test=under("qwk", _BESIDE_ENGINE, col("judged_qwk")),
    ),
    Rule(
        "correlation",
        alert="LowCorrelation",
        summary="Humans and the engine correlate too little on {scope}",
        fires="r, to two places, is under {thresholds.correlation:g}; for an administration, that of candidates' means",
        needs="{thresholds.responses} paired responses",
        finding="Humans and the engine correlate only {value:.2f}, on {n:,} responses",
        test=under("correlation", _BESIDE_ENGINE, pl.when(ITEM).then("r").otherwise("candidate_r")),
    ),
    Rule(
        "h1_h2_smd",
        alert="FirstAndSecondRatersDiffer",
        summary="First and second raters differ on {scope}",
        fires="The SMD of H1 against H2 is beyond ±{thresholds.h1_h2_smd:g}, for an item of an administration",
        needs="{thresholds.responses} double-scored responses",
        finding="First raters are {size:.2f} SDs {side} second raters, on {n:,} responses",
        step="Check who gave the second reads, and send any that were picked for their first score as `adjudicator`.",
        test=beyond("h1_h2_smd", ~AGAINST_ENGINE & ITEM, col("smd")),
    ),
    Rule(
        "h1_h2_qwk",
        alert="LowHumanAgreement",
        summary="Two humans agree too little on {scope}",
        fires="The QWK of H1 and H2, to two places, is under {thresholds.qwk:g}, for an item of an administration",
        needs="{thresholds.responses} double-scored responses",
        finding="Kappa between first and second raters is only {value:.2f}, on {n:,} responses",
        step="Review the item's scoring guide and benchmarks with its raters.",
        test=under("qwk", ~AGAINST_ENGINE & ITEM, col("qwk")),
    ),
)

RULES = {rule.name: rule for rule in _RULES}
PAGING = [rule.name for rule in _RULES if rule.severity == "page"]
ON_SCOPES = [rule.name for rule in _RULES if rule.test]
