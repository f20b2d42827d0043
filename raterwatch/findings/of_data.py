"""Findings on the scores themselves: what is missing, what waits, and what could not be tested."""

from collections.abc import Iterator

import polars as pl

from raterwatch.findings import wording
from raterwatch.findings.analysis import Analysis
from raterwatch.findings.coverage import ENOUGH
from raterwatch.findings.of_scopes import ANOTHER_SCALE
from raterwatch.findings.wording import Finding, count, some
from streams.events.text import HOUR
from streams.figures.scopes import ENGINE, OVERALL
from streams.scale import UNIT

col = pl.col
# As in Prometheus's EngineScoresMissing.
_UNANSWERED, _PATIENCE = 50, HOUR // 2
_MANY = 100  # reads


def findings(results: Analysis) -> Iterator[Finding]:
    for find in _feed, _humans_stopped, _unusable, _adjudication, _experts, _odd_scores, _untested:
        yield from find(results)


def all_clear(results: Analysis) -> Finding:
    idle = results.coverage.filter(judged=0)["rule"].to_list()
    detail = f"No alert fires, and no rescore or adjudication waits. {wording.drift_tested(results.coverage)}"
    return Finding(
        "fine", "Nothing needs attention", detail + f" These rules had nothing to judge: {some(idle, 20)}." * bool(idle)
    )


def _drift(results: Analysis) -> wording.Alert:
    return results.coverage.with_columns(all=col("judged") + col("unjudged")).row(
        by_predicate=col("rule") == "rater_drift", named=True
    )


def _feed(results: Analysis) -> Iterator[Finding]:
    counts, programme = results.counts, results.snapshot.programme
    if wording.few_pair(counts):
        yield Finding(
            "act", "Both sides have scores, but few pair", wording.PAIRING, "Compare the ids of the two sides."
        )
    elif (waiting := int(programme["unanswered"])) > _UNANSWERED:
        since = int(programme["unanswered_since"])
        yield Finding(
            "act" if results.timed and results.snapshot.now - since >= _PATIENCE else "look",
            "The engine's scores have stopped",
            f"None of the last {waiting:,} reads has one, since {wording.moment(results.moment(since))}.",
            "Check the engine's producer, and that both sides spell the ids alike.",
        )
    elif results.engine is not None and counts["human_only"] > counts["responses"] / 10:
        headline = (
            f"{counts['human_only'] / counts['responses']:.0%} of responses have a human score and no engine score"
        )
        yield Finding(
            "look",
            headline,
            "They are in no figure that needs the engine.",
            "Send their engine scores, if there are any.",
        )


def _unusable(results: Analysis) -> Iterator[Finding]:
    counts = results.counts
    problems = results.rejected.get_column("problem", default=pl.Series(dtype=pl.String))
    refused = problems.str.contains("the engine may have failed|engines report failure").sum()
    if "engine_scale" not in results.firing["rule"]:
        if (far := problems.str.contains("the engine may have failed").sum()) > counts["paired"]:
            detail = f"{far:,} of its scores are far outside the scale {results.config.scale}, and were refused."
            yield Finding("act", ANOTHER_SCALE, detail, "Put the engine's scores on the raters' scale.")
        else:
            refused = 0
    if counts["rejected"] > refused:
        headline = f"{count(counts['rejected'], 'event')} could not be used"
        yield Finding(
            "look",
            headline,
            "They are in none of these figures.",
            "Read their causes, correct them, and send them again.",
        )
    if counts["rescored"] > counts["responses"] / 2:
        yield Finding(
            "look",
            f"{counts['rescored'] / counts['responses']:.0%} of responses have a second `h1`, taken as a rescore",
            "A rescore replaces the first score, and is in none of its own rater's figures.",
            "If these are independent reads, send them with the role `human`.",
        )


def _adjudication(results: Analysis) -> Iterator[Finding]:
    if waiting := int(results.snapshot.scopes.filter(OVERALL, against=ENGINE)["unadjudicated"].sum()):
        yield Finding(
            "look",
            f"{count(waiting, 'response')} {'await' if waiting > 1 else 'awaits'} adjudication",
            "Their first and second raters are too far apart.",
            "Have an adjudicator score each. The table `unadjudicated` lists them.",
        )


def _with_grounds(results: Analysis) -> pl.DataFrame:
    return results.snapshot.raters.join(results.snapshot.rater_grounds, on="rater", maintain_order="left")


