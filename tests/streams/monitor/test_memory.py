"""Awkward shapes of events take about the memory of any others. Each is counted in a process of its own."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.services import ROOT

START, DAY = 1_770_000_000, 86_400


def usual():
    for i in range(20_000):
        common = {"response": i, "time": START + i * 60 * DAY // 20_000, "score": 1 + i % 4}
        yield common | {"role": "machine"}
        yield common | {"role": "h1", "rater": i % 500}


def seeded(responses, copies):
    yield from ({"response": i, "role": "expert", "score": 3, "time": START} for i in range(responses))
    for i in range(responses * 500):
        read = {"response": i % responses, "role": "h1", "rater": i // responses, "score": 2 + i % 3}
        yield from [read | {"time": START + i * 60 * DAY // (responses * 500)}] * copies


def many_dimensions():
    for i in range(44_000):
        groups = {f"d{dimension}": i // 6 * (2 * dimension + 1) % (7 + dimension) for dimension in range(32)}
        common = {"response": i, "item": i % 6, "candidate": i // 6, "time": START + i, "groups": groups}
        yield common | {"role": "machine", "score": 2.5}
        yield common | {"role": "h1", "rater": i % 50, "score": 1 + i % 4}


SHAPES = {
    "usual": usual,
    "seeded": lambda: seeded(80, copies=1),
    "seeded twice": lambda: seeded(40, copies=2),
    "dimensions": many_dimensions,
}


def count(shape):
    """As a worker does. Prints the events that were used, and the peak in megabytes."""
    from raterwatch import api, settings
    from streams.monitor.ledger import Ledger
    from streams.store.memory import MemoryStore
    from tests.support.events import chunks, prepare

    ledger = Ledger(MemoryStore(), settings.load(overrides={"scale": "1-4"}))
    for batch in chunks([json.dumps(event).encode() for event in SHAPES[shape]()], 44_000):
        prepare(ledger, batch).commit(print)
    counts = api.results(ledger).counts
    peak = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]
    print(counts["events"] - counts["rejected"], int(peak) // 1000)


def measured(shape):
    command = [sys.executable, "-m", "tests.streams.monitor.test_memory", shape]
    return tuple(map(int, subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout.split()))


@pytest.fixture(scope="module")
def usual_peak():
    measured("usual")  # in case it has to compile
    return measured("usual")[1]


@pytest.mark.parametrize(("shape", "events"), [("seeded", 40_080), ("seeded twice", 40_040)])
def test_seeded_responses_that_everyone_reads(shape, events, usual_peak):
    used, peak = measured(shape)
    assert used == events and peak < 1.2 * usual_peak


def test_as_many_dimensions_as_are_allowed(usual_peak):
    used, peak = measured("dimensions")
    assert used == 88_000 and peak < 500


if __name__ == "__main__":
    count(sys.argv[1])
