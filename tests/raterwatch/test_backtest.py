"""`python -m benchmarks.backtest` checks the intervals on far more programmes."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2

from raterwatch import backtesting
from tests.support.pools import Pool

col = pl.col


@pytest.fixture(autouse=True)
def fewer_deals(monkeypatch):
    monkeypatch.setattr(backtesting, "FAIR_READS", 300_000)
    monkeypatch.setattr(backtesting, "SHIFTED_READS", 150_000)


@pytest.mark.parametrize("evidence", [{}, {"engine_sd": None, "second": 1}], ids=str)
def test_it_foretells_the_false_pages_of_fair_programmes_although_its_own_has_a_drifter(evidence):
    shape, hasty = {"raters": 30, "responses": 20_000, **evidence}, {"drift": {"limit": 6}}
    pool = Pool(0, **shape)
    found = pool.replay(pool.shifted(0.8, 3, since=500), **hasty).backtest().to_dict()
    fair = [Pool(seed, **shape).replay(**hasty) for seed in range(1, 13)]
    pages = sum(each.alerts.filter(rule="rater_drift").height for each in fair)
    low, high = chi2.ppf([0.025, 0.975], [2 * pages, 2 * pages + 2]) / 2 / (12 * found["reads"] / 1000)
    assert (
        pages > 10 and low < found["false_pages_per_1000_reads_high"] and found["false_pages_per_1000_reads_low"] < high
    )


def test_the_command_gives_each_limit_with_its_config_line(cli, tmp_path):
    pool = Pool(responses=20_160)  # two weeks
    pool.events(pool.reads()).write_parquet(path := tmp_path / "scores.parquet")
    (config := tmp_path / "c.toml").write_text('scale = "1-6"\ndrift.limit = 7')
    found = json.loads(cli("backtest", path, "--config", config, "--json")[1])
    limits = pl.DataFrame(found["limits"])
    assert (found["config"], found["weeks"]) == ("drift.limit = 7", pytest.approx(2, abs=0.001))
    assert limits["limit"].to_list() == [6, 7, 8, 10, 12, 14] and limits["median_reads_to_notice"].is_sorted()
    assert 18 < limits["median_reads_to_notice"][3] < 30  # at a limit of 10 and an allowance of 0.5, in theory 21
    count, exposure = limits["false_pages"][0], found["deals"] * found["weeks"]
    exact = np.array([count, *chi2.ppf([0.025, 0.975], [2 * count, 2 * count + 2]) / 2]) / exposure
    assert count > 5 and limits.select("^false_pages_per_week.*$").row(0) == pytest.approx(exact, rel=0.01)
    assert "drift.limit = 12" in cli("backtest", path, "--config", config)[1]


def test_a_deal_keeps_a_raters_reads_of_a_candidate_together_and_coreaders_apart():
    history = backtesting._History(Pool(raters=6, responses=900, items=3, traits=True, second=1).replay().replica)
    dealt = history.deal(np.random.default_rng(0))
    rows = pl.DataFrame({name: dealt[name].copy() for name in ("candidate", "rater", "partner")})
    assert (
        set(rows.group_by("candidate", "rater").len()["len"]) == {3}
        and (dealt["rater"] != history.reads["rater"]).any()
    )
    assert set(rows.select("candidate", "rater").rows()) == set(rows.select("candidate", "partner").rows())


@pytest.mark.parametrize(
    ("columns", "cause"), [("h1_rater", "too few other raters"), ("note", "no human score says who")]
)
def test_reads_that_cannot_be_judged_are_refused_and_not_said_to_be_safe(cli, tmp_path, columns, cause):
    (path := tmp_path / "s.csv").write_text(f"h1,{columns},machine\n" + "1,a,1.2\n3,b,2.5\n" * 200)
    status, _, said = cli("backtest", path, "--scale", "1-4")
    assert status == 2 and cause in said
