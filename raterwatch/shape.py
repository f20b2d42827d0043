"""The JSON of `replay --json` and `status --json`."""

from typing import Any

import polars as pl

from raterwatch.figures import KINDS
from raterwatch.findings import verdict
from raterwatch.findings.analysis import Analysis
from streams.events.text import rfc3339
from streams.figures.catalogue import COMPARISON, DERIVED, FEW, FIGURES, OF_ENGINE
from streams.figures.scopes import COVERAGE, NAMES

Json = dict[str, Any]


def of(results: Analysis) -> Json:
    rolling = {} if results.rolling_scopes is None else _by_name(results.rolling_scopes)
    limits = _by_name(results.snapshot.points)

    def entry(row: Json, keys: tuple[str, ...]) -> Json:
        name = tuple(row.get(key, "") for key in NAMES)
        shown = {key: row[key] for key in keys} | _figures(row) | {key: row.get(key, 0) for key in COVERAGE}
        shown["rolling"] = _figures(rolling.get(name, {})) if results.timed else None
        if not results.timed:
            shown["undefined"]["rolling"] = "the events have no times"
        if name in limits:
            shown["shewhart"] = {key: limits[name][key] for key in ("point", "center", "lower", "upper", "candidates")}
            if None in shown["shewhart"].values():
                shown["undefined"]["shewhart"] = "there are too few candidates with paired scores"
        return shown

    scopes = {
        kind: [entry(row, keys) for row in results.scopes.filter(where).iter_rows(named=True)]
        for kind, (where, keys) in KINDS.items()
    }
    return {
        "scale": results.config.scale and str(results.config.scale),
        "scale_inferred": results.scale_inferred,
        "engine": results.engine,
        "other_engines": results.other_engines,
        "counts": results.counts,
        "closed": results.snapshot.closed,
        **scopes,
        "overall": scopes["overall"][0] if scopes["overall"] else entry({}, ()),
        "raters": [row | {"undefined": _reasons(row)} for row in results.raters.iter_rows(named=True)],
        "rater_items": results.rater_items.to_dicts(),
        "engines": results.engines.to_dicts() if results.other_engines else [],
        "findings": [
            {"level": each.level, "headline": each.headline, "detail": each.detail, "step": each.step, **each.subject}
            for each in verdict.findings(results)
        ],
        "coverage": results.coverage.to_dicts(),
        "alerts": _episodes(results.alerts),
        "withdrawn": _episodes(results.withdrawn),
    }


def _episodes(alerts: pl.DataFrame) -> list[Json]:
    return [
        {key: value for key, value in row.items() if value is not None or key in ("direction", "cleared")}
        for row in alerts.with_columns(rfc3339(pl.selectors.datetime().dt.epoch("us"))).iter_rows(named=True)
    ]


def _by_name(scopes: pl.DataFrame) -> dict[tuple[str, ...], Json]:
    shown = scopes.filter(pl.any_horizontal(where for where, _ in KINDS.values()))
    return {tuple(row[key] for key in NAMES): row for row in shown.iter_rows(named=True)}


def _figures(row: Json) -> Json:
    more = {figure.name: row.get(figure.name) for figure in (*OF_ENGINE, *DERIVED)}
    shown: Json = _comparison(row, "") | more
    shown["undefined"] |= _reasons(more)
    shown["h1_h2"] = _comparison(row, "h1_h2_") if row.get("h1_h2_n") else None
    if shown["h1_h2"] is None:
        shown["undefined"]["h1_h2"] = "no response has both an H1 and an H2"
    return shown


def _comparison(row: Json, prefix: str) -> Json:
    n, values = row.get(prefix + "n", 0), {figure.name: row.get(prefix + figure.name) for figure in COMPARISON}
    few = {0: "no response has both an H1 and an engine score", 1: FEW}.get(n)
    return {"n": n, **values, "undefined": {name: few or why for name, why in _reasons(values).items()}}


def _reasons(row: Json) -> dict[str, str]:
    return {name: FIGURES[name].undefined for name, value in row.items() if value is None}
