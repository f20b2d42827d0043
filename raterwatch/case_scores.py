"""Scoring case records from Python, and explaining the scores."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from raterwatch import api
from raterwatch.api import Source
from raterwatch.models import Models, named
from scorers import explanation, fitting, records, rubric, scoring, sources
from scorers.categories import COUNTED
from scorers.columns import Columns
from scorers.scoring import RESULT, Scorer
from streams.errors import InputError

col = pl.col


@dataclass(frozen=True)
class CaseScores:
    scores: pl.DataFrame  # a row for each usable record
    rejected: pl.DataFrame  # file, row and problem

    @property
    def totals(self) -> pl.DataFrame:
        """Each candidate's sum over their cases."""
        return scoring.totals(self.scores)

    @property
    def table(self) -> pl.DataFrame:
        """With a column for each count. Add ratings, and it is a table for fitting."""
        flat = self.scores.rename({"rating": "machine"}).with_columns(col("unknown_actions").list.join("; "))
        return flat.unnest("counts") if flat["counts"].count() else flat.drop("counts", "unknown_actions")


def score(
    source: Source,
    models: Models | str | Path | None = None,
    *,
    strategy: str | None = None,
    rubrics: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
) -> CaseScores:
    """Score case records, an action log or a table of counts, by `models` or by the `strategy` unit or stratified.

    >>> record = {"record": "a", "case": "asthma", "features": {"beneficial": 3, "most_harmful": 1}}
    >>> score([record], strategy="stratified").scores["score"].item()
    3.0
    """
    found, decoded, scorer = _prepare(source, models, strategy, rubrics, columns)
    results = scorer.score(decoded).results
    usable = results.filter(col("problem").is_null()).select(RESULT)
    rejected = found.rejected(results["problem"])
    if usable.is_empty():
        file, row, problem = rejected.row(0)
        raise InputError(f"no record can be scored. The first of {rejected.height:,} is {file}, row {row}: {problem}")
    return CaseScores(usable, rejected)


def explain(
    source: Source,
    models: Models | str | Path | None = None,
    *,
    record: str | None = None,
    strategy: str | None = None,
    rubrics: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """Each action of one `record`, or of all: its category, the rule that decided it, and its `points`.

    A record's points add up to its score. A record that cannot be scored is an error.
    """
    found, decoded, scorer = _prepare(source, models, strategy, rubrics, columns)
    if record is not None:
        found = replace(found, records=found.records.filter(decoded.heads["record"] == str(record)))
        if found.records.is_empty():
            raise InputError(f"{found.name}: has no readable record {record!r}")
        decoded = records.decode(found.values, time.time_ns() // 1000)
    scored = scorer.score(decoded)
    for file, row, problem in found.rejected(scored.results["problem"]).head(1).iter_rows():
        raise InputError(f"{file}, row {row}: {problem}")
    return explanation.explain(scorer, decoded, scored)


def read(source: Source, columns: Columns) -> sources.Source:
    if isinstance(source, str | os.PathLike):
        return sources.read(Path(source), columns)
    if isinstance(source, Mapping):
        source = [source]
    elif {"actions", "features"} & set(getattr(source, "columns", ())):
        source = source.to_dicts() if isinstance(source, pl.DataFrame) else source.to_dict("records")
    if isinstance(source, list | tuple) and any(
        isinstance(each, Mapping) and {"actions", "features"} & set(each) for each in source
    ):
        return sources.of_dicts("records", source)
    (sheet,) = api.sheets([source], columns.knows)
    return sources.of_sheet(sheet, columns)


def _prepare(
    source: Source,
    models: Models | str | Path | None,
    strategy: str | None,
    rubrics: str | Path | None,
    columns: Mapping[str, str] | None,
) -> tuple[sources.Source, records.Records, Scorer]:
    if (models is None) == (strategy is None):
        raise InputError("give either models or a strategy")
    fitted = list((models if isinstance(models, Models) else Models.load(models)).values()) if models else []
    template = fitting.a_priori(named(strategy), "any") if strategy else None
    rules = {} if rubrics is None else rubric.load(Path(rubrics))
    needed = dict.fromkeys(name for model in fitted for name in model.inputs if name not in COUNTED)
    found = read(source, Columns(columns or {}, more=list(needed)))
    if found.records.is_empty():
        raise InputError(f"{found.name}: has no records")
    decoded = records.decode(found.values, time.time_ns() // 1000)
    if template:
        fitted = [fitting.a_priori(template.strategy, case) for case in decoded.heads["case"].unique() if case]
    return found, decoded, Scorer(fitted, rules)
