"""What needs attention, worst first. Alerts with one subject, or one cause, make one finding."""

from collections.abc import Iterator

import polars as pl

from raterwatch.findings import wording
from raterwatch.findings.analysis import Analysis
from raterwatch.findings.wording import Alert, Finding, count, explained, some, url
from streams.events.schema import DEFAULT
from streams.rules.catalogue import PAGING

col = pl.col
PAGED = 12  # raters who get a finding each; the rest share one
_SHARED = col("cause").is_in(["item", "engine"])
_WARNINGS = {
    "lenient": "lenient against the engine",
    "harsh": "harsh against the engine",
    "rater_erratic": "erratic",
    "rater_central": "clinging to the middle of the scale",
    "rater_fast": "reading too fast",
    "rater_accuracy": "missing on seeded responses",
}


def findings(results: Analysis) -> list[Finding]:
    firing = results.firing.with_columns(step=wording.next_step(), pages=col("rule").is_in(PAGING))
    firing = wording.gravest_first(firing)
    raters, rest = firing.drop_nulls("rater"), firing.filter(col("rater").is_null())
    found = [
        *map(_shift, rest.filter("pages").iter_rows(named=True)),
        *_raters(raters, results),
        *_groups(rest.filter(rule="shewhart_group"), results),
        *_items(rest.filter(col("rule").is_in(["mean_diff", "smd"]) & (col("item") != DEFAULT))),
        *_administrations(rest),
        *_agreement(rest.filter(col("rule").is_in(["qwk", "correlation"])), results),
        *_second_raters(rest.filter(rule="h1_h2_smd")),
        *_coverage(results),
    ]
    if found and (advice := wording.scale_advice(results.config)):
        found.insert(0, Finding("act", "The thresholds do not suit this scale", advice))
    enough = results.overall.n >= results.config.thresholds.responses
    if not found and enough:
        found = [Finding("fine", "Nothing needs attention", "No figure is past its threshold.")]
    if results.overall.n and results.raters.is_empty():
        step = "Give `rater` with each score. For a file, name its column: --column h1_rater=NAME."
        found.append(Finding("look", "No rater was judged", "No human score says who gave it.", step))
    if not enough:
        detail = f"Only {count(results.overall.n, 'response')} have both an H1 and an engine score."
        found.append(Finding("look", "There is too little to judge items and administrations", detail))
    return sorted(found, key=lambda finding: finding.level != "act")


def _shift(alert: Alert) -> Finding:
    where = "every item" if alert["item"] in (None, DEFAULT) else f"item {alert['item']}"
    about = {"item": alert["item"]} if alert["item"] else {}
    return Finding(
        "act", f"The engine and the raters have moved apart on {where}", explained(alert), alert["step"], url(about)
    )


def _raters(alerts: pl.DataFrame, results: Analysis) -> Iterator[Finding]:
    """Each rater once, by their gravest alert."""
    gravest = alerts.sort(~col("pages"), _SHARED, col("item").is_not_null(), maintain_order=True)
    gravest = gravest.unique("rater", keep="first", maintain_order=True)
    paged, warned = gravest.filter("pages"), gravest.filter(~col("pages"))
    for alert in paged.head(PAGED).iter_rows(named=True):
        headline = f"Rater {alert['rater']} is {wording.more(alert)} than their peers"
        spells = results.alerts.filter(rule="rater_drift", rater=alert["rater"])["onset"]
        earlier = f" Their first spell began at {wording.moment(spells.sort()[0])}." if len(spells) > 1 else ""
        yield Finding("act", headline, explained(alert) + earlier, alert["step"], url({"rater": alert["rater"]}))
    if paged.height > PAGED:
        yield Finding(
            "act",
            f"{count(paged.height - PAGED, 'more rater')} apart from their peers",
            _listed(paged[PAGED:], "rater"),
        )
    label = pl.concat_str("rater", "on item " + col("item").replace(DEFAULT, None), separator=" ", ignore_nulls=True)
    own = warned.filter(~_SHARED).with_columns(label=label)
    kind = pl.when(col("rule").str.ends_with("bias")).then("direction").otherwise("rule")
    for (name,), rows in own.group_by(kind, maintain_order=True):
        first = rows.row(0, named=True)
        detail = (
            f"{_listed(rows, 'label')} For {first['rater']}: {explained(first)}"
            if rows.height > 1
            else f"{first['rater']}: {explained(first)}"
        )
        headline = f"{count(rows.height, 'rater')} {'is' if rows.height == 1 else 'are'} {_WARNINGS[str(name)]}"
        yield Finding("look", headline, detail, first["step"], url({"rater": first["rater"]}))
    if (blameless := warned.filter(_SHARED)).height:
        yield Finding(
            "look",
            f"{count(blameless.height, 'rater')} flagged for a gap that their peers share",
            f"{_listed(blameless, 'rater')} Likely cause: the {blameless['cause'][0]}.",
            "Look at the items before retraining these raters.",
        )


