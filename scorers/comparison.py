"""The strategies side by side: agreement with experts, reliability, an outside criterion, and cost."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec import Struct

from scorers import reliability, validation
from scorers.categories import Floats, worth
from scorers.model import STRATEGIES, Strategy
from scorers.strategies import A_PRIORI, CASE_SPECIFIC, FEWEST_RATINGS, POOLED_SAMPLE, SMALL_SAMPLE, Weigher
from scorers.table import Table
from streams.errors import InputError

col = pl.col


@dataclass(frozen=True)
class Plan:
    strategies: Sequence[Strategy] = ()  # all that apply
    small_sample: int = SMALL_SAMPLE
    pooled_sample: int = POOLED_SAMPLE
    criterion_reliability: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.criterion_reliability <= 1:
            raise InputError("the criterion's reliability must be above 0 and at most 1")


class CaseFigures(Struct):
    case: str
    n: int
    r: float | None


class SetFigures(Struct):
    cases: list[str]
    n: int
    alpha: float | None
    criterion_r: float | None
    disattenuated_r: float | None
    note: str | None


class Figures(Struct):
    """`alpha` and the criterion's figures are means over the sets."""

    strategy: Strategy
    median_r: float | None
    sd_r: float | None
    alpha: float | None
    criterion_r: float | None
    disattenuated_r: float | None
    ratings: int  # rated records that the weights need, over all cases
    ratings_for_new_case: int
    undefined: dict[str, str]
    cases: list[CaseFigures]
    sets: list[SetFigures]


@dataclass(frozen=True)
class Comparison:
    strategies: list[Figures]
    notes: list[str]
    scores: pl.DataFrame  # each record with its mean rating, its fold, and its score by each strategy
    plan: Plan


def compare(table: Table, plan: Plan) -> Comparison:
    if not any(map(validation.can_validate, table.cases)):
        least = validation.LEFT_OUT + FEWEST_RATINGS
        notes = [f"no case has the {least} ratings, not all equal, that cross-validation needs"]
    else:
        notes = [
            f"case {case.name!r} has too few ratings to cross-validate: {len(case.rated.y)}"
            for case in table.cases
            if not validation.can_validate(case)
        ]
    if table.records["rating"].is_null().all():
        notes = ["there are no ratings: name their column with --column rating=NAME, or give --ratings FILE"]
    if sum(case.teaches for case in table.cases) == 1:
        notes.append("only one case is rated, so mean-regression and pooled have no other to learn from")
    notes += [
        f"case {case.name!r} has no ratings, so its scores are not on the rating scale,"
        " and the monitor gets no machine score for it"
        for case in table.cases
        if not len(case.rated.y) and table.records["rating"].count()
    ]
    if table.filtered:
        notes.append(f"the filters left out {table.filtered:,} records")
    fold = np.full(table.records.height, np.nan)
    for case in filter(validation.can_validate, table.cases):
        fold[case.rated.rows] = validation.folds(case, plan.seed)
    scored = table.records.select(
        "record", "case", "candidate", "rating", fold=pl.Series(fold).cast(pl.Int32, strict=False)
    )
    sets, found = list(_sets(table)), []
    applicable = [name for name in STRATEGIES if name not in A_PRIORI or worth(table.features).all()]
    for strategy in dict.fromkeys(plan.strategies or applicable):
        size = {"small-sample": plan.small_sample, "pooled": plan.pooled_sample}.get(strategy)
        weigher, scores = Weigher(strategy, table.cases, table.features, size, plan.seed), np.empty(len(fold))
        for case in table.cases:
            scores[case.rows] = validation.scores(weigher, case, plan.seed)
        scored = scored.with_columns(pl.Series(strategy, scores).fill_nan(None))
        found.append(_figures(strategy, size, table, scores, [each.figures(scores, plan) for each in sets]))
    return Comparison(found, notes, scored, plan)


@dataclass(frozen=True)
class _Set:
    cases: list[str]
    rows: np.typing.NDArray[np.intp]  # candidates by cases
    criterion: Floats

    def figures(self, scores: Floats, plan: Plan) -> SetFigures:
        alpha = reliability.alpha(scores[self.rows])
        r = reliability.correlation(scores[self.rows].sum(1), self.criterion)
        corrected = reliability.disattenuated(r, alpha.value, plan.criterion_reliability)
        return SetFigures(self.cases, alpha.n, alpha.value, r, corrected, alpha.note)


def _sets(table: Table) -> Iterator[_Set]:
    who = ["administration", "candidate"]
    records = table.records.with_row_index("at").filter(col("candidate") != "").sort("case", "record")
    once = records.filter(pl.struct(*who, "case").is_last_distinct())
    taken = once.group_by(who, maintain_order=True).agg("case")["case"].to_list()
    for cases in reliability.case_sets(map(frozenset, taken)):
        members = once.filter(col("case").is_in(cases)).filter(pl.len().over(who) == len(cases))
        candidates = members.group_by(who, maintain_order=True).agg("at", col("criterion").mean())
        yield _Set(cases, np.array(candidates["at"].to_list()), candidates["criterion"].fill_null(np.nan).to_numpy())


def _figures(strategy: Strategy, size: int | None, table: Table, scores: Floats, sets: list[SetFigures]) -> Figures:
    cases = [
        CaseFigures(case.name, len(case.rated.y), reliability.correlation(scores[case.rows], case.y))
        for case in table.cases
    ]
    rs = [case.r for case in cases if case.r is not None]
    costs = [
        0 if strategy in A_PRIORI else min(len(case.rated.y), size or len(case.y))
        for case in table.cases
        if case.teaches
    ]
    no_criterion = (
        "needs a set of cases that all have scores"
        if table.records["criterion"].count()
        else "needs a criterion column"
    )
    values = {
        "median_r": (statistics.median(rs) if rs else None, "no case has enough ratings and scores that vary"),
        "sd_r": (statistics.stdev(rs) if len(rs) > 1 else None, "needs the correlations of two cases"),
        "alpha": (
            _mean(each.alpha for each in sets),
            (sets and sets[0].note) or "needs a candidate column, and candidates who share two or more cases",
        ),
        "criterion_r": (_mean(each.criterion_r for each in sets), no_criterion),
        "disattenuated_r": (_mean(each.disattenuated_r for each in sets), "needs criterion_r and a positive alpha"),
    }
    return Figures(
        strategy=strategy,
        **{name: value for name, (value, _) in values.items()},
        ratings=sum(costs),
        ratings_for_new_case=round(statistics.median(costs))
        if costs and (strategy in CASE_SPECIFIC or len(costs) == 1)
        else 0,
        undefined={name: reason for name, (value, reason) in values.items() if value is None},
        cases=cases,
        sets=sets,
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None
