"""The analyses beyond the headline figures, and the Python API."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy.stats import pearsonr
from sklearn.metrics import confusion_matrix

import raterwatch
from raterwatch.findings import verdict
from raterwatch.simulation.programme import Simulation
from tests.support.events import event, pairs, settled


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    candidate = np.repeat(np.arange(150), 4)
    true, miss = rng.normal(2.5, 0.7, 150)[candidate], rng.normal(0, 0.3, 150)[candidate]
    h1, h2 = np.clip(np.round(true + rng.normal(0, 0.5, (2, 600))), 1, 4)
    machine = np.clip(1 + 0.6 * true + miss, 1, 4).round(4)
    columns = {
        "response": np.arange(600),
        "item": np.tile(list("abcd"), 150),
        "candidate": candidate,
        "h1": h1,
        "h2": h2,
    }
    return pd.DataFrame(
        columns | {"machine": machine, "h1_rater": np.where(candidate % 2, "ann", "bo"), "able": true > 3}
    )


@pytest.fixture(scope="module")
def results(wide):
    return raterwatch.replay(wide, groups="able", human_weight=0.75)


def sandwich(diffs, clusters):
    residuals = (diffs - diffs.mean()).groupby(clusters).sum()
    return 1.959964 * np.sqrt(len(residuals) / (len(residuals) - 1) * (residuals**2).sum()) / len(diffs)


def test_intervals_are_clustered_by_candidate(wide, results):
    row, diffs = results.administrations.row(0, named=True), wide.h1 - wide.machine
    assert row["mean_diff_high"] - row["mean_diff"] == approx(sandwich(diffs, wide.candidate))
    assert row["mean_diff_high"] - row["mean_diff"] > 1.2 * 1.96 * diffs.sem()
    means = wide.groupby("candidate")[["h1", "machine"]].mean()
    assert (row["candidate_r_low"], row["candidate_r_high"]) == approx(
        pearsonr(means.h1, means.machine).confidence_interval()
    )
    ann = wide.h1_rater == "ann"
    assert dict(results.review.rater_margins.rows())["ann"] == approx(sandwich(diffs[ann], wide.candidate[ann]))


def test_confusion_counts_match_scikit_learn(wide, results):
    expected = confusion_matrix(wide.h1, np.floor(wide.machine + 0.5), labels=[1, 2, 3, 4])
    found = np.zeros((4, 4), int)
    for h1, other, n in results.confusion.filter(against="engine").select("h1", "other", "n").rows():
        found[int(h1) - 1, int(other) - 1] += n
    assert found.tolist() == expected.tolist()


def test_boxes_are_of_candidates_means(wide, results):
    means = wide.groupby("candidate").machine.mean()
    box = results.boxes.filter(scorer="machine").select("q1", "median", "q3", "mean").row(0)
    assert box == approx((*np.percentile(means, [25, 50, 75]), means.mean()))


def test_a_contributory_score_closes_part_of_a_groups_gap(wide, results):
    able = wide[wide.able]
    contributory = 0.75 * able.h1 + 0.25 * able.machine
    assert results.groups.filter(group="true")["contributory_gap"].item() == approx((able.h1 - contributory).mean())
    assert results.responses.filter(response=str(able.response.iloc[0]))["contributory"].item() == approx(
        contributory.iloc[0]
    )


def test_a_narrow_engine_opens_a_raw_gap_that_is_not_called_bias():
    true = np.tile([1, 2, 3, 4], 150)
    results = raterwatch.replay(pl.DataFrame({"h1": true, "machine": 1.25 + true / 2, "able": true > 2}), groups="able")
    assert results.groups.filter(group="true").select("mean_diff", "standardized_gap").row(0) == approx((0.5, 0))
    assert results.firing.filter(rule="shewhart_group").height == 2
    assert any("little gap once standardized" in found.headline for found in verdict.findings(results))


def test_h2_names_the_outlier_and_far_apart_humans_need_an_adjudicator():
    rows = [
        ("a", 4, 2, 2.2, None),
        ("b", 3, 3, 1.9, None),
        ("c", 4, 3, 2, None),
        ("d", 3, 1, 3.4, 2),
        ("e", 4, None, 1, None),
    ]
    frame = pl.DataFrame(rows, ["response", "h1", "h2", "machine", "adjudicator"], orient="row", strict=False)
    results = raterwatch.replay(frame.with_columns(h1_rater=pl.lit("ann")), scale="1-4")
    assert results.disagreements.select("response", "outlier").rows() == [
        ("a", "h1"),
        ("b", "engine"),
        ("c", "neither"),
    ]
    assert results.outliers_by_rater.rows() == [("ann", 3, 1, 1, 1)]
    assert results.outliers_by_item.rows() == [("default", 3, 1, 1, 1)]
    assert results.unadjudicated["response"].to_list() == ["a"]


def test_codes_and_unpaired_scores_have_rates():
    results = raterwatch.replay(
        pl.DataFrame({"h1": ["3", "Off topic", "2", "4"], "machine": [3, 1, None, 4]}), scale="1-4"
    )
    assert results.codes.rows() == [("h1", "off topic", 1, 0.25)]
    assert results.administrations.select("coded_rate", "unpaired_rate").row(0) == (0.25, 0.25)


@pytest.mark.parametrize(("biased", "cause"), [(1, "rater"), (6, "engine")])
def test_a_gap_that_all_raters_share_is_laid_on_the_engine(biased, cause):
    events = [made for i in range(6) for made in pairs([3] * 30, [2.5 if i < biased else 3] * 30, rater=f"r{i}-")]
    assert (
        raterwatch.replay(events, scale="1-4").firing.filter(rule="rater_bias")["cause"].to_list() == [cause] * biased
    )


@pytest.mark.parametrize(("peers", "cause"), [(25, "rater"), (0, "rater or engine")])
def test_a_busy_raters_own_reads_do_not_excuse_them(peers, cause):
    events = pairs([3] * 120, [2.2] * 120, rater="busy") + [
        made for rater in "ab" for made in pairs([3] * peers, [3] * peers, rater=rater)
    ]
    assert raterwatch.replay(events, scale="1-4").firing.filter(rule="rater_bias")["cause"].to_list() == [cause]


def test_scores_that_name_no_rater_get_no_all_clear():
    for count in 40, 2:
        results = raterwatch.replay(pl.DataFrame({"h1": [1, 2, 3, 4] * count, "machine": [1.1, 2, 3, 3.9] * count}))
        said = " ".join(results.findings["headline"])
        assert set(results.findings["level"]) == {"look"}
        assert "No rater was judged" in said and ("too little to judge" in said) == (count == 2)


def test_a_gap_that_goes_without_the_flagged_raters_is_laid_on_them():
    events = [made for name in "abcd" for made in pairs([2, 3] * 20, [2, 3] * 20, rater=name)]
    results = raterwatch.replay(events + pairs([1, 2] * 20, [2, 3] * 20, rater="harsh"), scale="1-4")
    assert set(results.firing.filter(rule="mean_diff")["cause"]) == {"flagged raters"}
    assert set(results.rescores["rater"]) == {"harsh"}


def test_pandas_polars_and_files_give_the_same(wide, results, tmp_path):
    wide.to_csv(tmp_path / "wide.csv", index=False)
    wide.to_parquet(tmp_path / "wide.parquet")
    wide.to_excel(tmp_path / "wide.xlsx", index=False)
    expected = raterwatch.replay(wide).to_dict()
    for source in pl.from_pandas(wide), wide.set_index("response"), wide.to_dict("records"), *tmp_path.iterdir():
        assert raterwatch.replay(source).to_dict() == expected


def test_a_monitor_fed_in_batches_ends_where_a_replay_does():
    events = pl.concat(Simulation(administrations=2, candidates=150).events())
    monitor = raterwatch.Monitor(scale="1-4")
    for batch in events.iter_slices(1000):
        assert monitor.add(batch).is_empty()
    assert settled(monitor.results().to_dict()) == settled(raterwatch.replay(events, scale="1-4").to_dict())


def test_a_monitor_hands_back_what_it_refuses():
    monitor = raterwatch.Monitor(scale="1-4")
    assert monitor.results().overall.n == 0
    assert monitor.add([event(1, "h1", 3), event(2, "h1", 9)]).select("file", "row").rows() == [("batch 1", 2)]
    assert monitor.add([{"response": "a", "role": "h1"}])["problem"].str.starts_with("score").to_list() == [True]
    assert monitor.results().counts["rejected"] == 2


def test_a_monitor_takes_an_untimed_event_as_happening_now():
    monitor = raterwatch.Monitor(scale="1-4")
    monitor.add(pairs([1], [2], start=99))
    monitor.add([event("older", "machine", 2), {"response": "99", "role": "h1", "score": 3}])
    assert monitor.results().overall.human_mean == 3


def test_a_notebook_shows_the_verdict_as_text():
    html = raterwatch.replay(pairs([4] * 30, [2] * 30, rater="<b>x</b>"), scale="1-4")._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in html
    assert "<b>x" not in html
