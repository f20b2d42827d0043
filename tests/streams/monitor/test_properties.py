"""The monitor against the oracle, on streams full of rescores, corrections, ties and conflicts."""

import json
import os
import random
import subprocess
import sys
import uuid
from collections import Counter
from datetime import datetime
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raterwatch
from streams.detect import detector
from streams.rules.catalogue import RULES
from streams.store.redis import RedisStore
from tests.support import oracle
from tests.support.events import at, chunks, event, feed, random_events, randoms, without_rescores
from tests.support.services import ROOT

thorough = settings(max_examples=max(100, settings().max_examples))

# Small enough for every rule to fire and clear on a few dozen events.
SMALL = {"rolling_reads": 4, "thresholds": {"reads": 2, "responses": 3, "candidates": 1}, "shewhart": {"sigmas": 1}}
HASTY = SMALL | {
    "drift": {"peers": 1, "peer_reads": 3, "limit": 0.5, "candidates": 1, "allowance": 0.1, "sigmas": 1},
    "engine_shift": {"baseline_reads": 4, "limit": 0.5, "item_limit": 2, "pause": 9},
    "habits": {"reads": 3, "every": 2, "noise_ratio": 1.1, "spread_ratio": 0.9, "seeded_reads": 1},
}


def paired_raters(results):
    return results | {"raters": [rater for rater in results["raters"] if rater["n"]]}


def history(results, rules, *subject):
    return Counter(
        (
            *map(alert.get, ("rule", *subject, "direction")),
            *(alert[end] and datetime.fromisoformat(alert[end]) for end in ("raised", "cleared")),
        )
        for alert in results["alerts"]
        if alert["rule"] in rules
    )


