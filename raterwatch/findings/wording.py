"""Alerts in plain words: what is wrong, the likely cause, and the next step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import polars as pl

from streams.events.schema import DEFAULT
from streams.rules.catalogue import PAGING, RULES

col = pl.col
Alert = Mapping[str, Any]  # a row of Analysis.alerts

PAIRING = "Scores pair only where administration, item and response are all spelt alike."

# A cause in a sentence. What it is `about` follows.
_CAUSES = {
    "group": "the engine, on",
    "team": "the team,",
    "co-reader": "a co-reader,",
    "rater or co-reader": "the rater or their co-reader,",
    "rater or engine": "the rater or the engine",
    "too early to tell": "too early to tell",
}
_STEPS_BY_CAUSE = {
    "rater": "Back-read a sample of the rater's responses, and recalibrate them if it bears this out.",
    "rater or engine": "Have a second rater read a sample of the same responses, to tell which.",
    "rater or co-reader": "Have each of the two read beside a third rater, to tell which is off.",
    "co-reader": "Deal with the co-readers who are flagged first: this gap is theirs.",
    "too early to tell": "Keep the rater at work, and have some of their reads second-read.",
    "group": "Have experts read a sample of the group. The rater agrees with others who read it.",
    "team": "Have raters from outside the team read a sample, and recalibrate the team if they disagree with it.",
    "flagged raters": "Deal with the flagged raters first: most of this gap is theirs.",
    "item": "Review the item's prompt, its scoring guide and the engine's model for it.",
    "engine": (
        "Have experts read the responses with the widest gaps, and recalibrate the engine if they side with the raters."
    ),
}


@dataclass(frozen=True)
class Finding:
    level: str  # act, look or fine
    headline: str
    detail: str = ""
    step: str = ""
    subject: Mapping[str, str] = field(default_factory=dict)


def subject() -> pl.Expr:
    """Who or what an alert is about, such as "rater r042, item 3"."""
    parts = [pl.lit(f"{name} ") + col(name).replace(DEFAULT, None) for name in ("administration", "item")]
    group = col("dimension") + " " + col("group")
    named = pl.concat_str("rater " + col("rater"), *parts, group, separator=", ", ignore_nulls=True)
    return named.replace("", "all responses")


def next_step() -> pl.Expr:
    """A rule's own step, unless it would have a rater answer for what is not theirs."""
    steps = {rule.name: rule.step for rule in RULES.values() if rule.step}
    excused = (col("rater").is_not_null() & (col("cause") != "rater")) | (
        (col("cause") == "team") & col("group").is_not_null()
    )
    own = pl.when(~excused).then(col("rule").replace_strict(steps, default=None))
    return own.fill_null(col("cause").replace_strict(_STEPS_BY_CAUSE, default=""))


def gravest_first(alerts: pl.DataFrame) -> pl.DataFrame:
    """Pages, then the widest gaps, then the lowest agreement."""
    signed = col("direction").is_not_null()
    size = pl.when(signed).then(col("value").abs()).otherwise(-col("value"))
    return alerts.sort(col("rule").is_in(PAGING), signed, size, descending=True, maintain_order=True)


def finding(alert: Alert) -> str:
    side = "above" if alert["value"] > 0 else "below"
    of_item = "" if alert["item"] in (None, DEFAULT) else f" of item {alert['item']}"
    words = RULES[alert["rule"]].finding.format(
        **alert, size=abs(alert["value"]), side=side, more=more(alert), of_item=of_item
    )
    return f"{words}, since {moment(alert.get('onset') or alert['raised'])}."


def more(alert: Alert) -> str:
    return "harsher" if alert["direction"] == "harsh" else "more lenient"


def explained(alert: Alert) -> str:
    return f"{finding(alert)} Likely cause: {cause(alert)}."


def cause(alert: Alert) -> str:
    """
    >>> cause({"cause": "group", "about": "language Korean"}), cause({"cause": "item", "about": None})
    ('the engine, on language Korean', 'the item')
    """
    words = _CAUSES.get(alert["cause"], f"the {alert['cause']}")
    return f"{words} {alert['about']}" if alert["about"] else words.removesuffix(",")


def listed(alerts: pl.DataFrame, name: str) -> str:
    return some([f"{label} ({value:+.2f})" for label, value in alerts.select(name, "value").iter_rows()], 10) + "."


def figure(value: float) -> str:
    return f"{round(value, 2) + 0.0:.2f}"  # never -0.00


def moment(when: datetime | int) -> str:
    return f"{when:%Y-%m-%d %H:%M} UTC" if isinstance(when, datetime) else f"row {when:,}"


def count(number: int, noun: str) -> str:
    """
    >>> count(1, "rater"), count(1200, "item")
    ('1 rater', '1,200 items')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: list[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def url(about: Mapping[str, str]) -> str:
    """The console page of the most particular subject named."""
    for keys in ("rater",), ("item",), ("dimension", "group"), ("administration",):
        if about.get(keys[-1]):
            return f"{keys[-1]}?{urlencode({key: about[key] for key in keys})}"
    return ""


def engines(counting: str | None, others: list[str]) -> str:
    """
    >>> engines("e1", ["e2"])
    "The engine that counts is 'e1'. Where it has scored, these do not: 'e2'."
    """
    if counting is None:
        return "No engine has scored, so raters are judged beside each other and the experts."
    rest = f" Where it has scored, these do not: {some(list(map(repr, others)))}." if others else ""
    return f"The engine that counts {f'is {counting!r}' if counting else 'has no name'}.{rest}"


def drift_tested(coverage: pl.DataFrame) -> str:
    judged, unjudged = coverage.filter(rule="rater_drift").select("judged", "unjudged").row(0)
    return f"The drift test judged {judged:,} of {count(judged + unjudged, 'read')}."


def few_pair(counts: Mapping[str, int]) -> bool:
    """One side may lag the other, but not each the other."""
    return min(counts["human_only"], counts["machine_only"]) > counts["paired"]
