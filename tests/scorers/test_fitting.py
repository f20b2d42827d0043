import json

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler

import raterwatch
from raterwatch import InputError, Models
from raterwatch.simulation.cases import CaseSimulation
from scorers import pooling, sampling
from scorers.categories import WEIGHTED, worth
from scorers.model import STRATEGIES
from scorers.regression import Sums
from tests.support import plain_scoring, sklearn_weights

col = pl.col
ESSAY = {"features": "DISCOURSE,ORGANIZATION,GRAMMAR,MECHANICS", "columns": {"rating": "score"}}


def arrays(table, case):
    rows = table.filter(case=case).with_columns(y=pl.mean_horizontal("^rating_.$")).drop_nulls("y")
    return rows.select(WEIGHTED).to_numpy().astype(float), rows["y"].to_numpy()


def weights(model):
    return np.array([model.weights.get(name, 0) for name in WEIGHTED])


def small(n=60, **more):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"record": range(n), "beneficial": rng.poisson(3, n), "harmful": rng.poisson(1, n)})
    rating = 4 + 0.5 * col("beneficial") - 0.5 * col("harmful") + rng.normal(0, 0.3, n)
    return frame.with_columns(case=pl.lit("c"), rating=rating).with_columns(**more)


def test_regression_weights_match_scikit_learn(table):
    for case, model in raterwatch.fit(table).items():
        theirs = LinearRegression().fit(*arrays(table, case))
        assert [model.intercept, *weights(model)] == pytest.approx([theirs.intercept_, *theirs.coef_], abs=1e-9)


def test_small_sample_is_scikit_learn_on_the_records_that_sample_picks(table):
    rated = table.drop_nulls("rating_1")
    picked = rated.join(raterwatch.sample(rated, seed=3), on="record", how="semi")
    for case, model in raterwatch.fit(table, "small-sample", seed=3).items():
        assert model.ratings == 90
        assert weights(model) == pytest.approx(LinearRegression().fit(*arrays(picked, case)).coef_, abs=1e-9)


def test_mean_regression_averages_betas_and_serves_a_case_without_ratings(table):
    new = table.filter(case="asthma-1").with_columns(col("^rating_.$") * None, case=pl.lit("new"))
    models = raterwatch.fit(pl.concat([table, new], how="vertical_relaxed"), "mean-regression")
    mean = np.nanmean([sklearn_weights.betas(*arrays(table, case)) for case in table["case"].unique()], 0)
    x = new.select(WEIGHTED).to_numpy()
    expected = StandardScaler().fit_transform(x) @ mean * np.sqrt(1 - 1 / len(x))
    scores = raterwatch.score(new, models).scores
    assert scores["score"].to_numpy() == pytest.approx(expected, abs=1e-6)
    assert scores["rating"].is_null().all() and any("no calibration" in note for note in models["new"].notes)


@pytest.mark.parametrize(("strategy", "sign"), [("stratified", np.array), ("unit", np.sign)])
def test_fixed_weights_are_calibrated_by_a_least_squares_line(table, strategy, sign):
    x, y = arrays(table, "asthma-1")
    sums = x @ sign([plain_scoring.worth(name) for name in WEIGHTED])
    rated = table.filter(case="asthma-1").drop_nulls("rating_1")
    scores = raterwatch.score(rated, raterwatch.fit(table, strategy, scale="1-9")).scores
    assert scores["score"].to_list() == sums.tolist()
    assert scores["rating"].to_numpy() == pytest.approx(np.polyval(np.polyfit(sums, y, 1), sums).clip(1, 9))


def test_asap2_gives_rsmtools_betas_and_test_correlation(shared):
    folder = shared / "data/rsmtool"
    expected = json.loads((folder / "asap2.expected.json").read_text())
    models = raterwatch.fit(folder / "asap2_train.csv", scale="1-6", **ESSAY)
    betas = {row["feature"]: row["standardized"] for row in expected["model"]["betas"]}
    assert {term.feature: term.beta for term in models["default"].terms} == pytest.approx(betas, abs=0.001)
    scores = raterwatch.score(folder / "asap2_test.csv", models).scores
    r = np.corrcoef(scores["score"], pl.read_csv(folder / "asap2_test.csv")["score"])[0, 1]
    assert (scores["record"][0], r) == ("RESPONSE_1", pytest.approx(expected["test"]["corr"], abs=0.005))


