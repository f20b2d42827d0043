"""The report: the verdict first, then the evidence, then the method."""

from html import escape

import polars as pl

from raterwatch.figures import widest
from raterwatch.findings import verdict, wording
from raterwatch.findings.analysis import Analysis
from raterwatch.web import charts, page
from raterwatch.web.page import Html, section, table, text
from raterwatch.web.views import AGREEMENT, Views
from streams.rules.catalogue import RULES

col = pl.col

_RESPONSE = {"response": "Response", "item": "Item", "administration": "Administration", "h1": "H1", "h1_rater": "by"}
_RESPONSE |= {"h2": "H2", "h2_rater": "by", "machine": "Engine"}
_OUTLIERS = {
    "disagreements": "Disagreements",
    "h1": "H1 is the outlier",
    "engine": "The engine is",
    "neither": "H2 is halfway",
}
_CLOSED = (
    "Closed administrations ({}) are in every figure. They are not in the lists of responses, the box plots, the"
    " confusion and code tables, or the raters' charts and intervals."
)
_DENOMINATORS = {
    "pooled": "the root of the mean of the two variances",
    "human": "the human SD",
    "paper": "the root of the sum of the two variances",
}


def render(results: Analysis) -> str:
    views = Views(results)
    return page.standalone(
        "Scoring report",
        [
            section("What needs attention", views.findings(), views.headline(), views.judged()),
            section("Raters", *_raters(results, views)),
            section(
                "Items",
                *views.all_items(),
                charts.confusion(results),
                table(
                    "Confusion counts",
                    results.confusion,
                    {"against": "H1 against", "item": "Item", "h1": "H1", "other": "The other", "n": "Responses"},
                ),
            ),
            section("Groups", *views.groups()),
            section("Administrations", *views.administrations(), charts.boxes(results)),
            section("Responses to review", *_responses(results)),
            section("Alerts", views.alerts("Every alert", results.alerts), views.withdrawn()),
            section("Data", *_data(results, views)),
            section("Method", *_method(results)),
        ],
    )


def for_notebook(results: Analysis) -> str:
    """Without scripts or styles, which notebooks treat in too many ways."""
    found = "".join(
        f"<li><b>{escape(one.headline)}.</b> {escape(one.detail)}</li>" for one in verdict.findings(results)
    )
    overview = results.administrations.select("administration", "n", "mean_diff", *AGREEMENT).with_columns(
        pl.selectors.float().round(2)
    )
    return f"<p>{escape(repr(results)[1:-1])}</p><ol>{found}</ol>{overview._repr_html_()}"


def _raters(results: Analysis, views: Views) -> list[Html]:
    raters = results.raters.join(results.review.rater_margins, on="rater", how="left", maintain_order="left")
    raters = raters.with_columns(low=col("bias") - col("bias_margin"), high=col("bias") + col("bias_margin"))
    by_item = widest(results.rater_items.filter(col("n") > results.config.threshold("reads")), "bias")
    return [
        charts.funnel(results),
        charts.raters_over_time(results, widest(raters, "rolling_bias")["rater"].to_list()),
        views.raters(raters, {"low": "Bias, 95% from", "high": "to"}),
        *views.coreaders(),
        views.seeded_misses(results.seeded_misses),
        views.flagged_raters(),
        table(
            "Raters on each item",
            by_item,
            {"rater": "Rater", "item": "Item", "n": "Reads", "bias": "Bias"},
            "Only those with enough reads to judge.",
        ),
    ]


def _responses(results: Analysis) -> list[Html]:
    gap = results.config.adjudication_gap_of("")
    how = "Where H1 and the engine are on different scale points, the one further from H2 is the outlier."
    return [
        table(
            "Awaiting adjudication",
            results.unadjudicated,
            _RESPONSE,
            f"H1 and H2 differ by more than {gap:g}, and no adjudicator has scored.",
        ),
        table("Outliers by item", results.outliers_by_item, {"item": "Item"} | _OUTLIERS, how),
        table("Outliers by first rater", widest(results.outliers_by_rater, "h1"), {"rater": "Rater"} | _OUTLIERS),
        table(
            "Outliers by response",
            results.disagreements,
            _RESPONSE | {"outlier": "Outlier", "contributory": "Contributory score"},
        ),
    ]


def _data(results: Analysis, views: Views) -> list[Html]:
    codes = results.codes.with_columns(col("rate") * 100)
    return [
        views.counts(),
        text(_CLOSED.format(wording.some(closed)) if (closed := results.snapshot.closed) else ""),
        table("Unusable rows", results.rejected, {"file": "File", "row": "Row", "problem": "Cause"}),
        views.coverage(),
        table("Condition codes", codes, {"code": "Code", "scorer": "Given by", "n": "Responses", "rate": "%"}),
    ]


def _method(results: Analysis) -> list[Html]:
    config = results.config
    margin = config.truncate_margin
    truncated = (
        "not truncated" if margin == "off" else "truncated to it" + f", with a margin of {margin:g}" * bool(margin)
    )
    rules = [(rule.name, *rule.conditions(config)) for rule in RULES.values()]
    return [
        text(
            f"The scale is {config.scale}{', inferred from the human scores' * results.scale_inferred}."
            " Engine scores are"
            f" {truncated}, and go to the nearest scale point only for kappa and agreement."
            if config.scale
            else ""
        ),
        text(
            "H1 and H2 are a response's first and second human reads. Every difference is human minus engine:"
            " above zero is"
            " lenient, and below is harsh. The standardized mean difference (SMD) divides by"
            f" {_DENOMINATORS[config.smd_denominator]}. PRMSE is the share of true-score variance that the"
            " engine explains."
        ),
        text(
            "Intervals of differences are clustered by candidate, since a candidate's responses are alike. A"
            " dash marks a"
            " figure that is undefined, for want of pairs or of spread. Condition codes are counted and never averaged,"
            " and seeded responses count only toward raters' accuracy."
        ),
        text(
            f"These items have a scale or thresholds of their own: {', '.join(config.items)}." if config.items else ""
        ),
        table(
            "Rules",
            pl.DataFrame(rules, ["rule", "fires", "needs"], orient="row"),
            {"rule": "Rule", "fires": "Fires when", "needs": "Needs"},
        ),
    ]
