"""Fitting a model for each case of a table, with notes on what should worry its user."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from scorers.categories import WEIGHTED, WORTH, Floats
from scorers.model import Calibration, Model, Strategy, Term
from scorers.regression import Sums, least_squares
from scorers.rubric import Rubric
from scorers.strategies import A_PRIORI, CASE_SPECIFIC, FEWEST_RATINGS, SMALL_SAMPLE, Case, Weigher, fixed_weights
from scorers.table import Table
from streams.errors import InputError

RATINGS_A_WEIGHT, FEW_POOLED = 5, 20
_COLLINEAR = 0.01  # an eigenvalue of the correlations; for a pair, a correlation of 0.99
_STRAY_SDS = 6


def a_priori(strategy: Strategy, case: str) -> Model:
    """A model that needs no table."""
    if strategy not in A_PRIORI:
        raise InputError(f"{strategy} weights must be fitted first: run model fit, then give --models")
    terms = tuple(map(Term, WEIGHTED, fixed_weights(strategy, WEIGHTED).tolist()))
    return Model(case=case, strategy=strategy, terms=terms).versioned()


def fit(
    table: Table, strategy: Strategy, rubrics: Mapping[str, Rubric] | None, size: int | None, seed: int
) -> tuple[list[Model], dict[str, str]]:
    """The models, and why each other case has none."""
    if size is not None and strategy not in ("small-sample", "pooled"):
        raise InputError("a sample size applies only to small-sample and pooled")
    size = SMALL_SAMPLE if size is None and strategy == "small-sample" else size
    weigher = Weigher(strategy, table.cases, table.features, size, seed)
    models, skipped = [], {}
    for case in table.cases:
        if rubrics is not None and case.name not in rubrics:
            raise InputError(f"{table.name}: case: {case.name!r} has no rubric")
        if rubrics and (stale := set(table.records["rubric"][case.rows]) - {"", rubrics[case.name].identity}):
            raise InputError(
                f"{table.name}: case {case.name!r} was counted under rubric {min(stale)}, but the rubric is now"
                f" {rubrics[case.name].identity}; count it again with `model score --strategy unit`"
            )
        if not weigher.can_weigh(case):
            skipped[case.name] = (
                f"too few ratings: {len(case.rated.y)}, where {FEWEST_RATINGS} not all equal are needed"
            )
        elif model := _model(table, case, weigher, rubrics[case.name].identity if rubrics else None):
            models.append(model)
        else:
            skipped[case.name] = "every count or feature is 0"
    if not models and table.records["rating"].is_null().all():
        raise InputError(
            f"{table.name}: has no ratings. Name their column with --column rating=NAME, or give --ratings FILE"
        )
    if not models:
        name, cause = next(iter(skipped.items()))
        raise InputError(f"{table.name}: no case can be fitted. Case {name!r}: {cause}")
    return models, skipped


def _model(table: Table, case: Case, weigher: Weigher, rubric: str | None) -> Model | None:
    strategy, (lines, sums) = weigher.strategy, weigher.whole(case)
    weights, sd, kept = lines.weights[0], sums.sd[0], np.flatnonzero(sums.seen[0]).tolist()
    if not kept:
        return None

    def beta(j: int) -> float | None:
        unit = sd[-1] if strategy in CASE_SPECIFIC else float(strategy == "mean-regression")
        return _tidy(weights[j] * sd[j] / unit) if unit else None

    terms = tuple(
        Term(table.features[j], _tidy(weights[j]), _tidy(sums.mean[0, j]), _tidy(sd[j]), beta(j)) for j in kept
    )
    calibration = Calibration() if strategy in CASE_SPECIFIC else _calibrate(case, lines.scores(case.rated.x)[0])
    notes = [*_weight_notes(strategy, terms, sums, table.features), *_rating_notes(case)]
    if dropped := [name for name, seen in zip(table.features, sums.seen[0], strict=True) if not seen]:
        notes.append(f"unseen in the sample, so dropped: {', '.join(dropped)}")
    if calibration is None:
        notes.append(
            "no calibration, and so no machine score for the monitor: that needs ratings that rise with the sum"
        )
    return Model(
        case=case.name,
        strategy=strategy,
        rubric=rubric,
        ratings=int(sums.n[0]) if case.teaches else 0,
        intercept=_tidy(lines.intercept[0]),
        terms=terms,
        calibration=calibration,
        scale=str(table.scales[case.name]) if case.name in table.scales else None,
        filters=table.filters,
        notes=tuple(notes),
    ).versioned()


def _tidy(value: float) -> float:
    """Without the last digits, which vary with the order of summing, and would change the version."""
    return float(f"{value:.12g}") + 0.0


def _calibrate(case: Case, scores: Floats) -> Calibration | None:
    if not case.teaches:
        return None
    line = least_squares(Sums.of(scores[:, None], case.rated.y, np.ones((1, len(scores)), bool)))
    return Calibration(_tidy(line.intercept[0]), _tidy(line.weights[0, 0])) if line.weights.item() > 0 else None


def _weight_notes(strategy: Strategy, terms: Sequence[Term], sums: Sums, features: Sequence[str]) -> Iterator[str]:
    if strategy in A_PRIORI:
        return
    n, wanted = int(sums.n[0]), FEW_POOLED if strategy == "pooled" else RATINGS_A_WEIGHT * len(terms)
    if n < wanted:
        yield f"too few ratings: {n} records for {len(terms)} weights; {wanted} or more are advised"
    if n > len(terms) and (names := collinear(sums, features)):
        yield f"collinear, so their separate weights mean little: {', '.join(names)}"
    for term in terms:
        if WORTH.get(term.feature, 0) < 0 < term.weight:
            yield f"{term.feature} is harmful but got a positive weight, {term.weight:.3g}"
        elif WORTH.get(term.feature, 0) > 0 > term.weight:
            yield f"{term.feature} is beneficial but got a negative weight, {term.weight:.3g}"
        elif term.sd == 0 == term.weight:
            yield f"{term.feature} is the same in every record, so its weight is 0"


def collinear(sums: Sums, features: Sequence[str]) -> list[str]:
    """The features that take part in a combination that hardly varies."""
    varying = np.flatnonzero(sums.varies[0])
    values, vectors = np.linalg.eigh(sums.correlations[0][np.ix_(varying, varying)])
    return [features[j] for j in varying[(vectors[:, values < _COLLINEAR] ** 2).sum(1) > 0.01]]


def _rating_notes(case: Case) -> Iterator[str]:
    if case.teaches:
        y = case.rated.y
        low, middle, high = np.percentile(y, [16, 50, 84])
        if high > low and abs((far := y[np.abs(y - middle).argmax()]) - middle) > _STRAY_SDS * (high - low) / 2:
            yield f"a mean rating of {far:g} stands far from the rest; if it is a missing-value code, give --scale"
