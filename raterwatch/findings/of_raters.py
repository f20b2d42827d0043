"""Findings on raters. Each rater is named once, by their gravest alert."""

from collections.abc import Iterator

import polars as pl

from raterwatch.findings import wording
from raterwatch.findings.analysis import Analysis
from raterwatch.findings.wording import Finding, count, explained, listed, some
from streams.events.schema import DEFAULT

col = pl.col
PAGED = 12  # raters who get a finding each; the rest share one
_BLAMED = {
    "lenient": "lenient beside their peers",
    "harsh": "harsh beside their peers",
    "rater_erratic": "erratic",
    "rater_central": "clinging to the middle of the scale",
    "rater_fast": "reading too fast",
    "rater_accuracy": "often wrong on seeded responses",
    "rater_halo": "giving every trait the same score",
}
_NOT_BLAMED = {
    "engine": "flagged for a gap that seems to be the engine's",
    "item": "flagged for a gap that seems to be the item's",
    "group": "flagged for a gap that the engine has on {about}",
    "team": "flagged for a gap that all of {about} shares",
    "flagged raters": "flagged only because an outlier is among the few peers",
    "co-reader": "flagged for a gap that is their co-readers'",
    "rater or co-reader": "apart from the one colleague whom they read with, and either may be off",
    "rater or engine": "apart from the engine, with too few peers to tell which is off",
    "too early to tell": "flagged, on too little evidence to name a cause",
}


def findings(alerts: pl.DataFrame, results: Analysis) -> Iterator[Finding]:
    blamed, on_item = col("cause") == "rater", col("item").is_not_null()
    label = pl.concat_str("rater", "on item " + col("item").replace(DEFAULT, None), separator=" ", ignore_nulls=True)
    alerts = alerts.with_columns(label=label, kind=col("direction").fill_null(col("rule")))
    alerts = alerts.sort(~col("pages"), ~blamed, on_item, maintain_order=True)
    gravest = alerts.unique("rater", keep="first", maintain_order=True)
    yield from _paged(gravest.filter("pages"), results)

    # A habit is another fault than a gap, with another remedy.
    warned = alerts.filter(blamed & ~(col("pages").any().over("rater") & col("direction").is_not_null()))
    for (kind,), rows in warned.unique(["rater", "kind"], keep="first", maintain_order=True).group_by(
        "kind", maintain_order=True
    ):
        yield _shared(rows, _BLAMED[str(kind)])
    about = pl.when(col("cause").is_in(["group", "team"])).then("about")
    for (cause, name), rows in gravest.filter(~blamed).group_by("cause", about, maintain_order=True):
        yield _shared(rows, _NOT_BLAMED[str(cause)].format(about=name or "their team"))
    yield from _outstanding(results.outstanding)


def _paged(alerts: pl.DataFrame, results: Analysis) -> Iterator[Finding]:
    for alert in alerts.head(PAGED).iter_rows(named=True):
        headline = f"Rater {alert['rater']} is {wording.more(alert)} than their peers"
        spells = results.alerts.filter(rule="rater_drift", rater=alert["rater"])["onset"]
        earlier = f" Their first spell began at {wording.moment(spells.sort()[0])}." if len(spells) > 1 else ""
        yield Finding("act", headline, explained(alert) + earlier, alert["step"], {"rater": alert["rater"]})
    if (rest := alerts[PAGED:]).height:
        headline = f"{count(rest.height, 'more rater')} apart from their peers"
        yield Finding("act", headline, listed(rest, "rater"), rest["step"][0])


def _shared(alerts: pl.DataFrame, words: str) -> Finding:
    first, many = alerts.row(0, named=True), alerts.height > 1
    detail = f"{listed(alerts, 'label') + ' For ' if many else ''}{first['rater']}: {explained(first)}"
    headline = f"{count(alerts.height, 'rater')} {'are' if many else 'is'} {words}"
    return Finding("look", headline, detail, first["step"], {"rater": first["rater"]})


def _outstanding(reads: pl.DataFrame) -> Iterator[Finding]:
    if reads.height:
        each = reads.group_by("rater").len().sort("len", "rater", descending=[True, False])
        yield Finding(
            "look",
            f"{count(reads.height, 'read')} in doubt {'await' if reads.height > 1 else 'awaits'} rescoring",
            f"{some([f'{n:,} by {rater}' for rater, n in each.iter_rows()], 10)}."
            " They wait even if their rater has since recovered.",
            "Have other raters read what `raterwatch rescore` lists, and send the new scores as `h1`.",
            {"rater": each["rater"][0]},
        )
