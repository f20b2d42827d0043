"""What needs attention, worst first. Alerts with one subject, or one cause, make one finding."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import polars as pl

from raterwatch import wording
from raterwatch.wording import Alert, count, some
from streams.monitor.events import DEFAULT

if TYPE_CHECKING:
    from raterwatch.results import Results

col = pl.col
EACH_KIND = 8  # findings; the rest are named in one more


@dataclass(frozen=True)
class Finding:
    level: str  # act, look or fine
    headline: str
    detail: str = ""
    step: str = ""
    about: dict[str, str] = field(default_factory=dict)  # such as {"rater": "r042"}


def findings(results: "Results") -> list[Finding]:
    firing = results.firing.with_columns(step=wording.next_step(), pages=col("rule").is_in(wording.PAGES))
    firing = firing.sort(
        "pages", col("direction").is_not_null(), col("value").abs(), descending=True, maintain_order=True
    )
    raters, rest = firing.drop_nulls("rater"), firing.filter(col("rater").is_null())
    found = [
        *map(_shift, rest.filter("pages").iter_rows(named=True)),
        *_raters(raters),
        *_groups(rest.filter(rule="shewhart_group"), results),
        *_items(rest.filter(col("rule").is_in(["mean_diff", "smd"]) & (col("item") != DEFAULT)), results),
        *_administrations(rest),
        *_agreement(rest.filter(col("rule").is_in(["qwk", "correlation"])), results),
        *_second_raters(rest.filter(rule="h1_h2_smd")),
        *_coverage(results),
    ]
    enough = results.overall.n >= results.programme.thresholds.responses
    if not found and enough:
        return [
            Finding("fine", "Nothing needs attention", "No rater, item, group or administration is past a threshold.")
        ]
    if not enough:
        detail = f"Only {count(results.overall.n, 'response')} have both an H1 and an engine score."
        found.append(Finding("look", "There is too little to judge items and administrations", detail))
    return sorted(found, key=lambda finding: finding.level != "act")


def _shift(alert: Alert) -> Finding:
    where = "every item" if alert["item"] in (None, DEFAULT) else f"item {alert['item']}"
    about = {"item": alert["item"]} if alert["item"] else {}
    return Finding(
        "act", f"The engine and the raters have moved apart on {where}", _told([alert]), alert["step"], about
    )


def _raters(alerts: pl.DataFrame) -> Iterator[Finding]:
    own = alerts.filter(cause="rater")
    names = own["rater"].unique(maintain_order=True).to_list()
    paged = own.filter("pages")["rater"].n_unique()
    shown = max(EACH_KIND, min(paged, 5 * EACH_KIND))
    for name in names[:shown]:
        first, *others = own.filter(rater=name).to_dicts()
        items = [other["item"] for other in others if other["rule"] == "rater_item_bias" and other["item"] != DEFAULT]
        told = _told([first, *(other for other in others if other["rule"] != "rater_item_bias")])
        also = f" Also apart from the engine on {count(len(items), 'item')}: {some(items)}." if items else ""
        where = f" on item {first['item']}" if first["item"] not in (None, DEFAULT) else ""
        how = f"is {first['direction']}{where}" if first["direction"] else "reads unlike their peers"
        yield Finding(
            "act" if first["pages"] else "look", f"Rater {name} {how}", told + also, first["step"], {"rater": name}
        )
    if rest := names[shown:]:
        level = "act" if paged > shown else "look"
        yield Finding(level, f"{count(len(rest), 'more rater')} with a warning", some(rest, 12) + ".")
    if blameless := alerts.filter(~col("rater").is_in(names))["rater"].unique(maintain_order=True).to_list():
        yield Finding(
            "look",
            f"{count(len(blameless), 'rater')} flagged for a gap that their peers share",
            f"{some(blameless)}. Other raters are apart from the engine on the same items. Likely cause: the"
            " engine or the item.",
            "Look at the items before retraining these raters.",
        )


def _groups(alerts: pl.DataFrame, results: "Results") -> Iterator[Finding]:
    gaps = alerts.join(
        results.groups.select("dimension", "group", "standardized_gap"),
        on=["dimension", "group"],
        maintain_order="left",
    )
    limit = results.programme.thresholds.smd
    real = gaps.filter(col("standardized_gap").abs().fill_null(limit) >= limit)
    for alert in real.head(EACH_KIND).iter_rows(named=True):
        side = "lower" if alert["value"] > 0 else "higher"
        gap = "" if alert["standardized_gap"] is None else f" The standardized gap is {alert['standardized_gap']:+.2f}."
        headline = f"The engine scores {alert['dimension']} {alert['group']} {side} than humans do"
        about = {"dimension": alert["dimension"], "group": alert["group"]}
        yield Finding(
            "look", headline, wording.finding(alert) + gap, "Have experts read a sample from this group.", about
        )
    if real.height > EACH_KIND:
        yield Finding(
            "look",
            f"{count(real.height - EACH_KIND, 'more group')} outside the limits",
            some(real["group"][EACH_KIND:].to_list()) + ".",
        )
    if slight := gaps.filter(col("standardized_gap").abs() < limit)["group"].to_list():
        detail = (
            f"{some(slight)}. Each standardized gap is under {limit:g}. An engine with a narrow spread opens a raw gap"
            " for any able or weak group, which is not bias against it."
        )
        yield Finding(
            "look", f"{count(len(slight), 'group')} outside the limits, with little gap once standardized", detail
        )


def _items(alerts: pl.DataFrame, results: "Results") -> Iterator[Finding]:
    names = alerts["item"].unique(maintain_order=True).to_list()
    for name in names[:EACH_KIND]:
        own = alerts.filter(item=name)
        worst, sittings = own.row(0, named=True), results.items.filter(item=name).height
        where = (
            f"Flagged in {own['administration'].n_unique()} of {sittings} administrations; the widest is"
            f" {worst['administration']}. "
        )
        headline = f"Humans and the engine differ on item {name}"
        yield Finding("look", headline, where * (sittings > 1) + _told([worst]), worst["step"], {"item": name})
    if rest := names[EACH_KIND:]:
        yield Finding("look", f"Humans and the engine differ on {count(len(rest), 'more item')}", some(rest, 12) + ".")


def _administrations(alerts: pl.DataFrame) -> Iterator[Finding]:
    rules = ["shewhart_administration", "mean_diff", "smd"]
    own = alerts.filter(col("rule").is_in(rules) & (col("item").fill_null(DEFAULT) == DEFAULT))
    if names := own["administration"].unique(maintain_order=True).to_list():
        worst = own.row(0, named=True)
        where, which = (
            ("overall", "")
            if names == [DEFAULT]
            else (f"in {count(len(names), 'administration')}", f"{some(names)}. In the first: ")
        )
        yield Finding(
            "look",
            f"Humans and the engine differ {where}",
            which + _told([worst]),
            worst["step"],
            {"administration": names[0]},
        )


def _agreement(alerts: pl.DataFrame, results: "Results") -> Iterator[Finding]:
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
    detail = f"The weakest is {worst['subject']}. {_told([worst])}{compared}"
    yield Finding("look", f"Humans and the engine agree too little{where}", detail, worst["step"])


def _second_raters(alerts: pl.DataFrame) -> Iterator[Finding]:
    if alerts.height:
        worst = alerts.with_columns(subject=wording.subject()).row(0, named=True)
        detail = f"The widest is {worst['subject']}. {wording.finding(worst)}"
        yield Finding(
            "look", f"First and second raters differ on {count(alerts.height, 'item')}", detail, worst["step"]
        )


def _coverage(results: "Results") -> Iterator[Finding]:
    counts = results.counts
    if counts["rejected"]:
        headline = f"{count(counts['rejected'], 'event')} could not be used"
        yield Finding(
            "look", headline, "They are in none of these figures.", "Read their causes, mend them, and send them again."
        )
    if counts["human_only"] > counts["responses"] / 10:
        headline = (
            f"{counts['human_only'] / counts['responses']:.0%} of responses have a human score and no engine score"
        )
        yield Finding("look", headline, "They are in no figure that needs the engine.")


def _told(alerts: list[Alert]) -> str:
    return " ".join(map(wording.finding, alerts)) + f" Likely cause: the {alerts[0]['cause']}."
