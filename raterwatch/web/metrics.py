"""The catalogue of the monitor's metrics. Every worker exports the whole programme, from the store."""

import time
from collections.abc import Iterator, Sequence

import polars as pl

from raterwatch.figures import KINDS
from raterwatch.findings import wording
from raterwatch.findings.analysis import Analysis
from raterwatch.web.cache import RECENT, SnapshotCache
from raterwatch.web.exposition import families
from streams.figures.catalogue import OF_RATER, OF_SCOPE
from streams.figures.scopes import NAMES
from streams.rules.episodes import SUBJECT

col = pl.col

# Figures are exported for at most this many subjects, so that the series stay bounded. Alerts have no limit.
MOST = {"overall": 1, "administrations": RECENT, "items": 100, "groups": 100, "raters": 500}
_FIGURES = ["n", *(figure.name for figure in OF_SCOPE if figure.exported)]
_COUNTERS = {
    "events_total": "Score events read, whatever became of them",
    "duplicates_total": "Events that repeated another",
    "rejected_total": "Records sent to the rejected topic",
}


class MonitorMetrics:
    def __init__(self, cache: SnapshotCache, programme: str) -> None:
        self._cache, self._programme = cache, programme
        self._figure_lines: tuple[float, object, bytes] = 0, None, b""

    def page(self) -> bytes:
        """Empty until there are figures."""
        if (latest := self._cache.latest) is None:
            return b""
        results = latest.results
        firing = results.firing.filter(~col("administration").is_in(results.snapshot.closed).fill_null(False))
        alerts = self._alerts(pl.concat([firing, latest.at_rest], how="diagonal"))
        return b"".join([*self._feed(results), *alerts, self._figures(results, len(latest.resting))])

    def _figures(self, results: Analysis, resting: int) -> bytes:
        """They are most of the work of a scrape, so scrapes within a second share them."""
        written, generation, lines = self._figure_lines
        if generation != results.replica.generation or time.monotonic() > written + 1:
            lines = b"".join([*self._scopes(results), self._raters(results), self._unexported(results, resting)])
            self._figure_lines = time.monotonic(), results.replica.generation, lines
        return lines

    def _feed(self, results: Analysis) -> Iterator[bytes]:
        counts, newest, now = results.counts, results.snapshot.head.newest, time.time()
        totals = pl.DataFrame({name: counts[name.removesuffix("_total")] for name in _COUNTERS})
        yield self._families(totals, [], _COUNTERS, "counter")
        gauges = {
            "responses": ("Responses with any event, seeded ones apart", counts["responses"]),
            "paired_responses": ("Responses with an H1 and an engine score", counts["paired"]),
            "consumer_lag_records": ("Records in the topic that are not yet counted", self._cache.lag()),
            "newest_event_age_seconds": ("Age of the newest event", newest and now - newest / 1e6),
            "figures_age_seconds": ("Time since the figures were checked against the store", now - self._cache.checked),
        }
        values = pl.DataFrame({name: [value] for name, (_, value) in gauges.items()})
        yield self._families(values, [], {name: meaning for name, (meaning, _) in gauges.items()})
        sides = {"missing": ["machine", "human"], "unpaired_responses": [counts["human_only"], counts["machine_only"]]}
        yield self._families(
            pl.DataFrame(sides), ["missing"], {"unpaired_responses": "Responses that wait for one side"}
        )
        engines = pl.DataFrame({"engine": results.snapshot.engines[: MOST["items"]]}, {"engine": pl.String})
        engines = engines.with_columns(engine_counts=pl.int_range(pl.len()) == 0)
        yield self._families(engines, ["engine"], {"engine_counts": "1 for the engine that counts, 0 for others"})

    def _alerts(self, firing: pl.DataFrame) -> Iterator[bytes]:
        since, labels = pl.coalesce("onset", "raised").dt.epoch("s"), [*SUBJECT, "direction"]
        firing = firing.with_columns(
            alert="value", alert_n="n", alert_since_timestamp_seconds=since, next_step=wording.next_step()
        )
        meanings = {
            "alert": "A rule that fires now; the value is the figure that it judged",
            "alert_since_timestamp_seconds": "When it began, in event time",
        }
        yield self._families(firing, labels, meanings)
        meanings = {"alert_n": "Reads, responses or candidates behind a firing rule"}
        yield self._families(firing, [*labels, "cause", "next_step"], meanings)

    def _scopes(self, results: Analysis) -> Iterator[bytes]:
        """Those busiest in the rolling window first, then the latest administrations, then the largest."""
        windows = {"total": results.scopes, "rolling": results.rolling_scopes}
        both = pl.concat(rows.with_columns(window=pl.lit(name)) for name, rows in windows.items() if rows is not None)
        for kind, (where, labels) in KINDS.items():
            rows, prefix = both.filter(where), kind.removesuffix("s")
            busy = rows.group_by(NAMES).agg(col("n").max(), recent=col("n").filter(window="rolling").sum())
            chosen = busy.top_k(MOST[kind], by=["recent", "administration", "n", *NAMES[1:]])
            names = *_FIGURES, *["standardized_gap"] * (kind == "groups")
            meanings = {name: f"The figure {name}, H1 against the engine" for name in names}
            yield self._prefixed(f"{prefix}_", rows.join(chosen, on=NAMES, how="semi"), [*labels, "window"], meanings)
            if kind in ("administrations", "groups"):
                points = results.snapshot.points.join(chosen, on=NAMES, how="semi")
                meanings = {name: f"Shewhart chart: {name}" for name in ("point", "center", "lower", "upper")}
                yield self._prefixed(f"{prefix}_shewhart_", points, labels, meanings)

    def _raters(self, results: Analysis) -> bytes:
        """Those with an alert first, then the widest rolling bias."""
        flagged = col("rater").is_in(results.firing["rater"].drop_nulls().implode())
        raters = results.snapshot.raters.top_k(MOST["raters"], by=[flagged, col("rolling_bias").abs(), "rater"])
        return self._prefixed(
            "rater_", raters, ["rater"], {each.name: each.label for each in OF_RATER if each.exported}
        )

    def _unexported(self, results: Analysis, resting: int) -> bytes:
        sizes = {kind: results.scopes.filter(where).height for kind, (where, _) in KINDS.items()}
        sizes |= {"raters": results.snapshot.raters.height, "administrations": sizes["administrations"] + resting}
        left = pl.DataFrame(
            {"kind": list(MOST), "unexported_subjects": [max(0, sizes[kind] - MOST[kind]) for kind in MOST]}
        )
        return self._families(left, ["kind"], {"unexported_subjects": "Subjects whose figures are only in the console"})

    def _prefixed(self, prefix: str, rows: pl.DataFrame, labels: Sequence[str], meanings: dict[str, str]) -> bytes:
        rows = rows.select(*labels, col(meanings).name.prefix(prefix))
        return self._families(rows, labels, {prefix + name: meaning for name, meaning in meanings.items()})

    def _families(
        self, rows: pl.DataFrame, labels: Sequence[str], meanings: dict[str, str], kind: str = "gauge"
    ) -> bytes:
        return families(rows.with_columns(programme=pl.lit(self._programme)), ["programme", *labels], meanings, kind)
