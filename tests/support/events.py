"""Making events, and feeding them to a ledger as the worker does."""

import json
from datetime import UTC, datetime, timedelta

from hypothesis import strategies as st

from raterwatch import api, settings
from streams.kafka.batch import Batch
from streams.kafka.scores import CountScores
from streams.monitor.ledger import Ledger, clock
from streams.store.memory import MemoryStore

START = datetime(2026, 3, 10, tzinfo=UTC)


def at(minutes):
    return (START + timedelta(minutes=minutes)).isoformat()


def event(response, role, score, minutes=0, **more):
    return {"response": str(response), "role": role, "score": score, "time": at(minutes), **more}


def pairs(humans, machines, start=0, **more):
    """A response for each pair of scores, a minute apart. Only the human's event takes the `rater`."""
    rater = {"rater": more.pop("rater")} if "rater" in more else {}
    return [
        event(f"{rater.get('rater', '')}{i}", role, score, i, **more, **own)
        for i, (human, machine) in enumerate(zip(humans, machines, strict=True), start)
        for role, score, own in (("machine", machine, {}), ("h1", human, rater))
        if score is not None
    ]


def prepare(ledger, records):
    values = [record if isinstance(record, bytes | None) else json.dumps(record).encode() for record in records]
    return CountScores(ledger).prepare(Batch.of(values, 10**12))


def feed(*batches, store=None, **options):
    """The results of some batches of events, as `status --json` would print them."""
    ledger = Ledger(store or MemoryStore(), settings.load(overrides={"scale": "1-4"} | options))
    for batch in batches:
        assert prepare(ledger, batch).commit(list)
        with (replica := ledger.replica()).lock:  # as a live monitor does, so that later batches must undo this
            replica.detector.now(clock(), None)
    return api.results(ledger).to_dict()


def chunks(events, size):
    return [events[start : start + size] for start in range(0, len(events), size)]


def firing(results, rule=None):
    return [alert for alert in results["alerts"] if alert["cleared"] is None and rule in (None, alert["rule"])]


def settled(results):
    """All but the alerts that a live monitor happened to export on the way."""
    return {key: value for key, value in results.items() if key != "withdrawn"}


def without_rescores(results):
    """A read that is corrected, or closed, no longer waits for a rescore."""
    return results | {"findings": [each for each in results["findings"] if "in doubt" not in each["headline"]]}


def random_events(rng, count, responses=6, distinct_times=False):
    """Few ids and many events, so that rescores, corrections, ties and conflicts are all common."""
    minutes = rng.sample(range(3000), count) if distinct_times else rng.choices(range(0, 3000, 240), k=count)
    events = []
    for minute in minutes:
        role = rng.choices(["machine", "h1", "h2", "h3", "human", "adjudicator", "expert"], [30, 25, 10, 2, 20, 3, 1])[
            0
        ]
        score = rng.choice([0.6, 1.5, 2.0, 2.5, 2.7, 3.123, 3.7, 4.6]) if role == "machine" else rng.randint(1, 4)
        made = event(
            rng.randrange(responses), role, score, minute, item=rng.choice("xy"), administration=rng.choice("AB")
        )
        optional = {
            "rater": (0.9, rng.choice(["e1", "e2"] if role == "machine" else ["ann", "bo", "cy"])),
            "revision": (0.15, rng.randint(1, 2)),
            "candidate": (0.4, rng.choice(["p", "q", "1"])),
            "groups": (
                0.4,
                {
                    name: rng.choice(["g", "g", "h", "h", ""])
                    for name in rng.sample(["language", "team"], rng.randint(1, 2))
                },
            ),
            "code": (0.06, "void"),
        }
        made |= {name: value for name, (chance, value) in optional.items() if rng.random() < chance}
        events.append({name: value for name, value in made.items() if name != "score" or "code" not in made})
    return events


randoms = st.randoms(use_true_random=True)
