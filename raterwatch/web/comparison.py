"""The report on the weighting strategies."""

from collections.abc import Iterator
from typing import Protocol

import polars as pl

from raterwatch.findings.wording import Finding
from raterwatch.web import page
from raterwatch.web.page import BLUE, GREEN, GREY, ORANGE, RED, Html, Json
from scorers.comparison import Plan

col = pl.col
HEADINGS = {
    "strategy": "strategy",
    "median_r": "median r",
    "sd_r": "SD of r",
    "alpha": "alpha",
    "criterion_r": "criterion r",
    "disattenuated_r": "disattenuated r",
    "ratings": "rated records",
    "ratings_for_new_case": "for a new case",
}
SET_HEADINGS = {"set": "set", "strategy": "strategy", "n": "candidates"}
SET_HEADINGS |= {name: HEADINGS[name] for name in ("alpha", "criterion_r", "disattenuated_r")}
CLOSE = 0.02  # in median r
_COLORS = {
    "regression": BLUE,
    "small-sample": ORANGE,
    "mean-regression": RED,
    "stratified": GREY,
    "unit": "#8a63b8",
    "pooled": GREEN,
}
_R = {"title": {"text": "r with the mean expert rating"}, "hoverformat": ".3f"}
_MOST_POINTS, _MOST_CASES = 500, 100


class Compared(Protocol):
    """What the report shows of a `raterwatch.Comparison`."""

    strategies: pl.DataFrame
    cases: pl.DataFrame
    sets: pl.DataFrame
    scores: pl.DataFrame
    notes: list[str]
    plan: Plan

    @property
    def undefined(self) -> dict[str, str]: ...


def report(found: Compared) -> str:
    by_case = found.cases.pivot("strategy", index=["case", "n"], values="r")
    sizes = {"Cases": by_case.height, "Records": found.scores.height, "Rated records": found.scores["rating"].count()}
    method = "Each rated record is scored by weights that were fitted without it, leaving out ten at a time."
    return page.standalone(
        "Weighting strategies compared",
        [
            page.section(
                "Summary",
                page.findings(findings(found)),
                page.facts({name: f"{size:,}" for name, size in sizes.items()}),
                page.table("Strategies", found.strategies, HEADINGS, method),
            ),
            page.section(
                "Agreement with experts",
                _spread(found),
                _cost(found),
                _records(found),
                page.table("Correlation by case", by_case, {name: name for name in by_case.columns}),
            ),
            page.section("Reliability", *_reliability(found)),
        ],
    )


def findings(found: Compared) -> Iterator[Finding]:
    ranked = found.strategies.drop_nulls("median_r").sort("median_r", descending=True, maintain_order=True)
    if found.cases.filter(col("n") > 0)["case"].n_unique() == 1:  # then its weights are the regression's, at its cost
        ranked = ranked.filter(col("strategy") != "mean-regression")
    if ranked.height > 1:
        best = ranked.row(0, named=True)
        cost = f", on {n:,} rated records for a new case" if (n := best["ratings_for_new_case"]) else ""
        yield Finding("fine", "{strategy} agrees best with the experts: median r {median_r:.2f}".format(**best) + cost)
        close = ranked.filter(col("median_r") >= best["median_r"] - CLOSE)
        cheapest = close.sort("ratings_for_new_case", maintain_order=True).row(0, named=True)
        if cheapest["ratings_for_new_case"] < best["ratings_for_new_case"]:
            yield Finding(
                "fine",
                f"{cheapest['strategy']} is within {CLOSE} of it, on {cheapest['ratings_for_new_case']:,} rated"
                f" records for a new case instead of {best['ratings_for_new_case']:,}",
            )
    for note in found.notes:
        yield Finding("look", note[0].upper() + note[1:])
    for name, reason in found.undefined.items():
        lacking = found.strategies.filter(col(name).is_null())["strategy"]
        which = f" for {', '.join(lacking)}" if len(lacking) < found.strategies.height else ""
        yield Finding("look", f"No {HEADINGS[name]}{which}: {reason}")


def _spread(found: Compared) -> Html:
    traces: list[Json] = [
        {"type": "box", "name": name, "y": rows["r"], "text": rows["case"], "marker": {"color": _COLORS[name]}}
        | {"boxpoints": "all", "pointpos": 0, "jitter": 0.4, "hoveron": "points"}
        for (name,), rows in found.cases.drop_nulls("r").group_by("strategy", maintain_order=True)
    ]
    layout = {"yaxis": _R, "showlegend": False}
    return page.chart("Correlation in each case", traces, layout, "Each point is a case.") if traces else Html("")


def _cost(found: Compared) -> Html:
    traces: list[Json] = [
        {"name": name, "x": [cost], "y": [r], "mode": "markers", "marker": {"color": _COLORS[name], "size": 14}}
        for name, cost, r in found.strategies.select("strategy", "ratings_for_new_case", "median_r").drop_nulls().rows()
    ]
    layout = {"xaxis": {"title": {"text": "records that experts must rate for a new case"}}, "yaxis": _R}
    return page.chart("Agreement against cost", traces, layout, "The median case.") if traces else Html("")


def _records(found: Compared) -> Html:
    rated = found.scores.drop_nulls("fold")
    choices = {
        f"{case}, {name}": [{"x": rows[name].round(2), "y": rows["rating"].round(2), "text": rows["record"]}]
        for case in rated["case"].unique().sort().head(_MOST_CASES)
        for rows in [rated.filter(case=case).head(_MOST_POINTS)]
        for name in found.strategies["strategy"]
    }
    traces: list[Json] = [{"mode": "markers", "marker": {"color": BLUE, "opacity": 0.6}}]
    layout = {"xaxis": {"title": {"text": "score"}}, "yaxis": {"title": {"text": "mean expert rating"}}}
    note = f"Each point is a record; at most {_MOST_POINTS} of a case are drawn."
    return page.chooser("Scores against ratings", "Case and strategy", choices, traces, layout, note)


def _reliability(found: Compared) -> Iterator[Html]:
    if found.sets.is_empty():
        return
    traces: list[Json] = [
        {"type": "bar", "name": name, "x": "set " + rows["set"].cast(pl.String), "y": rows["alpha"]}
        | {"marker": {"color": _COLORS[name]}}
        for (name,), rows in found.sets.group_by("strategy", maintain_order=True)
    ]
    layout = {"yaxis": {"title": {"text": "coefficient alpha"}, "hoverformat": ".3f"}, "barmode": "group"}
    yield page.chart("Alpha of each set of cases", traces, layout)
    note = (
        "Correlations are of candidates' total scores. The disattenuated one takes the criterion's reliability"
        f" as {found.plan.criterion_reliability:g}."
    )
    noted = {"note": "note"} if found.sets["note"].count() else {}
    yield page.table("Sets", found.sets.sort("set", maintain_order=True), SET_HEADINGS | noted, note)
    members = found.sets.unique("set", maintain_order=True).with_columns(col("cases").list.join(", "))
    yield page.table("Cases of each set", members, {"set": "set", "cases": "cases"})
