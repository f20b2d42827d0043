"""From case records to case scores. Files, the Python API and the worker all score through this."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from scorers.categories import COUNTED, UNKNOWN, WEIGHTED, Floats
from scorers.classification import Classifier, count
from scorers.model import Model
from scorers.records import IDS, Records, refuse
from scorers.rubric import Rubric
from streams.errors import InputError
from streams.events.text import Check, problems

RESULT = (*IDS, "score", "rating", "code", "needs_review", "review", "counts", "unknown_actions", "model")
LISTED_UNKNOWNS = 20
DECIMALS = 9  # as the monitor keeps

col = pl.col


@dataclass(frozen=True)
class Scored:
    """`results` has a row for each record, of which only `problem` means anything where that is not null."""

    results: pl.DataFrame
    actions: pl.DataFrame | None  # classified


def check_rubric(model: Model, rubric: Rubric | None) -> None:
    if rubric and model.rubric not in (None, rubric.identity):
        raise InputError(
            f"case {model.case!r}: its model was fitted under rubric {model.rubric}, but the rubric is now"
            f" {rubric.identity}; fit it again on counts from this rubric"
        )


class Scorer:
    def __init__(self, models: Iterable[Model], rubrics: Mapping[str, Rubric]) -> None:
        self.models = {model.case: model for model in models}
        self.classifier = Classifier(rubrics[case] for case in self.models if case in rubrics)
        for case, model in self.models.items():
            check_rubric(model, rubrics.get(case))

    def score(self, records: Records) -> Scored:
        heads, size = records.heads, records.heads.height
        case, ruled = col("case"), list(self.classifier.rubrics)
        checks = [
            Check("case", ~case.is_in(list(self.models)), f"has no model; these have: {_some(self.models)}"),
            Check(
                "case",
                col("logged") & ~case.is_in(ruled),
                f"has no rubric to class its actions; --rubrics has: {_some(ruled)}",
            ),
        ]
        heads = heads.with_columns(problem=problems(heads, checks))
        actions = records.actions
        if heads["problem"].null_count() < size:
            actions = actions.filter(heads["problem"].is_null().gather(actions["row"]))
        classified = self.classifier.classify(heads["case"], actions) if actions.height else None
        counts = np.zeros((size, len(COUNTED)), np.int64) if classified is None else count(classified, size)
        given = records.features.filter(col("feature").is_in(COUNTED) & (col("value") >= 0))
        counts[given["row"], given["feature"].cast(pl.Enum(COUNTED)).to_physical()] = given["value"]
        results = self._weigh(heads, counts.astype(float), records.features)
        has_counts = case.is_in([name for name, model in self.models.items() if model.counts_actions])
        return Scored(
            results.with_columns(
                counts=pl.when(has_counts).then(pl.DataFrame(counts, COUNTED, orient="row").to_struct()),
                unknown_actions=_unknown(classified, size),
            ),
            classified,
        )

    def _weigh(self, heads: pl.DataFrame, counts: Floats, features: pl.DataFrame) -> pl.DataFrame:
        @cache
        def values(name: str) -> Floats:
            """A category that a record does not name has a count of 0. Any other feature is missing: NaN."""
            if name in COUNTED:
                return counts[:, COUNTED.index(name)]
            column, given = np.full(heads.height, np.nan), features.filter(feature=name)
            column[given["row"]] = given["value"]
            return column

        score, rating = np.full((2, heads.height), np.nan)
        code, review, missing = np.full((3, heads.height), "", object)
        usable = heads.with_row_index("row").filter(col("problem").is_null())
        others = features.filter(~col("feature").is_in(COUNTED))
        for case, members in usable.group_by("case").agg("row").iter_rows():
            model, rows = self.models[case], np.array(members)
            for rule in reversed(model.filters):  # so that the first to catch a response names its code
                code[rows[rule.catches(values(rule.feature)[rows])]] = rule.code
            rows = rows[code[rows] == ""]
            read = model.inputs
            for name in reversed(read):
                missing[rows[np.isnan(values(name)[rows])]] = f"{name}: is missing, and the model needs it"
            score[rows] = sum((term.weight * values(term.feature)[rows] for term in model.terms), model.intercept)
            rating[rows] = model.rating(score[rows])
            if model.counts_actions:
                review[np.intersect1d(rows, others.filter(~col("feature").is_in(read))["row"])] += "; unknown features"
                review[rows[values(UNKNOWN)[rows] > 0]] += "; unknown actions"
                for name in WEIGHTED:
                    if name not in model.weights:
                        review[rows[values(name)[rows] > 0]] += f"; no weight for {name}"

        def text(column: Iterable[str]) -> pl.Series:
            return pl.Series(list(column), dtype=pl.String).str.strip_prefix("; ").replace("", None)

        heads = refuse(heads, pl.DataFrame({"problem": text(missing)}).with_row_index("row").drop_nulls())
        return heads.with_columns(
            col("candidate").replace("", None),
            score=pl.Series(score).fill_nan(None).round(DECIMALS),
            rating=pl.Series(rating).fill_nan(None).round(DECIMALS),
            code=text(code),
            needs_review=pl.Series(review != "", dtype=pl.Boolean),
            review=text(review),
            model=col("case").replace_strict(
                {case: model.version for case, model in self.models.items()}, default=None, return_dtype=pl.String
            ),
        )


def _some(cases: Iterable[str]) -> str:
    return ", ".join(sorted(cases)[:8]) or "none"


def _unknown(classified: pl.DataFrame | None, size: int) -> pl.Series:
    none = pl.Series([[]], dtype=pl.List(pl.String))
    if classified is None:
        return none.new_from_index(0, size)
    unknown = classified.select("row", "action", "entry").filter(col("entry").is_null())
    names = unknown.group_by("row").agg(col("action").unique(maintain_order=True).head(LISTED_UNKNOWNS))
    at = np.full(size, names.height)
    at[names["row"]] = np.arange(names.height)
    return pl.concat([names["action"], none]).gather(at)


def totals(results: pl.DataFrame) -> pl.DataFrame:
    """Each candidate's sums over their cases. Of several results for one case, the last counts."""
    named = results.with_columns(candidate=pl.coalesce(col("candidate").replace("", None), "record"))
    return (
        named.unique(["administration", "candidate", "case"], keep="last", maintain_order=True)
        .sort("administration", "candidate", "case")
        .group_by("administration", "candidate", maintain_order=True)
        .agg(
            cases=pl.len(),
            unscored=col("score").null_count(),
            total=pl.when(col("score").count() > 0).then(col("score").sum().round(DECIMALS)),
            mean_rating=pl.when(col("rating").count() == col("score").count()).then(
                col("rating").mean().round(DECIMALS)
            ),
            needs_review=col("needs_review").any(),
        )
    )
