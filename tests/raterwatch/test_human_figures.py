"""Agreement with co-readers, Rasch measures, and engines side by side."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from scipy.stats import bootstrap, pearsonr
from sklearn.metrics import cohen_kappa_score

import raterwatch
from raterwatch.web import report
from tests.support.pools import Pool

col = pl.col
STEPS = np.array([0, -1.5, 0, 1.5]).cumsum()


def rated(rng, severity, readers, items=4, prefix=""):
    """Scores from 0 to 3 by the Rasch model. `readers` has the raters of each candidate."""
    candidate, seat, item = np.indices((*readers.shape, items)).reshape(3, -1)
    rater = readers[candidate, seat]
    logits = rng.normal(0, 1.2, len(readers))[candidate] - np.linspace(-0.5, 0.5, items)[item] - severity[rater]
    chances = softmax(np.outer(logits, range(4)) - STEPS, axis=1)
    score = (rng.random(len(rater))[:, None] > chances.cumsum(axis=1)).sum(axis=1)
    rows = pl.DataFrame({"response": candidate, "item": item, "rater": rater, "score": score, "role": "human"})
    return rows.with_columns(pl.format(prefix + "{}", col(name)).alias(name) for name in ("response", "rater"))


def two_of(rng, raters, candidates):
    return rng.random((candidates, raters)).argsort(axis=1)[:, :2]


def by_number(results):
    return results.raters.sort(col("rater").cast(int))


def test_published_severities(shared):
    found = by_number(raterwatch.replay(shared / "data/writing/ratings.csv", scale="0-3"))
    published = pl.read_csv(shared / "data/writing/severities.csv")["severity"]
    assert found["severity"].to_list() == pytest.approx(published.to_list(), abs=0.04)
    assert found["severity_se"].to_list() == pytest.approx([0.052] * 21, abs=0.002)
    assert (found["infit"][0], found["infit"][20]) == pytest.approx((0.59, 1.29), abs=0.01)
    raw = pl.read_csv(shared / "data/writing/ratings.csv").group_by("rater").agg(col("score").mean()).sort("rater")
    assert found["fair_average"].to_list() == pytest.approx(raw["score"].to_list(), abs=0.01)  # all read everyone


def test_the_fit_is_scipys_maximum_of_the_likelihood():
    rng = np.random.default_rng(1)
    scores = rated(rng, np.linspace(-1, 1, 5), two_of(rng, 5, 40), items=3)
    candidate, item, rater, score = (
        scores[name].cast(int).to_numpy() for name in ("response", "item", "rater", "score")
    )

    def log_chances(values):
        ability, severity, easiness = np.split(values, [40, 45])
        return log_softmax(np.outer(ability[candidate] - severity[rater], range(4)) + easiness.reshape(3, 4)[item], 1)

    best = minimize(lambda x: 0.01 * x[:45] @ x[:45] - log_chances(x)[range(240), score].sum(), np.zeros(57)).x
    chances = np.exp(log_chances(best))
    mean = chances @ range(4)
    variance, squares = chances @ np.arange(4) ** 2 - mean**2, (score - mean) ** 2
    found = by_number(raterwatch.replay(scores, scale="0-3"))
    assert found["severity"].to_list() == pytest.approx((best[40:45] - best[40:45].mean()) * 5 / 6, abs=0.01)
    assert found["infit"].to_list() == pytest.approx(
        np.bincount(rater, squares) / np.bincount(rater, variance), abs=0.01
    )
    assert found["outfit"].to_list() == pytest.approx(
        np.bincount(rater, squares / variance) / np.bincount(rater), abs=0.01
    )


@pytest.mark.parametrize("items", [1, 2, 4])
def test_two_of_sixty_raters_for_each_candidate_recover_the_true_severities(items):
    rng = np.random.default_rng(2)
    true = rng.normal(0, 0.6, 60)
    true -= true.mean()
    found = by_number(raterwatch.replay(rated(rng, true, two_of(rng, 60, 12_000 // items), items), scale="0-3"))
    errors = (found["severity"] - true) / found["severity_se"]
    assert np.polyfit(true, found["severity"], 1)[0] == pytest.approx(1, abs=0.05 if items > 1 else 0.2)
    assert pearsonr(true, found["severity"])[0] > 0.96 and 0.7 < errors.std() < 1.3
    assert set(found["subset"]) == {1}


def test_unlinked_halves_are_subsets_each_centred_on_zero_and_a_lone_rater_has_none():
    rng = np.random.default_rng(3)
    halves = [
        rated(rng, rng.normal(size=size), two_of(rng, size, 300), prefix=name) for name, size in (("a", 6), ("b", 8))
    ]
    results = raterwatch.replay(*halves, rated(rng, np.zeros(1), np.zeros((50, 1), int), prefix="c"), scale="0-3")
    assert results.raters["subset"].to_list() == [2] * 6 + [1] * 8 + [None]
    assert results.raters.group_by("subset").agg(col("severity").sum())["severity"].abs().max() < 1e-9
    assert "severities compare only within one" in (page := report.render(results)) and "Subset 2" in page


def test_raters_who_never_share_an_item_are_not_compared():
    rng = np.random.default_rng(4)
    scores = rated(rng, np.zeros(4), np.tile(range(4), (100, 1)), items=2)
    scores = scores.filter(col("rater").cast(int) // 2 == col("item"))
    assert raterwatch.replay(scores, scale="0-3").raters["subset"].to_list() == [1, 1, 2, 2]


@pytest.mark.parametrize("scale", ["0-100", "1-6:0.5"])
def test_any_scale_and_a_rater_who_always_gives_the_lowest_score_have_finite_measures(scale):
    pool = Pool(raters=6, responses=600, second=1, scale=scale, read_sd=0.3 if scale != "0-100" else 6)
    found = pool.replay(pool.shifted(-1000, 0)).raters
    assert found["severity"].is_finite().all() and found["severity"].arg_max() == found["fair_average"].arg_min() == 0


def test_six_engines_stand_side_by_side_against_the_humans(cli, tmp_path):
    pool, rng = Pool(responses=1500, items=1), np.random.default_rng(5)
    events = pool.events(reads := pool.reads()).filter(role="h1")
    engines = {
        f"judge {i}": (reads["true"] + rng.normal(i / 10, 0.2 + i / 10, 1500)).clip(1, 6).round(3) for i in range(6)
    }
    theirs = (
        events.with_columns(role=pl.lit("machine"), rater=pl.lit(name), score=each) for name, each in engines.items()
    )
    pl.concat([events, *theirs]).write_parquet(path := tmp_path / "scores.parquet")
    found = json.loads(cli("replay", path, "--scale", "1-6", "--json")[1])
    assert [row["engine"] for row in found["engines"]] == [found["engine"], *found["other_engines"]] == list(engines)

    def kappa(human, engine):
        return cohen_kappa_score(human.astype(int), np.floor(engine + 0.5).astype(int), weights="quadratic")

    for row, engine in zip(found["engines"], engines.values(), strict=True):
        pair = events["score"].to_numpy(), engine.to_numpy()
        assert [row[key] for key in ("n", "mean_diff", "r", "qwk")] == pytest.approx(
            [1500, np.subtract(*pair).mean(), pearsonr(*pair)[0], kappa(*pair)]
        )
    low, high = bootstrap(pair, kappa, paired=True, n_resamples=300, method="basic", rng=0).confidence_interval
    assert row["qwk_high"] - row["qwk_low"] == pytest.approx(high - low, rel=0.35)
    assert cli("replay", path, "--scale", "1-6")[1].count("judge 5") == 2  # named as not counting, and in the table
