"""The catalogue of the monitor's metrics. Every worker exports the whole programme, from the store."""

import time
from collections.abc import Iterator, Sequence

import polars as pl
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from raterwatch.results import FIGURES
from raterwatch.web.board import Board
from streams.monitor import figures
from streams.monitor.snapshot import Snapshot
from streams.monitor.state import SUBJECT
from streams.monitor.tallies import ENGINE

col = pl.col
_SCOPES = {
    "overall": (figures.OVERALL, ()),
    "administration": (figures.ADMINISTRATION, ("administration",)),
    "item": (figures.ITEM, ("administration", "item")),
    "group": (figures.GROUP, ("dimension", "group")),
}
_RATER = {
    "n": "Reads that have an engine score",
    "bias": "Mean of the rater's score minus the engine's",
    "rolling_n": "Reads in the rater's rolling window",
    "rolling_bias": "Bias over the rater's rolling window",
}


class MonitorMetrics(Collector):
    def __init__(self, board: Board, programme: str) -> None:
        self._board, self._programme = board, programme

    def collect(self) -> Iterator[Metric]:
        if (taken := self._board.snapshot) is not None:
            yield from self._feed(taken)
            yield from self._alerts(taken)
            yield from self._figures(taken)

    def _feed(self, taken: Snapshot) -> Iterator[Metric]:
        counts, newest = taken.counts, taken.head.newest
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
            ("consumer_lag_records", "Records in the topic that are not yet counted", self._board.lag),
            ("newest_event_age_seconds", "Age of the newest event", newest and time.time() - newest / 1e6),
            (
                "figures_age_seconds",
                "Time since the figures were checked against the store",
                time.time() - self._board.checked,
            ),
        ):
            yield self._gauge(name, meaning, pl.DataFrame({"value": [value]}), [], "value")
        sides = pl.DataFrame({"missing": ["machine", "human"], "value": [counts["human_only"], counts["machine_only"]]})
        yield self._gauge("unpaired_responses", "Responses that wait for one side", sides, ["missing"], "value")

    def _alerts(self, taken: Snapshot) -> Iterator[Metric]:
        firing, labels = taken.alerts.filter(col("cleared").is_null()), [*SUBJECT, "direction"]
        yield self._gauge(
            "alert", "A rule that fires now; the value is the figure that it judged", firing, labels, "value"
        )
        yield self._gauge("alert_n", "Reads, responses or candidates behind a firing rule", firing, labels, "n")

    def _figures(self, taken: Snapshot) -> Iterator[Metric]:
        windows = {"total": taken.scopes, "rolling": self._board.window}
        scopes = pl.concat(
            rows.filter(against=ENGINE).with_columns(window=pl.lit(name))
            for name, rows in windows.items()
            if rows is not None
        )
        for kind, (where, labels) in _SCOPES.items():
            rows = scopes.filter(where)
            for name in "n", *FIGURES, "prmse":
                yield self._gauge(
                    f"{kind}_{name}", f"The figure {name}, H1 against the engine", rows, [*labels, "window"], name
                )
            if kind in ("administration", "group"):
                for name in "point", "center", "lower", "upper":
                    yield self._gauge(
                        f"{kind}_shewhart_{name}", f"Shewhart chart: {name}", taken.points.filter(where), labels, name
                    )
        for name, meaning in _RATER.items():
            yield self._gauge(f"rater_{name}", meaning, taken.raters, ["rater"], name)

    def _gauge(self, name: str, meaning: str, rows: pl.DataFrame, labels: Sequence[str], value: str) -> Metric:
        """An undefined figure has no sample, and a label that does not apply is left out."""
        gauge = GaugeMetricFamily(f"raterwatch_{name}", meaning)
        for *texts, number in rows.select(*labels, value).drop_nulls(value).iter_rows():
            named = {label: text for label, text in zip(labels, texts, strict=True) if text}
            gauge.add_sample(gauge.name, {"programme": self._programme, **named}, number)
        return gauge
