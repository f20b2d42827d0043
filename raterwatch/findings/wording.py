"""Alerts in plain words: what is wrong, the likely cause, and the next step."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import polars as pl

from streams.config import Config, Thresholds
from streams.events.schema import DEFAULT
from streams.rules.catalogue import PAGING, RULES

col = pl.col
Alert = Mapping[str, Any]  # a row of Analysis.alerts

PAIRING = "Scores pair only where administration, item and response are all spelt alike."

_STEPS_BY_CAUSE = {
    "rater": "Back-read a sample of the rater's responses, and recalibrate them if it bears this out.",
    "rater or engine": "Have a second rater read a sample of the same responses, to tell which.",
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
    link: str = ""


def subject() -> pl.Expr:
    """Who or what an alert is about, such as "rater r042, item 3"."""
    parts = [pl.lit(f"{name} ") + col(name).replace(DEFAULT, None) for name in ("administration", "item")]
    group = col("dimension") + " " + col("group")
    named = pl.concat_str("rater " + col("rater"), *parts, group, separator=", ", ignore_nulls=True)
    return named.replace("", "all responses")


def next_step() -> pl.Expr:
    steps = {rule.name: rule.step for rule in RULES.values() if rule.step}
    return col("rule").replace_strict(steps, default=col("cause").replace_strict(_STEPS_BY_CAUSE, default=""))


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
    return f"{finding(alert)} Likely cause: the {alert['cause']}."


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


def url(about: dict[str, str]) -> str:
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
        return "No engine has scored."
    rest = f" Where it has scored, these do not: {some(list(map(repr, others)))}." if others else ""
    return f"The engine that counts {f'is {counting!r}' if counting else 'has no name'}.{rest}"


def scale_advice(config: Config) -> str:
    """The paper's thresholds are in points, and on a wide scale they would flag nearly everyone."""
    scale = config.scale
    if scale and scale.high - scale.low > 10 and config.thresholds.bias == Thresholds().bias:
        return f"A bias of 0.30 points is tiny on the scale {scale}. Set thresholds.bias and thresholds.mean_diff."
    return ""


def few_pair(counts: Mapping[str, int]) -> bool:
    """One side may lag the other, but not each the other."""
    return min(counts["human_only"], counts["machine_only"]) > counts["paired"]
