"""Findings on the engine, and on groups, items and administrations."""

from collections.abc import Iterator

import polars as pl

from raterwatch.findings import wording
from raterwatch.findings.analysis import Analysis
from raterwatch.findings.wording import Finding, count, explained, listed, some
from streams.events.schema import DEFAULT
from streams.figures.scopes import GROUP

col = pl.col
ANOTHER_SCALE = "The engine seems to use another scale"


def pages(alerts: pl.DataFrame, muted: int) -> Iterator[Finding]:
    """`muted` is the number of warnings that they account for."""
    note = f" This mutes {count(muted, 'warning')}." if muted else ""
    if (scaled := alerts.filter(rule="engine_scale")).height:
        worst = scaled.row(0, named=True)
        where = f"On {worst['subject']}, and {scaled.height - 1:,} more. " if scaled.height > 1 else ""
        yield Finding("act", ANOTHER_SCALE, where + wording.finding(worst) + note, worst["step"], _item(worst["item"]))
    for alert in alerts.filter(rule="engine_shift").iter_rows(named=True):
        where = "every item" if alert["item"] in (None, DEFAULT) else f"item {alert['item']}"
        headline = f"The engine and the raters have moved apart on {where}"
        yield Finding("act", headline, explained(alert) + note, alert["step"], _item(alert["item"]))


def warnings(alerts: pl.DataFrame, results: Analysis) -> Iterator[Finding]:
    if "engine_scale" not in alerts["rule"]:
        yield from _groups(alerts.filter(rule="shewhart_group"), results)
    yield from _items(alerts.filter(col("rule").is_in(["mean_diff", "smd"]) & (col("item") != DEFAULT)))
    yield from _administrations(alerts)
    yield from _agreement(alerts.filter(col("rule").is_in(["qwk", "correlation"])), results)
    yield from _humans(alerts.filter(rule="h1_h2_smd"), "First and second raters differ")
    yield from _humans(alerts.filter(rule="h1_h2_qwk").sort("value"), "Two humans agree too little")


def _item(name: str | None) -> dict[str, str]:
    return {"item": name} if name else {}


def _groups(alerts: pl.DataFrame, results: Analysis) -> Iterator[Finding]:
    """An engine with a narrow spread opens a raw gap for any able or weak group, and can also hide a real one."""
    config, keys, gap = results.config, ["dimension", "group"], col("standardized_gap")
    limit, judged = config.thresholds.smd, col("candidates") > config.thresholds.candidates
    error = (col("mean_diff_high") - col("mean_diff")) / 1.96 / (results.overall.human_sd or 1)
    groups = results.scopes.filter(GROUP).select(
        *keys, "standardized_gap", wide=judged & (gap.abs() >= error.mul(config.drift.sigmas).clip(limit))
    )
    rows = alerts.join(groups, on=keys, how="right", maintain_order="left_right").filter(
        col("rule").is_not_null() | col("wide")
    )
    kind = (
        pl.when(cause="team")
        .then(pl.lit("team"))
        .when(col("rule").is_null())
        .then(pl.lit("hidden"))
        .when(gap.abs() < limit)
        .then(pl.lit("slight"))
        .when(gap * col("value") < 0)
        .then(pl.lit("reverses"))
        .otherwise(pl.lit("stays"))
    )
    above = pl.when(kind != "slight").then(
        pl.when(kind == "team").then("value").otherwise(gap.fill_null(col("value"))) > 0
    )
    for (dimension, name, side), own in rows.group_by(
        "dimension", kind.alias("kind"), above.alias("above"), maintain_order=True
    ):
        yield _of_groups(own, str(dimension), str(name), bool(side), limit)


def _of_groups(rows: pl.DataFrame, dimension: str, kind: str, above: bool, limit: float) -> Finding:
    """`above` is whether the humans are above the engine, in the gap that matters."""
    groups, subject = count(rows.height, f"{dimension} group"), {"dimension": dimension, "group": rows["group"][0]}
    raw = f"Human minus engine: {listed(rows, 'group')}" if kind != "hidden" else ""
    if kind == "team":
        headline = (
            f"The raters of {dimension} {some(rows['group'].to_list())} are {'lenient' if above else 'harsh'} as a team"
        )
        detail = f"{raw} They read little else, and no other rater shows this gap. Likely cause: the team."
        return Finding("look", headline, detail, rows["step"][0], subject)
    if kind == "slight":
        detail = (
            f"{raw} The standardized gap is under {limit:g}. An engine with a narrow spread opens a raw gap for any"
            " able or weak group, which is not bias against it."
        )
        headline = f"{groups} outside the limits, with little gap once standardized"
        return Finding("look", headline, detail, "Consider rescaling the engine to the humans' spread.", subject)
    headline = f"The engine scores {groups} {'lower' if above else 'higher'} than humans do"
    standardized = listed(rows.with_columns(value="standardized_gap").drop_nulls("value"), "group")
    detail = {
        "stays": f"{raw} The gap is outside the control limits, and stays once standardized.",
        "reverses": f"{raw} That is outside the control limits, but it reverses once standardized: {standardized}",
        "hidden": f"The raw gap is inside the control limits, but the standardized gap is wide: {standardized}",
    }[kind]
    return Finding(
        "look",
        headline + ", once standardized" * (kind != "stays"),
        detail,
        "Have experts read a sample from each.",
        subject,
    )


def _items(alerts: pl.DataFrame) -> Iterator[Finding]:
    if names := alerts["item"].unique(maintain_order=True).to_list():
        worst = alerts.row(0, named=True)
        detail = (
            f"{'Items' if names[1:] else 'Item'} {some(names, 12)}. The widest is {worst['subject']}."
            f" {explained(worst)}"
        )
        yield Finding(
            "look",
            f"Humans and the engine differ on {count(len(names), 'item')}",
            detail,
            worst["step"],
            {"item": names[0]},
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
            {"administration": names[0]},
        )


def _agreement(alerts: pl.DataFrame, results: Analysis) -> Iterator[Finding]:
    if alerts.is_empty():
        return
    worst = alerts.sort("value").row(0, named=True)
    items, every = alerts["item"].drop_nulls().n_unique(), results.pooled_items.filter(col("n") > 0).height
    humans = results.overall.h1_h2
    compared = f" Overall, two humans reach a kappa of {humans.qwk:.2f}." if humans and humans.qwk is not None else ""
    where = f" on {items:,} of {every:,} items" if every > 1 and items else ""
    detail = f"The weakest is {worst['subject']}. {explained(worst)}{compared}"
    yield Finding("look", f"Humans and the engine agree too little{where}", detail, worst["step"], _item(worst["item"]))


def _humans(alerts: pl.DataFrame, words: str) -> Iterator[Finding]:
    if alerts.height:
        worst = alerts.row(0, named=True)
        headline = f"{words} on {count(alerts['item'].n_unique(), 'item')}"
        yield Finding(
            "look",
            headline,
            f"The worst is {worst['subject']}. {wording.finding(worst)}",
            worst["step"],
            _item(worst["item"]),
        )