def test_the_feature_table_matches_scipy(table):
    x, y = arrays(table, "asthma-1")
    rows = {row["feature"]: row for row in raterwatch.feature_table(table).filter(case="asthma-1").to_dicts()}
    own, other = (x[:, WEIGHTED.index(name)] for name in ("harmful", "beneficial"))
    found = rows["harmful"]
    assert [found["skew"], found["r"], found["sd"], found["correlations"]["beneficial"]] == pytest.approx(
        [stats.skew(own), stats.pearsonr(own, y)[0], own.std(ddof=1), stats.pearsonr(own, other)[0]]
    )
    assert rows["monitoring_low"]["r"] is rows["monitoring_low"]["skew"] is None


def test_identical_categories_get_finite_weights_and_a_note_that_names_both():
    model = raterwatch.fit(small(least_beneficial="beneficial"))["c"]
    alone = raterwatch.fit(small())["c"].weights["beneficial"]
    assert [model.weights["beneficial"], model.weights["least_beneficial"]] == pytest.approx([alone / 2] * 2)
    assert model.notes == ("collinear, so their separate weights mean little: least_beneficial, beneficial",)


def test_few_ratings_and_a_rewarded_harm_are_noted_and_pooled_refuses_the_reward():
    rewarded = small(rating=col("rating") + col("harmful"))
    assert raterwatch.fit(rewarded)["c"].notes[0].startswith("harmful is harmful but got a positive weight")
    assert raterwatch.fit(rewarded, "pooled")["c"].weights["harmful"] == 0
    assert raterwatch.fit(small(8))["c"].notes[0].startswith("too few ratings: 8 records for 2 weights")
    assert "missing-value code" in raterwatch.fit(small(rating=col("rating").shift(1, fill_value=99)))["c"].notes[-1]
    both = raterwatch.fit(pl.concat([small(), small(2, case=pl.lit("d"))]))
    assert list(both) == ["c"] and "too few ratings" in both.skipped["d"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_category_unseen_in_the_sample_is_dropped_and_flags_its_record(strategy):
    models = raterwatch.fit(small(most_harmful=0, neutral=col("record")), strategy)
    records = [{"record": i, "case": "c", "features": {"most_harmful": i, "neutral": 9 * i}} for i in (0, 1)]
    scores = raterwatch.score(records, models).scores
    assert scores["needs_review"].to_list() == [False, True] and scores["score"].n_unique() == 1
    assert scores["review"][1] == "no weight for most_harmful"


def test_filters_give_codes_and_stay_out_of_the_fit_and_ratings_are_truncated():
    rows = [{"words": 10 * i, "noise": 0, "rating": i} for i in (1, 2, 3, 4)] + [{"words": 0, "noise": 0, "rating": 4}]
    models = raterwatch.fit(rows, features="words", filters=["words < 5: blank", "noise>=1:not scorable"], scale="1-4")
    vectors = [(25, 0), (90, 0), (0, 1), (None, 2), (None, 0)]
    records = [
        {"record": i, "case": "default", "features": {"words": w, "noise": n}} for i, (w, n) in enumerate(vectors)
    ]
    found = raterwatch.score(records, models)
    expected = [(2.5, 2.5, None), (9, 4, None), (None, None, "blank"), (None, None, "not scorable")]
    assert found.scores.select("score", "rating", "code").rows() == expected
    assert found.rejected["problem"].to_list() == ["words: is missing, and the model needs it"]
    assert raterwatch.explain(records, models, record="2")["rule"][0] == "words < 5"


def test_clusters_are_as_tight_as_scikit_learns_and_each_is_drawn_from(table):
    x, _ = arrays(table, "asthma-1")
    z = StandardScaler().fit_transform(x)
    labels = sampling.cluster(x, np.ones((8, len(x)), bool), 10, np.random.default_rng(0))
    ours = [sum(((z[each == k] - z[each == k].mean(0)) ** 2).sum() for k in set(each)) for each in labels]
    assert np.mean(ours) < 1.06 * np.mean([KMeans(10, n_init=1, random_state=i).fit(z).inertia_ for i in range(8)])
    assert raterwatch.sample(table, 10).group_by("case").agg(col("cluster").n_unique())["cluster"].to_list() == [10] * 4
    assert raterwatch.sample(table, 20).equals(raterwatch.sample(table.reverse(), 20))
    assert not raterwatch.sample(table, 20).equals(raterwatch.sample(table, 20, seed=1))


def test_pooled_is_bounded_ridge_regression_toward_the_prior(table, monkeypatch):
    monkeypatch.setattr(pooling, "_OWN_ROUNDS", 0)
    x, y = (each[:20] for each in arrays(table, "asthma-1"))
    signs = np.sign(worth(WEIGHTED))
    prior, noise = pooling.Prior(0.01 * signs, np.full(14, 4.0)), np.sqrt(y.var(ddof=1) / 3)
    design = np.vstack([(x - x.mean(0)) / noise, np.eye(14) / 2])
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    theirs = optimize.lsq_linear(design, np.r_[(y - y.mean()) / noise, prior.mean / 2], bounds, method="bvls").x
    ours = pooling.shrink(Sums.of(x, y, np.ones((1, 20), bool)), prior, worth(WEIGHTED)).weights[0]
    assert (theirs == 0).any() and ours == pytest.approx(theirs * x.any(0), abs=1e-5)


def test_pooled_learns_from_the_other_cases():
    def median(frame, strategy):
        found = raterwatch.compare(frame, strategies=strategy, small_sample=20, pooled_sample=20)
        return found.strategies["median_r"].item()

    table = CaseSimulation(cases=12, rated=120, candidates=0, spread=0.1).table()
    alone = np.median([median(case, "pooled") for case in table.partition_by("case")])
    assert median(table, "pooled") > alone > median(table, "small-sample") + 0.05


def test_model_files_stay_in_their_folder_and_refuse_silent_edits(tmp_path):
    names = ["../x", "X", "x", "a" * 400, "肺炎"]
    models = raterwatch.fit(pl.concat(small(case=pl.lit(name)) for name in names))
    paths = models.save(tmp_path / "models")
    assert sorted(tmp_path.rglob("*.*")) == sorted(paths) and len({path.name.lower() for path in paths}) == 5
    assert dict(Models.load(tmp_path / "models")) == dict(models)
    paths[0].write_text(json.dumps(json.loads(paths[0].read_text()) | {"intercept": 0}))
    with pytest.raises(InputError, match="changed after fitting"):
        Models.load(tmp_path / "models")


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (small(harmful=pl.lit("x")), {}, "row 1: harmful: 'x' is not a number"),
        (small(harmful=None), {}, "row 1: harmful: is empty"),
        (small(harmful=-1), {}, "row 1: harmful: '-1.0' is not a count"),
        (small(record=7), {}, "row 2: record: '7' is in its case twice"),
        (small(rating=99), {"scale": "1-9"}, "rating: '99.0' is outside the scale 1-9"),
        (small(most_harmfull=1), {}, "did you mean 'most_harmful'"),
        (small().rename({"case": "Case name"}), {}, "--column case=NAME"),
        (small().drop("rating"), {}, "--column rating=NAME"),
        (small(), {"features": "length"}, "no column 'length'"),
        (small(), {"features": "rating"}, "cannot be the name of a feature"),
        (small(length=1), {"features": "length", "strategy": "unit"}, "'length' is not one"),
        (small(), {"filters": "harmful > 1: lost"}, "the code must be one of"),
        (small(), {"strategy": "best"}, "is not one of regression"),
        (small().clear(), {}, "no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_that_cannot_be_fitted_is_refused_with_its_cause(frame, options, message):
    with pytest.raises(InputError, match=message):
        raterwatch.fit(frame, **options)
