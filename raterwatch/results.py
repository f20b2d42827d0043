"""The monitor's results as users get them."""

from functools import cached_property
from pathlib import Path

import polars as pl

from raterwatch import backtesting, shape
from raterwatch.findings import verdict
from raterwatch.findings.analysis import TABLES, Analysis
from raterwatch.web import report
from streams.files import export


class Results(Analysis):
    """The tables, and the ways to write them out."""

    @cached_property
    def findings(self) -> pl.DataFrame:
        """The verdict as people read it, worst first."""
        return verdict.as_table(verdict.findings(self))

    def backtest(self, seed: int = 0) -> backtesting.Backtest:
        """The false pages and the delay to expect of the drift test, on these reads dealt out at random."""
        return backtesting.run(self.replica, seed)

    def to_dict(self) -> shape.Json:
        """What `--json` prints."""
        return shape.of(self)

    def write_report(self, path: str | Path) -> None:
        """One HTML file that works offline."""
        Path(path).write_text(report.render(self), encoding="utf-8")

    def write_tables(self, folder: str | Path) -> None:
        """Every table, whole, as a CSV file."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name in TABLES:
            if (table := getattr(self, name)).width:
                export.write(Path(folder, f"{name}.csv"), [table])

    def _repr_html_(self) -> str:
        return report.for_notebook(self)
