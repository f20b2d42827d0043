"""The sequential tests, against a plain reference, on programmes that are made to reach every guard.

`python -m benchmarks.guards` removes each guard in turn, and checks that this notices.
"""

import random

import polars as pl
import pytest
from hypothesis import given, settings

from raterwatch.settings import load
from streams.detect import detector
from streams.events.groups import pack
from streams.events.schema import EXPERT, HUMAN, MACHINE, SCHEMA
from tests.support import oracle, panels
from tests.support.events import randoms
from tests.support.reference import Reference

SEQUENTIAL = ["rater_drift", "raters_differ", "engine_shift"]
HASTY = {
    "scale": "0-9",
    "drift": {"peers": 2, "peer_reads": 8, "window": 40, "limit": 4, "candidates": 3, "gap_prior": 5, "sigmas": 2},
    "engine_shift": {"baseline_reads": 30, "limit": 8, "item_limit": 14, "pause": 4},
}


def programme(rng, count):
    """Raters and engines who move now and then, with runs, returning candidates, slips, and quiet spells.

    Some have co-reads, habitual partners, seeded responses, groups that the engine misjudges, or gaps in its scores.
    """
    raters, items = rng.randint(2, 7), rng.randint(1, 3)
    noise, slope, stay = rng.choice([0.1, 0.5, 0.9]), rng.choice([0.6, 1, 1.4]), rng.choice([0, 0, 0.7, 0.98])
    shared, loyal, scored = rng.choice([0, 0.3, 0.5, 1]), rng.choice([0, 0.8]), rng.choice([1, 1, 0.7, 0])
    seeded, languages, error = rng.choice([0, 0, 0.1]), rng.choice([0, 3, 8]), rng.choice([0, 0.5, 1.2])
    gaps, shifts, rater, candidate, engine = [0.0] * raters, [0.0] * items, 0, 0, "e1"
    for number in range(count):
        if rng.random() < 0.01:
            gaps[rng.randrange(raters)] = rng.choice([0, 0, 0.4, -0.6, 1, -1.5]) * 1.6
        if rng.random() < 0.006:
            moved = rng.choice([0, 0, 0.4, -0.8, 1.5]) * 1.6
            shifts = [moved if rng.random() < 0.7 else old for old in shifts]
        if rng.random() < 0.002:
            engine = rng.choice(["e1", "e2"])
        rater = rater if rng.random() < stay else rng.randrange(raters)
        candidate = rng.choice([number, number, number, candidate, max(number - rng.randint(1, 6), 0)])
        item, true = rng.randrange(items), rng.uniform(3, 6)
        language = languages and (rater if rng.random() < 0.8 else rng.randrange(languages)) % languages
        others = [(rater ^ 1) % raters] if rng.random() < loyal else rng.choices(range(raters), k=rng.choice([1, 1, 3]))
        readers = dict.fromkeys([rater, *others * (rng.random() < shared)])
        slips = {who: rng.choice([-4, 4]) * (rng.random() < 0.02) + rng.gauss(0, noise) for who in readers}
        scores = {f"r{who}": min(max(round(true + gaps[who] + slips[who]), 0), 9) for who in readers}
        machine = 4.5 + slope * (true - 4.5) + shifts[item] + rng.gauss(0, error) + (language == 1)
        machine = round(min(max(machine, 0), 9) * 4096) / 4096 if rng.random() < scored else None
        expert = round(true) if rng.random() < seeded else None
        common = {"response": str(number), "item": str(item), "engine": engine, "machine": machine, "expert": expert}
        common |= {
            "candidate": f"c{candidate}" if expert is None else str(number),
            "groups": [language] * bool(languages),
        }
        for seat, (name, score) in enumerate(scores.items()):
            coreads = {other: theirs for other, theirs in scores.items() if other != name}
            time = panels.START + (number + seat * rng.choice([0, 20])) * panels.SECOND + number * 4 + seat
            yield common | {"time": time, "rater": name, "score": score, "coreads": coreads}


def in_order(rng, count):
    return sorted(programme(rng, count), key=lambda read: read["time"])


def as_events(reads):
    def event(read, role, rater, score):
        groups = pack(dict(zip(["language"], read["groups"], strict=False)))
        return read | {
            "administration": "a",
            "revision": 0,
            "code": "",
            "groups": groups,
            "role": role,
            "rater": rater,
            "score": score,
        }

    events = [event(read, HUMAN, read["rater"], read["score"]) for read in reads]
    for read in {read["response"]: read for read in reads}.values():
        events += [event(read, MACHINE, read["engine"], read["machine"]), event(read, EXPERT, "", read["expert"])]
    return pl.DataFrame(events, SCHEMA).drop_nulls("score").sort("time", maintain_order=True)


def check(reads, batches, options):
    """The reference is told only which co-reader the lot fell on."""
    results = panels.counted(*batches, **options)
    timeline, names = results.replica.detector.timeline, results.replica.counter.names.raters.all()
    partners = names.gather(timeline.reads(timeline.order)["partner"].copy())
    reads = [read | {"partner": partner} for read, partner in zip(reads, partners, strict=True)]
    found = results.snapshot.alerts.filter(pl.col("rule").is_in(SEQUENTIAL)).to_dicts()
    expected = Reference(load(overrides=options)).alerts(reads)

    def ordered(alerts):
        return sorted(alerts, key=lambda alert: (alert["raised"], alert["rule"], alert["rater"], alert["item"]))

    oracle.assert_matches(ordered(found), ordered(expected))
    return expected


@settings(max_examples=100)
@given(randoms)
def test_pages_are_the_references_in_any_order_and_batching(monkeypatch, rng):
    monkeypatch.setattr(detector, "LEAST_SPACING", 16)
    events = as_events(reads := in_order(rng, 400))
    late = pl.Series([rng.expovariate(1 / rng.choice([1, 30, 300])) for _ in range(events.height)])
    arrived = events.sort(pl.int_range(pl.len()) + late)
    check(reads, arrived.iter_slices(rng.randint(100, 600)), HASTY)


@pytest.mark.parametrize("seed", range(24))
def test_long_programmes_page_as_the_reference_does(seed):
    reads = in_order(random.Random(seed), 1500)
    check(reads, [as_events(reads)], HASTY if seed % 3 else {"scale": "0-9"})


def test_the_programmes_raise_and_clear_every_one_of_these_rules():
    programmes = [in_order(random.Random(seed), 600) for seed in range(12)]
    alerts = [alert for reads in programmes for alert in check(reads, [as_events(reads)], HASTY)]
    assert len({(alert["rule"], bool(alert["item"]), alert["cleared"] is None) for alert in alerts}) == 8
