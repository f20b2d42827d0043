"""The catalogue of the monitor's metrics. Every worker exports the whole programme, from the store."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain

import polars as pl
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from raterwatch.figures import KINDS
from raterwatch.findings import wording
from raterwatch.findings.analysis import Analysis
from raterwatch.web import server
from raterwatch.web.cache import RECENT, SnapshotCache
from streams.figures.catalogue import OF_RATER, OF_SCOPE
from streams.figures.scopes import NAMES
from streams.rules.episodes import SUBJECT

col = pl.col

# Figures are exported for at most this many subjects, so that the series stay bounded. Alerts have no limit.
MOST = {"overall": 1, "administrations": RECENT, "items": 100, "groups": 100, "raters": 500}
_FIGURES = ["n", *(figure.name for figure in OF_SCOPE if figure.exported)]


class MonitorMetrics:
    def __init__(self, cache: SnapshotCache, programme: str) -> None:
        self._cache, self._programme = cache, programme
        self._at_rest: tuple[object, dict[str, bytes]] = None, {}
        self._figure_lines: tuple[float, object, bytes] = 0, None, b""

    def page(self) -> bytes:
        """Empty until there are figures. The alerts of administrations at rest are written out only once."""
        if (latest := self._cache.latest) is None:
            return b""
        results, (written, lines) = latest.results, self._at_rest
        if written != (latest.past, latest.resting):
            families = self._alerts(at_rest) if (at_rest := latest.at_rest).height else ()
            lines = {family.name: server.exposition([family]).split(b"\n", 2)[2] for family in families}
            self._at_rest = (latest.past, latest.resting), lines
        firing = results.firing.filter(~col("administration").is_in(results.snapshot.closed).fill_null(False))
        feed = self._feed(results, len(latest.resting))
        fresh = (server.exposition([each]) + lines.get(each.name, b"") for each in chain(feed, self._alerts(firing)))
        return b"".join([*fresh, self._figures(results)])

    def _figures(self, results: Analysis) -> bytes:
        """They are most of the work of a scrape, so scrapes within a second share them."""
        written, generation, lines = self._figure_lines
        if generation != results.replica.generation or time.monotonic() > written + 1:
            lines = server.exposition(chain(self._scopes(results), self._raters(results)))
            self._figure_lines = time.monotonic(), results.replica.generation, lines
        return lines

    def _feed(self, results: Analysis, resting: int) -> Iterator[Metric]:
        counts, newest, now = results.counts, results.snapshot.head.newest, time.time()
        for name, meaning in (
            ("events", "Score events read, whatever became of them"),
            ("duplicates", "Events that repeated another"),
            ("rejected", "Records sent to the rejected topic"),
        ):
            counter = CounterMetricFamily(f"raterwatch_{name}", meaning, labels=["programme"])
            counter.add_metric([self._programme], counts[name])
            yield counter
        for name, meaning, value in (
            ("responses", "Responses with any event, seeded ones apart", counts["responses"]),
            ("paired_responses", "Responses with an H1 and an engine score", counts["paired"]),
            ("consumer_lag_records", "Records in the topic that are not yet counted", self._cache.lag()),
            ("newest_event_age_seconds", "Age of the newest event", newest and now - newest / 1e6),
            ("figures_age_seconds", "Time since the figures were checked against the store", now - self._cache.checked),
        ):
            yield self._gauge(name, meaning, pl.DataFrame({"value": [value]}), [], "value")
        sides = pl.DataFrame({"missing": ["machine", "human"], "value": [counts["human_only"], counts["machine_only"]]})
        yield self._gauge("unpaired_responses", "Responses that wait for one side", sides, ["missing"], "value")
        engines = pl.DataFrame({"engine": results.snapshot.engines[: MOST["items"]]}, {"engine": pl.String})
        engines = engines.with_columns(value=(pl.int_range(pl.len()) == 0).cast(pl.Int8))
        yield self._gauge("engine_counts", "1 for the engine that counts, 0 for others", engines, ["engine"], "value")
        sizes = {kind: results.scopes.filter(KINDS[kind][0]).height for kind in KINDS} | {
            "raters": results.snapshot.raters.height
        }
        sizes["administrations"] += resting
        left = pl.DataFrame({"kind": list(MOST), "value": [max(0, sizes[kind] - MOST[kind]) for kind in MOST]})
        yield self._gauge(
            "unexported_subjects", "Subjects whose figures are only in the console", left, ["kind"], "value"
        )

    def _alerts(self, firing: pl.DataFrame) -> Iterator[Metric]:
        since = pl.coalesce("onset", "raised").dt.epoch("s")
        firing, labels = (firing.with_columns(next_step=wording.next_step(), since=since), [*SUBJECT, "direction"])
        yield self._gauge(
            "alert", "A rule that fires now; the value is the figure that it judged", firing, labels, "value"
        )
        explained = [*labels, "cause", "next_step"]
        yield self._gauge("alert_n", "Reads, responses or candidates behind a firing rule", firing, explained, "n")
        yield self._gauge("alert_since_timestamp_seconds", "When it began, in event time", firing, labels, "since")

    def _scopes(self, results: Analysis) -> Iterator[Metric]:
        """Those busiest in the rolling window first, then the latest administrations, then the largest."""
        windows = {"total": results.scopes, "rolling": results.rolling_scopes}
        both = pl.concat(rows.with_columns(window=pl.lit(name)) for name, rows in windows.items() if rows is not None)
        for kind, (where, labels) in KINDS.items():
            rows, prefix = both.filter(where), kind.removesuffix("s")
            busy = rows.group_by(NAMES).agg(col("n").max(), recent=col("n").filter(window="rolling").sum())
            chosen = busy.top_k(MOST[kind], by=["recent", "administration", "n", *NAMES[1:]])
            rows = rows.join(chosen, on=NAMES, how="semi")
            for name in *_FIGURES, *["standardized_gap"] * (kind == "groups"):
                yield self._gauge(
                    f"{prefix}_{name}", f"The figure {name}, H1 against the engine", rows, [*labels, "window"], name
                )
            if kind in ("administrations", "groups"):
                points = results.snapshot.points.join(chosen, on=NAMES, how="semi")
                for name in "point", "center", "lower", "upper":
                    yield self._gauge(f"{prefix}_shewhart_{name}", f"Shewhart chart: {name}", points, labels, name)

    def _raters(self, results: Analysis) -> Iterator[Metric]:
        """Those with an alert first, then the widest rolling bias."""
        flagged = col("rater").is_in(results.firing["rater"].drop_nulls().implode())
        raters = results.snapshot.raters.top_k(MOST["raters"], by=[flagged, col("rolling_bias").abs(), "rater"])
        for figure in OF_RATER:
            if figure.exported:
                yield self._gauge(f"rater_{figure.name}", figure.label, raters, ["rater"], figure.name)

    def _gauge(self, name: str, meaning: str, rows: pl.DataFrame, labels: Sequence[str], value: str) -> Metric:
        """An undefined figure has no sample, and a label that does not apply is left out."""
        gauge = GaugeMetricFamily(f"raterwatch_{name}", meaning)
        for *texts, number in rows.select(*labels, value).drop_nulls(value).iter_rows():
            named = {label: text for label, text in zip(labels, texts, strict=True) if text}
            gauge.add_sample(gauge.name, {"programme": self._programme, **named}, number)
        return gauge
