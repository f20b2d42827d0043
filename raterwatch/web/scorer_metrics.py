"""The catalogue of the scorer's metrics. Counters are of this process, since it started."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from scorers.job import ScoreCases
from scorers.shelf import Shelf

_BY_CASE = {
    "records": "Records that got a case score or a condition code",
    "needs_review": "Records marked for review",
    "unknown_actions": "Actions that no rule names",
    "coded": "Records that a filter gave a condition code",
    "uncalibrated": "Records without a machine score, because their model has no calibration",
}


class ScorerMetrics:
    def __init__(self, job: ScoreCases, shelf: Shelf, programme: str) -> None:
        self._job, self._shelf, self._programme = job, shelf, programme
        self.lag: int | None = None

    def collect(self) -> Iterator[Metric]:
        models, tallies = self._shelf.scorer.models, self._job.tallies
        for name, meaning in _BY_CASE.items():
            counter = CounterMetricFamily(f"raterwatch_scorer_{name}", meaning, labels=["programme", "case"])
            for case in models:
                counter.add_metric([self._programme, case], tallies[name, case])
            yield counter
        for family, name, meaning, value in (
            (CounterMetricFamily, "rejected", "Records sent to the rejected topic", self._job.rejected),
            (GaugeMetricFamily, "consumer_lag_records", "Case records that are not yet scored", self.lag),
            (GaugeMetricFamily, "model_faults", "Models and rubrics on disk that are refused", len(self._shelf.faults)),
        ):
            metric = family(f"raterwatch_scorer_{name}", meaning, labels=["programme"])
            if value is not None:
                metric.add_metric([self._programme], value)
            yield metric
        labels = ["programme", "case", "version", "strategy"]
        info = GaugeMetricFamily("raterwatch_scorer_model_info", "The model in force for each case", labels=labels)
        for case, model in models.items():
            info.add_metric([self._programme, case, model.version, model.strategy], 1)
        yield info
