"""The weighting strategies compared, from Python."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from raterwatch.models import Names, named, read_table, split
from raterwatch.sources import Source
from raterwatch.web.comparison import report
from scorers import comparison
from scorers.strategies import POOLED_SAMPLE, SMALL_SAMPLE

_REAL = ("median_r", "sd_r", "r", "alpha", "criterion_r", "disattenuated_r")


class Comparison:
    """Frames of figures by strategy: overall in `strategies`, and for each of `cases` and `sets`.

    `scores` has each record's cross-validated score by each strategy.
    """

    def __init__(self, found: comparison.Comparison) -> None:
        self.scores, self.notes, self.plan = found.scores, found.notes, found.plan
        self._figures: list[dict[str, Any]] = msgspec.to_builtins(found.strategies)
        self.strategies = _frame(self._figures).drop("undefined", "cases", "sets")
        self.cases = _frame(
            [{"strategy": each["strategy"], **case} for each in self._figures for case in each["cases"]]
        )
        sets = [
            {"strategy": each["strategy"], "set": number, **figures}
            for each in self._figures
            for number, figures in enumerate(each["sets"], 1)
        ]
        self.sets = _frame(sets)

    @property
    def undefined(self) -> dict[str, str]:
        """Why each figure that is null somewhere is null."""
        return {name: reason for each in self._figures for name, reason in each["undefined"].items()}

    def to_dict(self) -> dict[str, Any]:
        plan = {name: value for name, value in asdict(self.plan).items() if name != "strategies"}
        return {"strategies": self._figures, "notes": self.notes, "settings": plan}

    def write_report(self, path: str | Path) -> None:
        Path(path).write_text(report(self), encoding="utf-8")

    def __repr__(self) -> str:
        return repr(self.strategies)


def compare(
    source: Source,
    *,
    strategies: Names = (),
    small_sample: int = SMALL_SAMPLE,
    pooled_sample: int = POOLED_SAMPLE,
    criterion_reliability: float = 1.0,
    seed: int = 0,
    **reading: Any,
) -> Comparison:
    """Cross-validate the strategies on a table for fitting. `reading` is as for `fit`."""
    plan = comparison.Plan(
        list(map(named, split(strategies))), small_sample, pooled_sample, criterion_reliability, seed
    )
    return Comparison(comparison.compare(read_table(source, **reading), plan))


def _frame(rows: list[dict[str, Any]]) -> pl.DataFrame:
    frame = pl.DataFrame(rows, infer_schema_length=None)
    return frame.cast({name: pl.Float64 for name in _REAL if name in frame.columns})
