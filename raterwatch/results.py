"""The monitor's results as users get them."""

from pathlib import Path

from raterwatch import shape
from raterwatch.findings.analysis import TABLES, Analysis
from raterwatch.web import report
from streams.files import export


class Results(Analysis):
    """The tables, and the ways to write them out."""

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
