import numpy as np
import polars as pl
import pytest

import raterwatch
from scorers import reliability, validation
from scorers.categories import WEIGHTED
from scorers.model import STRATEGIES
from tests.support import sklearn_weights

col = pl.col


@pytest.fixture(scope="module")
def compared(table):
    return raterwatch.compare(table, criterion_reliability=0.9)


def test_cross_validated_correlations_match_scikit_learn(table, compared):
    cases = sklearn_weights.cases_of(table, compared, WEIGHTED)
    assert np.bincount(cases[0][2]).tolist() == [10] * 12 + [5]
    expected = sklearn_weights.correlations(cases, WEIGHTED, ["regression", "mean-regression", "stratified", "unit"])
    for name, theirs in expected.items():
        assert compared.cases.filter(strategy=name)["r"].to_list() == pytest.approx(theirs, abs=1e-9)
        summary = compared.strategies.filter(strategy=name).select("median_r", "sd_r").row(0)
        assert summary == pytest.approx((np.median(theirs), np.std(theirs, ddof=1)), abs=1e-9)


def test_nothing_of_a_left_out_record_bears_on_the_scores_of_its_fold(table, compared):
    first, *rest = compared.scores.filter(case="asthma-1", fold=3)["record"]
    spoilt = table.with_columns(
        pl.when(col("record").is_in(rest)).then(col(WEIGHTED) * 7 + 3).otherwise(col(WEIGHTED)),
        pl.when(col("record").is_in([first, *rest])).then(col("^rating_.$") * 3).otherwise(col("^rating_.$")),
    )
    before, after = (each.scores.filter(case="asthma-1") for each in (compared, raterwatch.compare(spoilt)))
    kept = [each.filter(record=first).select(STRATEGIES).row(0) for each in (before, after)]
    assert kept[0] == pytest.approx(kept[1], abs=1e-5)
    assert (before.filter(fold=4)["regression"] - after.filter(fold=4)["regression"]).abs().max() > 0.1


def test_folds_give_the_same_in_parts(table, compared, monkeypatch):
    monkeypatch.setattr(validation, "_CELLS", 5000)
    parted = raterwatch.compare(table, strategies="regression").scores["regression"]
    assert parted.to_list() == pytest.approx(compared.scores["regression"].to_list())


def test_alpha_and_the_criterion_match_their_formulas(table, compared):
    scores = raterwatch.score(table.filter(col("rating_1").is_null()), raterwatch.fit(table)).scores
    wide = scores.pivot("case", index="candidate", values="score").join(
        table.select("candidate", "criterion").unique(), on="candidate"
    )
    matrix = wide.drop("candidate", "criterion").to_numpy()
    covariance = np.cov(matrix.T)
    alpha, r = 4 / 3 * (1 - covariance.trace() / covariance.sum()), np.corrcoef(matrix.sum(1), wide["criterion"])[0, 1]
    found = compared.sets.filter(strategy="regression").select("n", "alpha", "criterion_r", "disattenuated_r")
    assert found.rows() == [pytest.approx((60, alpha, r, r / np.sqrt(alpha * 0.9)))]


def test_each_strategy_costs_the_ratings_that_it_uses(compared):
    costs = compared.strategies.select("ratings", "ratings_for_new_case").rows()
    assert costs == [(500, 125), (360, 90), (500, 0), (0, 0), (0, 0), (180, 45)]


@pytest.mark.parametrize(
    ("first", "second", "alpha", "n", "note"),
    [([1, 2, 3], [3, 1, 2], -2, 3, "negative covariance"), ([1, 4, 2, 3, 2], [1, 4], 1, 2, "")],
)
def test_alpha_uses_complete_rows_and_explains_a_negative_value(first, second, alpha, n, note):
    rows = [
        {"record": f"{case}{i}", "case": case, "candidate": i, "beneficial": score}
        for case, scores in (("a", first), ("b", second))
        for i, score in enumerate(scores)
    ]
    (figures,) = raterwatch.compare(rows, strategies="unit").to_dict()["strategies"]
    (found,) = figures["sets"]
    assert (figures["alpha"], found["n"]) == (pytest.approx(alpha), n) and note in (found["note"] or "")
    assert figures["median_r"] is None and "median_r" in figures["undefined"]


def test_alpha_gives_the_published_answer(shared):
    scores = pl.read_csv(shared / "data/worked_examples/alpha.csv").to_numpy().astype(float)
    assert reliability.alpha(scores).value == pytest.approx(0.8016949, abs=1e-7)


def test_constant_scores_have_no_alpha_and_no_correlation():
    assert reliability.alpha(np.full((3, 2), 0.1)).value is None
    assert reliability.correlation(np.full(3, 0.1), np.arange(3.0)) is None


def test_sets_ignore_missing_cases_and_rare_combinations():
    taken = ["abc"] * 50 + ["ab"] * 9 + ["def"] * 40 + ["abcdef"] * 2 + ["a"] * 99
    assert reliability.case_sets(map(frozenset, taken)) == [list("abc"), list("def")]