def _groups(alerts: pl.DataFrame, results: Analysis) -> Iterator[Finding]:
    gaps = results.groups.select("dimension", "group", "standardized_gap")
    limit = results.config.thresholds.smd
    alerts = alerts.join(gaps, on=["dimension", "group"], maintain_order="left")
    slight = col("standardized_gap").abs().fill_null(limit) < limit
    for (dimension, lower), rows in alerts.filter(~slight).group_by("dimension", col("value") > 0, maintain_order=True):
        headline = (
            f"The engine scores {count(rows.height, f'{dimension} group')} {'lower' if lower else 'higher'} than"
            " humans do"
        )
        detail = (
            f"Human minus engine: {_listed(rows, 'group')} The gap is outside the control limits, and stays once"
            " standardized."
        )
        about = {"dimension": str(dimension), "group": rows["group"][0]}
        yield Finding("look", headline, detail, "Have experts read a sample from each.", url(about))
    if (rows := alerts.filter(slight)).height:
        detail = (
            f"{_listed(rows, 'group')} The standardized gap is under {limit:g}. An engine with a narrow spread"
            " opens a raw"
            " gap for any able or weak group, which is not bias against it."
        )
        yield Finding(
            "look", f"{count(rows.height, 'group')} outside the limits, with little gap once standardized", detail
        )


def _items(alerts: pl.DataFrame) -> Iterator[Finding]:
    if names := alerts["item"].unique(maintain_order=True).to_list():
        worst = alerts.with_columns(subject=wording.subject()).row(0, named=True)
        detail = (
            f"{'Items' if names[1:] else 'Item'} {some(names, 12)}. The widest is {worst['subject']}."
            f" {explained(worst)}"
        )
        yield Finding(
            "look",
            f"Humans and the engine differ on {count(len(names), 'item')}",
            detail,
            worst["step"],
            url({"item": names[0]}),
        )


def _administrations(alerts: pl.DataFrame) -> Iterator[Finding]:
    rules = ["shewhart_administration", "mean_diff", "smd"]
    own = alerts.filter(col("rule").is_in(rules) & (col("item").fill_null(DEFAULT) == DEFAULT))
    if names := own["administration"].unique(maintain_order=True).to_list():
        worst = own.row(0, named=True)
        where, which = (
            ("overall", "")
            if names == [DEFAULT]
            else (f"in {count(len(names), 'administration')}", f"{some(names)}. The widest is the first. ")
        )
        yield Finding(
            "look",
            f"Humans and the engine differ {where}",
            which + explained(worst),
            worst["step"],
            url({"administration": names[0]}),
        )


def _agreement(alerts: pl.DataFrame, results: Analysis) -> Iterator[Finding]:
    if alerts.is_empty():
        return
    worst = alerts.with_columns(subject=wording.subject()).sort("value").row(0, named=True)
    items = alerts.drop_nulls("item").select("administration", "item").n_unique()
    humans = results.overall.h1_h2
    compared = f" Overall, two humans reach a kappa of {humans.qwk:.2f}." if humans and humans.qwk is not None else ""
    where = (
        f" on {items:,} of {results.items.filter(col('n') > 0).height:,} items"
        if results.items.height > 1 and items
        else ""
    )
    detail = f"The weakest is {worst['subject']}. {explained(worst)}{compared}"
    yield Finding("look", f"Humans and the engine agree too little{where}", detail, worst["step"])


def _second_raters(alerts: pl.DataFrame) -> Iterator[Finding]:
    if alerts.height:
        worst = alerts.with_columns(subject=wording.subject()).row(0, named=True)
        detail = f"The widest is {worst['subject']}. {wording.finding(worst)}"
        yield Finding(
            "look", f"First and second raters differ on {count(alerts.height, 'item')}", detail, worst["step"]
        )


def _coverage(results: Analysis) -> Iterator[Finding]:
    counts = results.counts
    if counts["rejected"]:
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
    if wording.few_pair(counts):
        yield Finding("act", "Both sides have scores, but few pair", wording.PAIRING)
    elif counts["human_only"] > counts["responses"] / 10:
        headline = (
            f"{counts['human_only'] / counts['responses']:.0%} of responses have a human score and no engine score"
        )
        yield Finding("look", headline, "They are in no figure that needs the engine.")


def _listed(alerts: pl.DataFrame, name: str) -> str:
    return some([f"{label} ({value:+.2f})" for label, value in alerts.select(name, "value").iter_rows()], 10) + "."
