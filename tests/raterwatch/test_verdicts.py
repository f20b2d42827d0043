"""No false all-clear and no false blame, under default settings. The data are simulated unless they are named."""

import numpy as np
import polars as pl
import pytest

import raterwatch
from raterwatch.simulation.programme import Simulation
from streams.scale import Scale
from tests.support.events import event, pairs
from tests.support.pools import Pool

col = pl.col


def blamed(results):
    return set(results.firing.filter(cause="rater")["rater"])


def paged(results):
    return set(results.alerts.filter(rule="rater_drift")["rater"])


def finding(results, words):
    """The one whose headline has these words."""
    found = results.findings.filter(col("headline").str.contains(words, literal=True))
    assert found.height == 1 and "fine" not in results.findings["level"], results.findings.rows()
    return found.row(0, named=True)


def coverage(results, rule):
    return results.coverage.row(by_predicate=col("rule") == rule, named=True)


@pytest.mark.parametrize("pool", [Pool(engine_sd=0.2, read_sd=0.2), Pool(engine_sd=None, second=1, read_sd=0.15)])
def test_a_fair_programme_that_was_tested_gets_the_all_clear_alone(pool):
    results = pool.replay(thresholds={"smd": 0.2})
    ((level, headline, detail),) = results.findings.select("level", "headline", "detail").rows()
    drift = coverage(results, "rater_drift")
    assert (level, headline) == ("fine", "Nothing needs attention") and f"{drift['judged']:,} of" in detail
    assert drift["judged"] + drift["unjudged"] == pool.reads().height > drift["judged"] >= 0.9 * pool.reads().height


def test_with_no_engine_a_lenient_a_random_and_a_constant_rater_are_named():
    pool = Pool(raters=12, responses=1500, second=1, engine_sd=None)
    reads = pool.shifted(1.5, 0)
    random = pl.Series(np.random.default_rng(0).uniform(0.5, 6.5, reads.height))
    results = pool.replay(reads.with_columns(seen=pl.when(who=1).then(random).when(who=2).then(3).otherwise("seen")))
    assert blamed(results) == {"r0", "r1", "r2"}
    rules = set(results.firing.select("rater", "rule").rows())
    assert rules >= {
        ("r0", "rater_drift"),
        ("r0", "rater_coread_bias"),
        ("r1", "rater_erratic"),
        ("r2", "rater_central"),
    }
    assert set(results.findings["rater"]) >= {"r0", "r1", "r2"}


def test_on_an_item_with_no_engine_a_rater_is_judged_by_second_readers_and_adjudications_are_counted():
    pool, lone = Pool(second=0.4), col("item") == "3"
    reads = pool.shifted(1.3, 5, where=lone).with_columns(machine=pl.when(~lone).then("machine"))
    results = pool.replay(reads)
    assert blamed(results) == {"r5"}
    assert ("rater_coread_bias", "3") in results.firing.filter(rater="r5").select("rule", "item").rows()
    seats = pool.events(reads).pivot("role", index="response", values="score")
    waiting = seats.filter((col("h1") - col("h2")).abs() > 1).height
    assert waiting > 5 and finding(results, f"{waiting} responses await adjudication")


