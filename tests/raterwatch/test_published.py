"""Public data with right answers, and the monitoring paper's own tables."""

import json

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.stats import norm

import raterwatch

RSMTOOL = {"truncate_margin": 0.4998, "smd_denominator": "human"}


def test_ellipse_flags_the_known_raters_on_each_item(shared, cli):
    status, out, _ = cli("replay", shared / "data/ellipse/scores.csv", "--scale", "1-5", "--group", "source", "--json")
    firing = [
        alert for alert in json.loads(out)["alerts"] if alert["rule"] == "rater_item_bias" and not alert["cleared"]
    ]
    counts = dict(pl.Series([alert["item"] for alert in firing]).value_counts().rows())
    assert status == 0
    assert counts == {"Cohesion": 7, "Syntax": 5, "Phraseology": 4, "Grammar": 3, "Conventions": 3, "Vocabulary": 2}


def test_llm_rubric_gives_its_authors_figures_and_the_raters_are_not_blamed(shared):
    results = raterwatch.replay(shared / "data/llm_rubric/scores.csv", scale="1-4", groups="subset")
    row = results.group_items.filter(group="real", item="Q0").row(0, named=True)
    assert (row["n"], row["r"], row["rmse"], row["machine_mean"]) == approx(
        (223, 0.177301, 0.918676, 3.282864), abs=1e-6
    )
    assert results.flagged_raters.filter(item="Q0").select("raters", pl.col("harsh") + pl.col("lenient")).row(0) == (
        20,
        16,
    )
    assert (results.firing.filter(rule="rater_item_bias", item="Q0")["cause"] != "rater").mean() > 0.5


def test_rsmtools_figures_overall_by_subgroup_and_between_humans(shared):
    expected = json.loads((shared / "data/rsmtool/subgroups.expected.json").read_text())
    path, columns = shared / "data/rsmtool/subgroups.csv", {"response": "id", "machine": "score"}
    results = raterwatch.replay(path, columns=columns, groups=["L1", "QUESTION"], scale="1-6", **RSMTOOL)
    ours, humans = results.overall, results.overall.h1_h2
    plain, rounded = expected["overall"]["scale_trim"], expected["overall"]["scale_trim_round"]
    assert (
        ours.n,
        ours.human_mean,
        ours.human_sd,
        ours.machine_mean,
        ours.machine_sd,
        ours.r,
        -ours.smd,
        ours.rmse,
    ) == approx(
        tuple(plain[name] for name in ("N", "h_mean", "h_sd", "sys_mean", "sys_sd", "corr", "SMD", "RMSE")), abs=1e-6
    )
    assert (ours.qwk, 100 * ours.exact, 100 * ours.adjacent, ours.prmse) == approx(
        (rounded["wtkappa"], rounded["exact_agr"], rounded["adj_agr"], expected["true_score"]["PRMSE true"]), abs=1e-6
    )
    names = "N", "h1_mean", "h1_sd", "h2_mean", "h2_sd", "corr", "wtkappa", "SMD", "exact_agr", "adj_agr"
    moments = humans.n, humans.human_mean, humans.human_sd, humans.machine_mean, humans.machine_sd
    assert (*moments, humans.r, humans.qwk, -humans.smd, 100 * humans.exact, 100 * humans.adjacent) == approx(
        tuple(expected["human_human"][name] for name in names), abs=1e-6
    )
    factors = {
        "N": ("n", 1),
        "h_mean": ("human_mean", 1),
        "h_sd": ("human_sd", 1),
        "sys_mean.scale_trim": ("machine_mean", 1),
        "sys_sd.scale_trim": ("machine_sd", 1),
        "corr.scale_trim": ("r", 1),
        "RMSE.scale_trim": ("rmse", 1),
        "DSM.scale_trim": ("standardized_gap", -1),
        "exact_agr.scale_trim_round": ("exact", 100),
        "adj_agr.scale_trim_round": ("adjacent", 100),
    }
    assert results.groups.height == sum(len(groups) - 1 for groups in expected["by_subgroup"].values())
    for row in results.groups.iter_rows(named=True):
        theirs = expected["by_subgroup"][row["dimension"]][row["group"]]
        assert {name: row[own] * by for name, (own, by) in factors.items()} == approx(
            {name: theirs[name] for name in factors}, abs=1e-6
        )


def test_rsmtools_prmse_with_up_to_four_humans(shared):
    expected = json.loads((shared / "data/rsmtool/prmse.expected.json").read_text())
    results = raterwatch.replay(shared / "data/rsmtool/prmse.csv", columns={"machine": "system"}, truncate_margin="off")
    assert results.overall.prmse == approx(expected["PRMSE true"], abs=1e-6)


def test_the_worked_kappa(shared):
    results = raterwatch.replay(
        shared / "data/worked_examples/kappa.csv", columns={"h1": "rater2", "machine": "rater3"}, scale="1-6"
    )
    assert results.overall.qwk == approx(0.2297980, abs=1e-6)


def with_moments(n, human_mean, human_sd, machine_mean, machine_sd, r):
    """Scores with exactly these moments, to the thousandth of a point."""
    x = norm.ppf((np.arange(n) + 0.5) / n)
    x = (x - x.mean()) / x.std(ddof=1)
    noise = np.random.default_rng(0).normal(size=n)
    noise -= np.polyval(np.polyfit(x, noise, 1), x)
    y = r * x + np.sqrt(1 - r**2) * noise / noise.std(ddof=1)
    return pl.DataFrame({"h1": (human_mean + human_sd * x).round(3), "machine": machine_mean + machine_sd * y})


@pytest.fixture(scope="module")
def sittings(shared):
    return {
        row["administration"]: row for row in pl.read_csv(shared / "papers/administrations.csv").iter_rows(named=True)
    }


def test_the_papers_moments_give_its_shewhart_chart(sittings):
    built = pl.concat(
        with_moments(
            row["n"],
            row["h1_mean"],
            row["h1_sd"],
            row["h1_mean"] - row["mean_diff"],
            row["machine_sd"],
            row["candidate_r"],
        ).with_columns(administration=pl.lit(name))
        for name, row in sittings.items()
    )
    alerts = raterwatch.replay(built, scale="-5-10:0.001").firing.filter(rule="shewhart_administration")
    outside = dict(alerts.select("administration", "direction").rows())
    outside.pop("A", None)  # within rounding of its limit
    assert outside == dict.fromkeys("EGI", "lenient") | dict.fromkeys("FJ", "harsh")


def test_the_papers_effect_sizes_come_out_under_its_denominator(shared, sittings):
    flagged = pl.read_csv(shared / "papers/flagged_items.csv")
    parts = []
    for row in flagged.iter_rows(named=True):
        sitting = sittings[row["administration"]]
        engine = with_moments(500, row["h1_mean"], sitting["h1_sd"], row["machine_mean"], sitting["machine_sd"], 0.7)
        second = with_moments(500, row["h1_mean"], sitting["h1_sd"], row["h2_mean"], sitting["h2_sd"], 0.7)[
            "machine"
        ].round(3)
        parts.append(engine.with_columns(h2=second, administration=pl.lit(row["administration"]), item=row["item"]))
    items = raterwatch.replay(pl.concat(parts), scale="-5-10:0.001", smd_denominator="paper").items
    assert items["smd"].to_list() == approx(flagged["h1_machine_effect"].to_list(), abs=0.03)
    assert items["h1_h2_smd"].to_list() == approx(flagged["h1_h2_effect"].to_list(), abs=0.03)