def _humans_stopped(results: Analysis) -> Iterator[Finding]:
    """As Prometheus's HumanScoresMissing."""
    taken, waiting = results.snapshot, results.counts["machine_only"]
    if results.timed and waiting > _UNANSWERED and (taken.head.newest or 0) - taken.now > 24 * HOUR:
        detail = f"The last was at {wording.moment(results.moment(taken.now))}, and {waiting:,} responses wait for one."
        step = "If raters are at work, check the rating platform's producer."
        yield Finding("look", "Engine scores go on, but human scores have stopped", detail, step)


def _experts(results: Analysis) -> Iterator[Finding]:
    """A gap that all raters share is no one rater's, so no rule on raters shows it."""
    config, n = results.config, col("seeded_n").sum()
    weight = config.weight("mean_diff")
    reads, gap = results.snapshot.rater_items.select(n=n, gap=(col("seeded_diff") * weight).sum() / n / UNIT).row(0)
    sums = results.snapshot.programme["habits"]
    if reads >= config.thresholds.responses and abs(gap) > config.points_of("mean_diff"):
        scale = config.scale_of("")
        spread = (sums["squared_error"] / sums["checked"]) ** 0.5 * (scale.high - scale.low) / 100
        if abs(gap) >= config.drift.sigmas * spread / reads**0.5:
            yield Finding(
                "look",
                f"Raters as a whole are {'above' if gap > 0 else 'below'} the experts",
                f"By {abs(gap):.2f} points on average, over {reads:,} reads of seeded responses.",
                "Check the experts' scores, and then recalibrate the whole pool.",
            )


def _odd_scores(results: Analysis) -> Iterator[Finding]:
    overall, raters = results.overall, results.snapshot.raters
    if any(each and each.n >= _MANY and each.human_sd == 0 for each in (overall, overall.h1_h2)):
        step = "Check that the right column is read as the score."
        yield Finding("look", "Every first score is the same", "So agreement cannot be measured.", step)
    share = col("coded") / col("reads")
    coders = raters.filter(col("reads") > results.config.thresholds.reads).filter(share > share.median() + 0.3)
    if coders.height:
        detail = some([f"{rater} ({value:.0%})" for rater, value in coders.select("rater", share).rows()]) + "."
        headline = f"Condition codes are far more common from {count(coders.height, 'rater')} than from others"
        yield Finding("look", headline, detail, "Back-read the coded responses.", {"rater": coders["rater"][0]})


def _untested(results: Analysis) -> Iterator[Finding]:
    drift = _drift(results)
    if not drift["all"]:
        yield Finding(
            "look", "No rater was judged", "There is no independent human score yet.", "Send the raters' scores."
        )
    elif results.snapshot.raters.is_empty():
        step = "Give `rater` with each score. For a file, name its column: --column h1_rater=NAME."
        yield Finding("look", "No rater was judged", "No human score says who gave it.", step)
    elif drift["judged"] < ENOUGH * drift["all"]:
        share = f"{100 * drift['judged'] // drift['all']}% of reads were" if drift["judged"] else "Raters were not"
        yield Finding(
            "look",
            f"{'Only ' * bool(drift['judged'])}{share} tested for drift",
            f"Reads that were not, and why. {'. '.join(drift['reasons'])}.",
            "A read is tested once three raters share its item, beside an engine, an expert or each other.",
        )
    elif idle := _with_grounds(results).filter(col("reads") - col("coded") >= _MANY, judged=0)["rater"].to_list():
        step = "Have others read the same items, or second-read a sample."
        yield Finding("look", f"{count(len(idle), 'busy rater')} could not be tested for drift", f"{some(idle)}.", step)
    if drift["all"] and (not results.timed or results.snapshot.programme["times"] < min(drift["all"] / _MANY, 10)):
        yield Finding(
            "look",
            "The reads have too few distinct times to be put in order" if results.timed else "Row order stood for time",
            "If the rows are not in the order of reading, only steady gaps were tested: a rater or an engine that"
            " changed along the way may have gone unseen.",
            "Give each read's time, with --column time=NAME.",
        )
    pairs = max(results.overall.n, results.overall.h1_h2.n if results.overall.h1_h2 else 0)
    if pairs < results.config.thresholds.responses:
        detail = f"Only {count(pairs, 'response')} had an H1 beside an engine score or an H2."
        yield Finding(
            "look", "There is too little to judge items and administrations", detail, "Look again when more are scored."
        )