def test_a_rater_who_has_recovered_leaves_rescores_outstanding_until_they_are_done():
    pool = Pool(raters=10, responses=10_000, engine_sd=0.2, read_sd=0.2)
    events = pool.events(pool.shifted(-1, 3, since=100, where=col("number") < 215))
    options = {"scale": "1-6", "thresholds": {"smd": 0.2}}
    results = raterwatch.replay(events, **options)
    assert results.firing.is_empty() and results.rescores.height >= 115
    assert finding(results, f"{results.rescores.height} reads in doubt await rescoring")["rater"] == "r3"
    again = events.join(results.rescores, on="response", how="semi").filter(role="machine")
    again = again.with_columns(
        col("score").round(), col("time") + pl.duration(days=30), role=pl.lit("h1"), rater=pl.lit("lead")
    )
    assert raterwatch.replay(events, again, **options).findings["level"].to_list() == ["fine"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("gap", [0.8, -2])
@pytest.mark.parametrize("evidence", [{}, {"second": 1, "engine_sd": None}, {"second": 0.3}], ids=str)
def test_of_three_raters_only_the_one_who_is_off_is_paged(seed, gap, evidence):
    pool = Pool(seed, raters=3, responses=640, items=1, **evidence)
    results = pool.replay(pool.shifted(gap, 1, since=seed % 2 * 100))
    assert paged(results) == blamed(results) == {"r1"}


def test_two_raters_beside_an_engine_are_not_tested_and_it_says_why():
    pool = Pool(raters=2, responses=430, items=1)
    results = pool.replay(pool.shifted(0.8, 1))
    assert not paged(results) and not blamed(results)
    assert "too few other raters" in finding(results, "Raters were not tested for drift")["detail"]
    assert set(results.firing.filter(rater="r1")["cause"]) == {"rater or engine"}


@pytest.mark.parametrize("since", [0, 700])
def test_two_raters_who_read_only_with_each_other_differ_and_neither_is_blamed(since):
    pool = Pool(raters=8, responses=3200, items=1, second=1, engine_sd=None)
    partner = col("who").filter(role="h1").first().over("response").xor(1)
    reads = pool.reads().with_columns(who=pl.when(role="h1").then("who").otherwise(partner))
    off = (col("who") == 2) & (pl.int_range(pl.len()).over("who") >= since)
    results = pool.replay(reads.with_columns(col("seen") + off))
    assert not paged(results) and not blamed(results)
    assert sorted(results.firing.filter(rule="raters_differ").select("rater", "about").rows()) == [
        ("r2", "r3"),
        ("r3", "r2"),
    ]
    assert "r2" in finding(results, "2 raters are apart from the one colleague")["detail"]
    assert "reads only with one other" in finding(results, "tested for drift")["detail"]


@pytest.mark.parametrize("who", [0, 4])
def test_where_one_leader_reads_behind_everyone_the_one_who_moves_is_paged(who):
    pool = Pool(raters=10, responses=3000, items=1, second=1, engine_sd=None)
    reads = pool.reads().with_columns(who=pl.when(role="h2").then(0).otherwise(col("who").clip(1)))
    results = pool.replay(reads.with_columns(col("seen") + ((col("who") == who) & (col("index") > 1000))))
    assert paged(results) == blamed(results) == {f"r{who}"}


@pytest.mark.parametrize("order", ["response", "rater"])
def test_a_file_without_times_says_that_row_order_stood_for_time(order):
    pool = Pool(engine_sd=0.2, read_sd=0.2)
    events = pool.events(pool.shifted(0.7, 0, since=170)).drop("time").sort(order, maintain_order=True)
    assert (
        "changed along the way" in finding(raterwatch.replay(events, scale="1-6"), "Row order stood for time")["detail"]
    )


def seeded(rater, misses):
    experts = [event(f"s{i}", "expert", 3, i) for i in range(len(misses))]
    return experts + [event(f"s{i}", "h1", 3 + miss, i, rater=rater) for i, miss in enumerate(misses)]


def test_failing_trainees_are_flagged_with_their_misses():
    events = seeded("ann", [0] * 4 + [1, -1] * 18) + seeded("bo", [2] * 10) + seeded("cy", [0, 0, 1, 0] * 10)
    results = raterwatch.replay(events + seeded("di", [0, 0, 0, -1] * 10), scale="1-6")
    assert set(results.firing.filter(rule="rater_accuracy", cause="rater")["rater"]) == {"ann", "bo"}
    assert dict(results.seeded_misses["rater"].value_counts().rows()) == {"ann": 36, "bo": 10, "cy": 10, "di": 10}
    assert results.reads("bo").select("score", "expert", "residual").rows() == [(5, 3, 2)] * 10


def test_seeded_responses_that_everyone_misses_blame_nobody():
    results = raterwatch.replay([made for rater in "abcd" for made in seeded(rater, [1] * 60)], scale="1-4")
    assert results.firing.filter(rule="rater_accuracy").height == 4 and not blamed(results) and not paged(results)


def test_a_drift_that_only_seeded_responses_show_is_paged():
    rng = np.random.default_rng(0)
    misses = {rater: rng.choice([-1, 0, 1], 200, p=[0.1, 0.8, 0.1]) for rater in "abcde"}
    misses["c"][120:] += 1
    events = [made for rater, own in misses.items() for made in seeded(rater, own.tolist())]
    assert paged(raterwatch.replay(events, scale="1-6")) == {"c"}


def test_a_wide_standardized_gap_behind_a_small_raw_one_is_a_finding():
    pool, able = Pool(responses=4410, engine_sd=0.1, scale="1-9"), col("index") % 10 == 0
    reads = pool.reads().with_columns(col("seen", "true") + 1.4 * able, **{"groups.school": able.cast(pl.String)})
    results = pool.replay(reads.with_columns(machine=col("machine") * 0.6 + 2.1 + 1.3 * able))
    group = results.groups.row(by_predicate=col("group") == "true", named=True)
    assert abs(group["mean_diff"]) < 0.1 and abs(group["standardized_gap"]) > 0.3
    assert "true" not in results.firing["group"]
    assert finding(results, "1 school group higher than humans do, once standardized")["group"] == "true"


def test_a_raw_gap_that_reverses_once_standardized_says_so():
    results = raterwatch.replay(pl.concat(Simulation(seed=1).events()), scale="1-4")
    group = results.groups.row(by_predicate=col("group") == "Japanese", named=True)
    assert group["mean_diff"] < 0 < 0.15 < group["standardized_gap"]
    (said,) = results.findings.filter(col("detail").str.contains("Japanese")).rows(named=True)
    assert "reverses" in said["detail"] and "lower than humans do" in said["headline"]


def test_an_engine_that_has_stopped_is_a_finding():
    pool = Pool(responses=4600, engine_sd=0.2, read_sd=0.2)
    results = pool.replay(pool.reads().with_columns(machine=pl.when(col("index") < 4200).then("machine")))
    stopped = finding(results, "The engine's scores have stopped")
    assert stopped["level"] == "act" and "400 reads" in stopped["detail"]


def queue(seed, since):
    """Rater 0 gets one language, which the engine scores 0.6 too low. Nobody else has it as a first read."""
    pool = Pool(seed, responses=6000, second=0.2)
    theirs = ((col("who") == 0) & (col("number") >= since)).filter(role="h1").first().over("response")
    language = pl.when(theirs).then(pl.lit("Korean")).otherwise(pl.format("l{}", col("index") % 5))
    return pool, pool.reads().with_columns(col("machine") - 0.6 * theirs, **{"groups.language": language})


@pytest.mark.parametrize("seed", range(8))
def test_a_queue_from_a_group_that_the_engine_scores_low_is_the_engines_fault(seed):
    pool, reads = queue(seed, since=seed % 2 * 100)
    results = pool.replay(reads)
    assert not paged(results) and not blamed(results)
    assert results.firing.filter(rater="r0", rule="rater_bias").select("cause", "about").rows() == [
        ("group", "language Korean")
    ]
    assert (
        "Likely cause: the engine, on language Korean"
        in finding(results, "the engine has on language Korean")["detail"]
    )


@pytest.mark.parametrize("seed", range(8))
def test_where_no_event_names_the_group_the_coreaders_still_decide(seed):
    pool, reads = queue(seed, since=0)
    results = pool.replay(reads.drop("groups.language"))
    assert "rater_bias" in results.firing.filter(rater="r0")["rule"]
    assert "rater_drift" not in results.firing["rule"] and not blamed(results)


@pytest.mark.parametrize("seed", range(3))
def test_under_a_shifted_engine_no_rater_is_blamed_or_has_a_rescore_list(seed):
    pool = Pool(seed, responses=8000)
    results = pool.replay(pool.reads().with_columns(col("machine") + 0.5 * (col("index") > 5000)))
    warned = results.firing.drop_nulls("rater")
    assert warned["rater"].n_unique() == 20 and warned["muted"].all() and set(warned["cause"]) == {"engine"}
    assert results.rescores.is_empty() and results.rescore("r0").is_empty() and not results.findings["rater"].count()
    assert f"mutes {warned.height} warnings" in finding(results, "moved apart on every item")["detail"]


def test_whichever_engine_scores_the_same_raters_are_blamed_where_all_read_together(shared):
    scores = pl.read_csv(shared / "data/writing/ratings.csv").filter(col("rater") <= 13, col("response") < 200)
    means, found = scores.group_by("response", "item", maintain_order=True).agg(col("score").mean()), []
    for seed, (offset, sd) in enumerate([(0, 0.2), (0.4, 0.3), (-0.4, 0.3), (0.2, 0.8), (-0.7, 0.5), (0.1, 0.1)]):
        noise = pl.Series(np.random.default_rng(seed).normal(offset, sd, means.height))
        engine = means.with_columns((col("score") + noise).clip(0, 3), role=pl.lit("machine"))
        results = raterwatch.replay(scores, engine, scale="0-3")
        found.append((blamed(results), paged(results), results.firing["rater"].n_unique()))
    assert len({flagged for *_, flagged in found}) > 1
    assert all(len(each[0] ^ found[0][0]) <= 2 and each[1] == found[0][1] for each in found), found


@pytest.mark.parametrize("second", [0, 0.2, 0.6, 1])
def test_a_lenient_team_is_named_as_the_team(second):
    pool = Pool(responses=8000, second=second)
    team = pl.format("t{}", col("who").filter(role="h1").first().over("response") // 4)
    results = pool.replay(pool.shifted(0.35, 0, 1, 2, 3).with_columns(**{"groups.team": team}))
    assert results.firing.filter(group="t0")["cause"].to_list() == ["team"]
    assert finding(results, "team t0 are lenient as a team") and blamed(results) <= {"r0", "r1", "r2", "r3"}
    assert not results.findings["headline"].str.contains("The engine scores").any()


@pytest.mark.parametrize("scale", ["1-4", "1-10", "0-100", "0-1:0.1"])
def test_one_programme_on_any_scale_blames_the_planted_raters_and_hardly_any_other(scale):
    simulation = Simulation(seed=7, administrations=4, raters=110, scale=Scale.parse(scale))
    results = raterwatch.replay(pl.concat(simulation.events()), scale=scale)
    planted = set(simulation.planted()["rater"])
    assert planted <= blamed(results) and len((blamed(results) | paged(results)) - planted) <= 2
    assert "engine_shift" not in results.alerts["rule"]


def test_thresholds_and_the_adjudication_gap_follow_each_items_scale():
    def firing(gap, **options):
        events = pairs([50] * 30, [50 - gap] * 30, rater="a", item="wide")
        return set(raterwatch.replay(events, scale="1-4", items={"wide": {"scale": "0-100"}}, **options).firing["rule"])

    assert (firing(5.9), firing(6)) == (set(), {"rater_bias", "rater_item_bias"})
    assert firing(0.5, thresholds={"bias": 0.5}) == {"rater_bias", "rater_item_bias"}
    seconds = pl.DataFrame({"h1": [50, 50, 50], "h2": [52, 70, 71]})
    assert raterwatch.replay(seconds, scale="0-100").unadjudicated["h2"].to_list() == [71]
    assert raterwatch.replay(pl.DataFrame({"h1": [0], "h2": [1]}), scale="0-1").unadjudicated.is_empty()


def test_an_administrations_mean_difference_weighs_items_to_the_programmes_scale():
    def judged(gap):
        events = pairs([2] * 100, [2] * 100, item="narrow") + pairs([50] * 100, [50 - gap] * 100, item="wide")
        firing = raterwatch.replay(events, scale="1-4", items={"wide": {"scale": "0-100"}}).firing
        return firing.filter(col("item").is_null(), rule="mean_diff")["value"].to_list()

    assert (judged(5), judged(8)) == ([], [pytest.approx(8 / 20 / 2)])


def test_a_drift_pages_alike_on_a_tenth_of_the_scale():
    pool = Pool(scale="0-10", read_sd=0.8, engine_sd=0.6)
    events = pool.events(pool.shifted(1.5, 4, since=100))
    tenth = raterwatch.replay(events.with_columns((col("score") / 10).round(6)), scale="0-1:0.1")
    assert paged(tenth) == paged(raterwatch.replay(events, scale="0-10")) == {"r4"}
    assert "engine_shift" not in tenth.alerts["rule"]


def test_real_judges_are_blamed_only_where_coreads_bear_it_out(shared):
    results = raterwatch.replay(shared / "data/llm_rubric/scores.csv", scale="1-4")
    scores = pl.read_csv(shared / "data/llm_rubric/scores.csv").filter(role="human")
    scores = scores.unique(["response", "item", "rater"], keep="last")
    others = (col("score").sum().over("response", "item") - col("score")) / (pl.len().over("response", "item") - 1)
    gaps = scores.with_columns(gap=(col("score") - others).fill_nan(None))
    alerts = results.firing.filter(col("direction").is_not_null(), cause="rater")
    assert 0 < alerts["rater"].n_unique() < results.firing["rater"].n_unique() * 0.6
    for rater, item, value in alerts.select("rater", "item", "value").rows():
        own = gaps.filter((col("item") == item) if item else True, rater=rater)
        assert own["gap"].mean() * np.sign(value) > 0.15, (rater, item)
    assert "engine_scale" not in results.alerts["rule"]


def test_one_items_gap_is_given_as_that_items():
    pool = Pool(responses=8000)
    results = pool.replay(pool.shifted(0.6, 0, where=col("item") == "2"))
    assert results.firing.filter(rater="r0").select("rule", "item").rows() == [("rater_item_bias", "2")]
    assert "of item 2" in finding(results, "1 rater is lenient")["detail"]


def test_two_real_experts_who_are_a_point_under_the_others_are_named_as_harsh(shared):
    results = raterwatch.replay(shared / "data/speechocean762/ratings.csv", scale="0-10")
    assert set(results.firing.filter(cause="rater", direction="harsh")["rater"]) == {"expert_4", "expert_5"}
    said = " ".join(
        results.findings.filter(col("headline").str.contains("harsh"))
        .select(col("headline") + col("detail"))
        .to_series()
    )
    assert "expert_4" in said and "expert_5" in said


def test_a_sheet_of_two_humans_needs_no_engine_column():
    sheet = pl.DataFrame({"h1": [1, 3], "h2": [2, 3], "h1_rater": "a", "h2_rater": "b", "comment": "none"})
    assert raterwatch.replay(sheet, scale="1-4").raters["coread_gap"].to_list() == [-0.5, 0.5]


def test_an_item_too_small_to_judge_has_no_vote(shared):
    results = raterwatch.replay(shared / "cases/item-of-one.csv", scale="1-5")
    assert results.overall.mean_item_qwk < 0.5 and "qwk" not in results.alerts["rule"]


def test_a_failed_judges_zeros_are_refused(shared):
    results = raterwatch.replay(shared / "cases/judge-failed-150.csv", scale="1-5")
    assert (results.overall.mean_diff, results.counts["rejected"]) == (pytest.approx(0.015, abs=0.001), 14)
    assert results.firing.is_empty()


@pytest.mark.parametrize("factor", [1, 100])
def test_an_engine_on_another_scale_is_one_finding(shared, factor):
    scores = pl.read_csv(shared / "cases/judge-0to1-150.csv").with_columns(col("machine") * factor)
    results = raterwatch.replay(scores, scale="1-5")
    assert finding(results, "The engine seems to use another scale")["level"] == "act"
    assert results.findings.filter(level="act").height == 1 and not blamed(results)
    assert not results.findings["headline"].str.contains("Humans and the engine|rater is|raters are|not be used").any()


def test_a_rater_who_gives_every_trait_the_same_score_has_a_halo():
    pool = Pool(items=5, traits=True, responses=5000, engine_sd=None, read_sd=0.8)
    reads = pool.reads().with_columns(seen=pl.when(who=3).then(col("seen").mean().over("response")).otherwise("seen"))
    results = pool.replay(reads)
    assert results.firing.select("rule", "rater", "value").rows() == [("rater_halo", "r3", 1)]
    profiles = (
        pool.events(reads).filter(rater="r0").group_by("response", maintain_order=True).agg(col("score").n_unique())
    )
    assert results.raters["halo"][0] == pytest.approx((profiles["score"][:-1] == 1).mean())  # the last may go on


def test_two_humans_who_agree_too_little_on_an_item_are_a_finding():
    pool = Pool(second=0.5, read_sd=0.15, engine_sd=None)
    noise = pl.Series(np.random.default_rng(0).normal(size=pool.reads().height))
    results = pool.replay(pool.reads().with_columns(col("seen") + noise * (col("item") == "1")))
    assert finding(results, "Two humans agree too little on 1 item")["item"] == "1"


def test_each_phase_of_a_shewhart_chart_has_its_own_centre():
    events = pl.concat(Simulation(administrations=4, engine_shift=-0.2, harsh=0, lenient=0, drifting=0).events())
    names = events["administration"].unique().sort()
    one = raterwatch.replay(events, scale="1-4")
    phased = raterwatch.replay(events, scale="1-4", shewhart={"phases": {names[2]: 0.3}, "center": -0.05})
    assert set(one.firing.filter(rule="shewhart_administration")["administration"]) >= set(names[2:])
    assert phased.administrations["shewhart_center"].to_list() == [-0.05, -0.05, 0.3, 0.3]
    assert phased.groups["shewhart_center"].to_list() == pytest.approx([0.125] * phased.groups.height)
    assert not set(phased.firing.filter(rule="shewhart_administration")["administration"]) & set(names[2:])
