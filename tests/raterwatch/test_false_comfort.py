"""Simulated programmes in which no rule need fire, and yet an all-clear or a blame would be false."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import raterwatch
from tests.raterwatch.test_verdicts import blamed, coverage, finding, seeded
from tests.support.pools import Pool

col = pl.col
CALM = Pool(engine_sd=0.2, read_sd=0.2, responses=6000)


def replay(*events):
    return raterwatch.replay(*events, scale="1-6")


def test_a_whole_pool_that_has_left_the_experts():
    pool = Pool(engine_sd=None, second=1, read_sd=0.15)
    reads = pool.shifted(0.5, *range(20), where=col("index") > 2000)
    experts = pool.events(reads.filter(col("index") % 10 == 0, role="h1").with_columns(seen="true"))
    results = replay(pool.events(reads), experts.with_columns(role=pl.lit("expert")))
    assert finding(results, "Raters as a whole are above the experts")


def test_a_first_event_with_a_revision_is_no_correction():
    events = CALM.events(CALM.shifted(-1, 3, since=50, where=col("number") < 150))
    waiting = replay(events).outstanding
    assert replay(events.with_columns(revision=1)).outstanding.height == waiting.height > 90
    corrections = events.join(waiting.head(3), on=["response", "rater"], how="semi").with_columns(revision=1)
    assert replay(events, corrections).outstanding.height == waiting.height - 3


def test_returns_to_a_few_candidates_are_not_counted_as_judged():
    results = replay(CALM.events(CALM.reads()).with_columns(candidate=col("response").cast(int) % 12))
    assert coverage(results, "rater_drift")["judged"] < 1000
    assert "the same candidate" in finding(results, "tested for drift")["detail"]


def test_human_scores_that_have_stopped():
    events = CALM.events(CALM.reads()).filter((col("role") == "machine") | (col("response").cast(int) < 3000))
    assert "3,000 responses" in finding(replay(events), "human scores have stopped")["detail"]


def test_one_time_on_every_row():
    assert finding(replay(CALM.events(CALM.reads()).with_columns(time=datetime(2026, 3, 1))), "too few distinct times")


def test_constant_scores_a_lone_rater_and_a_rater_who_codes_most_responses():
    events, theirs = CALM.events(CALM.reads()), col("rater") == "r1"
    assert finding(replay(events.with_columns(score=3)), "Every first score is the same")
    lone = events.with_columns(item=pl.when(theirs.any().over("response")).then(pl.lit("own")).otherwise("item"))
    assert finding(replay(lone), "1 busy rater could not be tested")["detail"] == "r1."
    coded = events.with_columns(code=pl.when(theirs & (col("response").cast(int) % 5 > 0)).then(pl.lit("off topic")))
    assert finding(replay(coded), "Condition codes are far more common")["rater"] == "r1"


def test_chance_misses_on_seeded_responses_blame_hardly_anyone():
    rng = np.random.default_rng(0)
    events = [made for rater in range(200) for made in seeded(str(rater), rng.binomial(1, 0.13, 20).tolist())]
    results = raterwatch.replay(events, scale="3-4")
    assert results.firing.filter(rule="rater_accuracy").height > 20 and len(blamed(results)) <= 2


def test_raters_who_keep_to_a_short_and_noisy_item_are_not_blamed_for_it():
    pool, theirs = Pool(responses=8000), col("who") < 5
    reads = pool.reads().with_columns(item=pl.when(theirs).then(pl.lit("own")).otherwise("item"))
    noise = pl.Series(np.random.default_rng(0).normal(0, 0.8, reads.height))
    events = pool.events(reads.with_columns(col("machine") + noise * theirs))
    results = replay(events.with_columns(seconds=pl.when(item="own").then(10).otherwise(60)))
    assert {"rater_central", "rater_fast"} <= set(results.firing["rule"]) and not blamed(results)


def test_the_backtest_refuses_a_design_that_the_live_test_cannot_judge():
    pool = Pool(raters=8, second=1, engine_sd=None)
    partner = col("who").filter(role="h1").first().over("response").xor(1)
    results = pool.replay(pool.reads().with_columns(who=pl.when(role="h1").then("who").otherwise(partner)))
    with pytest.raises(raterwatch.InputError, match="reads only with one other"):
        results.backtest()