def in_batches(rng, events):
    return chunks(events, rng.randint(len(events) // 5 + 1, len(events) + 1))


@pytest.fixture(autouse=True)
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(detector, "LEAST_SPACING", 4)
    monkeypatch.setattr(detector, "_BYTES_A_READ", 10**9)


@thorough
@given(randoms, st.integers(1, 150))
def test_figures_match_the_oracle(rng, count):
    events = random_events(rng, count)
    results = feed(*in_batches(rng, events), **SMALL | {"shewhart": {}})
    oracle.assert_matches(paired_raters(results), oracle.report(events, window=4))


@thorough
@given(randoms, st.integers(1, 200))
def test_alerts_are_those_of_judging_afresh_at_every_step(rng, count):
    events = random_events(rng, count, responses=rng.choice([4, 20]), distinct_times=rng.random() < 0.5)
    results = feed(*in_batches(rng, events), **SMALL)
    of_raters = history(results, ("rater_bias", "rater_item_bias"), "rater", "item")
    assert of_raters == Counter(oracle.rater_history(events, 1, 4, window=4, reads=2))
    of_scopes = history(results, ("mean_diff", "shewhart_group"), "administration", "item", "dimension", "group")
    assert of_scopes == Counter(oracle.scope_history(events, 1, 4, 3, 1, sigmas=1))


@thorough
@given(randoms, st.sampled_from(["zero", "mean"]))
def test_order_changes_no_figure_and_no_alert(rng, center):
    events, options = random_events(rng, 300, responses=30), HASTY | {"shewhart": {"sigmas": 1, "center": center}}
    replayed = raterwatch.replay(events, scale="1-4", **options).to_dict()
    oracle.assert_matches(feed(*in_batches(rng, rng.sample(events, 300)), **options), replayed, tolerance=1e-12)


@thorough
@given(randoms)
def test_batches_change_no_figure_and_no_alert(rng):
    events = sorted(random_events(rng, 300, responses=30, distinct_times=True), key=oracle.when)
    cuts = [0, *sorted(rng.sample(range(300), 6)), 300]
    assert feed(*(events[start:stop] for start, stop in pairwise(cuts)), **HASTY) == feed(events, **HASTY)


@thorough
@given(randoms)
def test_repeats_change_only_their_count(rng):
    events = random_events(rng, 300, responses=30)
    repeats = rng.choices(events, k=rng.randint(1, 300))
    expected = feed(events, **HASTY)
    expected["counts"]["events"] += len(repeats)
    expected["counts"]["duplicates"] += len(repeats)
    assert feed(*in_batches(rng, rng.sample(events + repeats, 300 + len(repeats))), **HASTY) == expected


@thorough
@given(randoms)
def test_a_corrected_score_is_as_if_right_at_first_and_a_voided_read_as_if_never_sent(rng):
    reads = oracle.split(random_events(rng, 300, responses=40), lambda e: (*oracle.place(e), e["role"], e.get("rater")))
    right = [own[0] | {"revision": 1} for own in reads.values() if "score" in own[0]]
    wrong = [made | {"score": rng.randint(1, 4), "revision": 0} for made in rng.sample(right, 60)]
    wrong = [{name: value for name, value in made.items() if name != "groups"} for made in wrong]
    strays = [made | {"rater": f"stray {i}"} for i, made in enumerate(random_events(rng, 30, responses=50))]
    voids = [made | {"code": "void", "revision": 3, "time": at(9000)} for made in strays]
    found = feed(*in_batches(rng, rng.sample(wrong + strays, 90) + rng.sample(right + voids, len(right) + 30)), **HASTY)
    found, expected = (without_codes(without_rescores(each)) for each in (found, feed(right, **HASTY)))
    oracle.assert_matches(found, expected, tolerance=1e-12)


def without_codes(results):
    if isinstance(results, dict):
        return {key: without_codes(value) for key, value in results.items() if key != "events" and "coded" not in key}
    return list(map(without_codes, results)) if isinstance(results, list) else results


def test_those_streams_raise_and_clear_nearly_every_rule():
    alerts = [
        each for seed in range(10) for each in feed(random_events(random.Random(seed), 300, 30), **HASTY)["alerts"]
    ]
    assert {alert["rule"] for alert in alerts if alert["cleared"]} >= set(RULES) - {
        "rater_fast",
        "rater_accuracy",
        "rater_halo",
        "engine_scale",
    }


@given(randoms, st.integers(1, 100))
def test_redis_and_memory_agree(stack, rng, count):
    batches = chunks(random_events(rng, count), 30)
    assert feed(*batches, store=RedisStore(stack.redis, uuid.uuid4().hex), **SMALL) == feed(*batches, **SMALL)


def test_the_loops_run_as_ordinary_python_with_the_same_results():
    events = random_events(random.Random(1), 300, responses=30)
    program = "import json, sys; from tests.support.events import feed; a, b = json.load(sys.stdin);"
    program += "print(json.dumps(feed(a[:200], a[200:], **b)))"
    run = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", program],
        input=json.dumps([events, HASTY]).encode(),
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        cwd=ROOT,
        stdout=subprocess.PIPE,
        check=True,
    )
    oracle.assert_matches(json.loads(run.stdout), feed(events, **HASTY), tolerance=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_voiding_most_of_a_window_brings_older_reads_back(seed):
    rng = random.Random(seed)
    events = [
        made
        for i in range(400)
        for made in (
            event(i, "machine", rng.randint(10, 40) / 10, i),
            event(i, "h1", rng.randint(1, 4), i, rater="ann"),
        )
    ]
    voids = [event(i, "h1", None, 500, rater="ann", code="void", revision=1) for i in rng.sample(range(150, 400), 200)]
    late = [event(i, "h1", rng.randint(1, 4), 600, rater="ann", revision=2) for i in rng.sample(range(400), 60)]
    batches = [events, *chunks(voids, 5 + 20 * seed), *chunks(late, 20)]
    for count in 3, len(batches) - 3, len(batches):
        seen = [made for batch in batches[:count] for made in batch]
        oracle.assert_matches(feed(*batches[:count])["raters"], oracle.report(seen)["raters"])
