"""The monitor against the oracle, on streams full of rescores, corrections, ties and conflicts."""

import random
import uuid
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import raterwatch
from streams.store.redis import RedisStore
from tests.support import oracle
from tests.support.events import chunks, event, feed, order_free, random_events, randoms

# Small enough for every rule to fire and clear on a few dozen events.
SMALL = {"rolling_reads": 4, "thresholds": {"reads": 2, "responses": 3, "candidates": 1}, "shewhart": {"sigmas": 1}}


def paired_raters(results):
    return results | {"raters": [rater for rater in results["raters"] if rater["n"]]}


@given(randoms, st.integers(1, 150))
def test_figures_match_the_oracle(rng, count):
    events = random_events(rng, count)
    results = feed(*chunks(events, rng.randint(count // 3 + 1, count)), **SMALL | {"shewhart": {}})
    oracle.assert_matches(paired_raters(results), oracle.report(events, window=4))


@given(randoms, st.integers(1, 100))
def test_order_repeats_and_batch_size_change_nothing(rng, count):
    events = random_events(rng, count)
    repeats = rng.choices(events, k=rng.randint(0, 20))
    shuffled = rng.sample(events + repeats, count + len(repeats))
    expected = order_free(feed(events, **SMALL))
    expected["counts"]["events"] += len(repeats)
    expected["counts"]["duplicates"] += len(repeats)
    assert order_free(feed(*chunks(shuffled, rng.randint(count // 8 + 1, count + 1)), **SMALL)) == expected


@given(randoms, st.integers(1, 100))
def test_redis_and_memory_agree(stack, rng, count):
    batches = chunks(random_events(rng, count), 30)
    assert feed(*batches, store=RedisStore(stack.redis, uuid.uuid4().hex), **SMALL) == feed(*batches, **SMALL)


@given(randoms, st.integers(1, 120))
def test_rater_history_is_that_of_judging_after_every_event(rng, count):
    events = random_events(rng, count, responses=4, distinct_times=True)
    history = {
        (
            alert["rule"],
            alert["rater"],
            alert.get("item"),
            alert["direction"],
            *(alert[end] and datetime.fromisoformat(alert[end]) for end in ("raised", "cleared")),
        )
        for alert in feed(events, **SMALL)["alerts"]
        if alert["rule"] in ("rater_bias", "rater_item_bias")
    }
    assert history == oracle.rater_history(events, 1, 4, window=4, reads=2)


@given(randoms, st.integers(2, 100), st.sampled_from(["zero", "mean"]))
def test_live_history_is_the_replays_when_events_come_in_time_order(rng, count, center):
    events = sorted(random_events(rng, count, responses=4, distinct_times=True), key=oracle.when)
    options = SMALL | {"shewhart": {"sigmas": 1, "center": center}}
    live = feed(*chunks(events, rng.randint(count // 10 + 1, count)), **options)
    oracle.assert_matches(
        live, raterwatch.replay(rng.sample(events, count), scale="1-4", **options).to_dict(), tolerance=1e-12
    )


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
