"""The two rules that page, against a plain reference, on programmes that are made to reach every guard.

`python -m benchmarks.guards` removes each guard in turn, and checks that this notices.
"""

import random

import polars as pl
import pytest
from hypothesis import given, settings

from raterwatch.settings import load
from streams.detect import detector
from streams.rules.catalogue import PAGING
from tests.support import oracle, panels
from tests.support.events import randoms
from tests.support.reference import Reference

HASTY = {
    "scale": "0-9",
    "drift": {"peers": 2, "peer_reads": 8, "window": 40, "limit": 4, "candidates": 3, "gap_prior": 5, "sigmas": 2},
    "engine_shift": {"baseline_reads": 30, "limit": 8, "item_limit": 14, "pause": 4},
}


def programme(rng, count):
    """Raters and engines who move now and then, with runs, returning candidates, slips, and quiet spells."""
    raters, items = rng.randint(2, 7), rng.randint(1, 3)
    noise, slope, stay = rng.choice([0.1, 0.5, 0.9]), rng.choice([0.6, 1, 1.4]), rng.choice([0, 0, 0.7, 0.98])
    gaps, shifts, rater, candidate, engine = [0.0] * raters, [0.0] * items, 0, 0, "e1"
    for number in range(count):
        if rng.random() < 0.01:
            gaps[rng.randrange(raters)] = rng.choice([0, 0, 0.4, -0.6, 1, -1.5])
        if rng.random() < 0.006:
            moved = rng.choice([0, 0, 0.4, -0.8, 1.5])
            shifts = [moved if rng.random() < 0.7 else old for old in shifts]
        if rng.random() < 0.002:
            engine = rng.choice(["e1", "e2"])
        rater = rater if rng.random() < stay else rng.randrange(raters)
        candidate = rng.choice([number, number, number, candidate, max(number - rng.randint(1, 6), 0)])
        item, true, slip = rng.randrange(items), rng.uniform(3, 6), rng.choice([-4, 4]) * (rng.random() < 0.02)
        yield {
            "time": panels.START + number * panels.SECOND,
            "response": str(number),
            "rater": f"r{rater}",
            "item": str(item),
            "engine": engine,
            "candidate": f"c{candidate}",
            "score": min(max(round(true + gaps[rater] + slip + rng.gauss(0, noise)), 0), 9),
            "machine": round((4.5 + slope * (true - 4.5) + shifts[item]) * 64) / 64,
        }


def check(reads, batches, options):
    found = panels.run(*batches, **options).alerts.filter(pl.col("rule").is_in(PAGING)).to_dicts()
    expected = Reference(load(overrides=options)).alerts(reads)

    def ordered(alerts):
        return sorted(alerts, key=lambda alert: (alert["raised"], alert["rule"], alert["rater"], alert["item"]))

    oracle.assert_matches(ordered(found), ordered(expected))
    return expected


@settings(max_examples=100)
@given(randoms)
def test_pages_are_the_references_in_any_order_and_batching(monkeypatch, rng):
    monkeypatch.setattr(detector, "LEAST_SPACING", 16)
    reads = list(programme(rng, 600))
    events = panels.events(pl.DataFrame(reads))
    late = pl.Series([rng.expovariate(1 / rng.choice([1, 30, 300])) for _ in range(events.height)])
    arrived = events.sort(pl.int_range(pl.len()) + late)
    check(reads, arrived.iter_slices(rng.randint(100, 600)), HASTY)


@pytest.mark.parametrize("seed", range(12))
def test_long_programmes_page_as_the_reference_does(seed):
    reads = list(programme(random.Random(seed), 2500))
    options = HASTY if seed % 3 else {"scale": "0-9"}
    check(reads, [panels.events(pl.DataFrame(reads))], options)


def test_the_programmes_raise_and_clear_both_rules():
    config = load(overrides=HASTY)
    alerts = [alert for seed in range(10) for alert in Reference(config).alerts(programme(random.Random(seed), 600))]
    kinds = {(alert["rule"], bool(alert["item"]), alert["cleared"] is None) for alert in alerts}
    assert len(kinds) == 6
