"""The JSON of `replay --json` and `status --json`."""

from typing import TYPE_CHECKING, Any

import polars as pl

from raterwatch.figures import COMPARISON, DERIVED, FEW, KINDS, NAMES
from streams.monitor.figures import COVERAGE
from streams.monitor.text import rfc3339

if TYPE_CHECKING:
    from raterwatch.results import Results

Json = dict[str, Any]

_RATER_REASONS = {
    "bias": "no read has an engine score",
    "peer": "no peer has read the same items",
    "seconds": "no read has a reading time",
    "seeded": "no seeded response was read",
}


def of(results: "Results") -> Json:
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
    alerts = results.alerts.with_columns(rfc3339(pl.selectors.datetime().dt.epoch("us")))
    return {
        "scale": results.programme.scale and str(results.programme.scale),
        "scale_inferred": results.scale_inferred,
        "counts": results.counts,
        "closed": results.snapshot.closed,
        **scopes,
        "overall": scopes["overall"][0] if scopes["overall"] else entry({}, ()),
        "raters": [row | {"undefined": _rater_reasons(row)} for row in results.raters.iter_rows(named=True)],
        "rater_items": results.rater_items.to_dicts(),
        "alerts": [
            {key: value for key, value in row.items() if value is not None or key in ("direction", "cleared")}
            for row in alerts.iter_rows(named=True)
        ],
    }


def _by_name(scopes: pl.DataFrame) -> dict[tuple[str, ...], Json]:
    shown = scopes.filter(pl.any_horizontal(where for where, _ in KINDS.values()))
    return {tuple(row[key] for key in NAMES): row for row in shown.iter_rows(named=True)}


def _figures(row: Json) -> Json:
    shown: Json = _comparison(row, "") | {name: row.get(name) for name in DERIVED}
    shown["undefined"] |= {name: reason for name, reason in DERIVED.items() if shown[name] is None}
    shown["h1_h2"] = _comparison(row, "h1_h2_") if row.get("h1_h2_n") else None
    if shown["h1_h2"] is None:
        shown["undefined"]["h1_h2"] = "no response has both an H1 and an H2"
    return shown


def _comparison(row: Json, prefix: str) -> Json:
    n, values = row.get(prefix + "n", 0), {name: row.get(prefix + name) for name in COMPARISON}
    few = {0: "no response has both an H1 and an engine score", 1: FEW}.get(n)
    return {"n": n, **values, "undefined": {name: few or COMPARISON[name] for name in values if values[name] is None}}


def _rater_reasons(row: Json) -> dict[str, str]:
    def reason(name: str) -> str:
        return next(
            (why for word, why in sorted(_RATER_REASONS.items(), reverse=True) if word in name),
            "it needs reads that vary, of the rater and of peers",
        )

    return {name: reason(name) for name, value in row.items() if value is None}
