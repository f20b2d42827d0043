"""Scoring case records from Python, and explaining the scores."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from raterwatch.models import Models, named
from raterwatch.sources import Source, sheets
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
    rubrics: Mapping[str, str]  # the identity of each case's

    @property
    def totals(self) -> pl.DataFrame:
        """Each candidate's sum over their cases."""
        return scoring.totals(self.scores)

    @property
    def table(self) -> pl.DataFrame:
        """With a column for each count. With ratings, it is a table for fitting."""
        flat = self.scores.rename({"rating": "machine"}).with_columns(col("unknown_actions").list.join("; "))
        if self.rubrics:  # so that a fit can tell if the counts are out of date
            flat = flat.with_columns(rubric=col("case").replace_strict(self.rubrics, default=None))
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
    found, rules, scorer_for = _prepare(source, models, strategy, rubrics, columns)
    results = pl.concat(scorer_for(part).score(part).results for part in _decoded(found))
    usable = results.filter(col("problem").is_null()).select(RESULT)
    rejected = found.rejected(results["problem"])
    if usable.is_empty():
        file, row, problem = rejected.row(0)
        raise InputError(f"no record can be scored. The first of {rejected.height:,} is {file}, row {row}: {problem}")
    return CaseScores(usable, rejected, {case: each.identity for case, each in rules.items()})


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
    found, _, scorer_for = _prepare(source, models, strategy, rubrics, columns)
    if record is not None:
        wanted = pl.concat(part.heads["record"] == str(record) for part in _decoded(found))
        if not wanted.any():
            raise InputError(f"{found.name}: has no readable record {record!r}")
        found = replace(found, records=found.records.filter(wanted))
    lines, problems = [], []
    for part in _decoded(found):
        scored = (scorer := scorer_for(part)).score(part)
        lines.append(explanation.explain(scorer, part, scored))
        problems.append(scored.results["problem"])
    for file, row, problem in found.rejected(pl.concat(problems)).head(1).iter_rows():
        raise InputError(f"{file}, row {row}: {problem}")
    return pl.concat(lines)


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
    (sheet,) = sheets([source], columns.knows)
    return sources.of_sheet(sheet, columns)


def _prepare(
    source: Source,
    models: Models | str | Path | None,
    strategy: str | None,
    rubrics: str | Path | None,
    columns: Mapping[str, str] | None,
) -> tuple[sources.Source, Mapping[str, rubric.Rubric], Callable[[records.Records], Scorer]]:
    if (models is None) == (strategy is None):
        raise InputError("give either models or a strategy")
    fitted = list((models if isinstance(models, Models) else Models.load(models)).values()) if models else []
    template = fitting.a_priori(named(strategy), "any") if strategy else None
    rules = {} if rubrics is None else rubric.load(Path(rubrics))
    needed = dict.fromkeys(name for model in fitted for name in model.inputs if name not in COUNTED)
    found = read(source, Columns(columns or {}, more=list(needed)))
    if found.records.is_empty():
        raise InputError(f"{found.name}: has no records")
    if template is None:
        scorer = Scorer(fitted, rules)
        return found, rules, lambda _: scorer
    weights = partial(fitting.a_priori, template.strategy)
    return found, rules, lambda part: Scorer(map(weights, filter(None, part.heads["case"].unique())), rules)


def _decoded(found: sources.Source) -> Iterator[records.Records]:
    return (records.decode(part, time.time_ns() // 1000) for part in found.parts())
