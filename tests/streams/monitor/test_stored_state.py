"""State that an earlier release stored opens whole, and counting goes on from it.

Run this module to write the sample of a new format. Never write one again once its format is released.
"""

import gzip
import random
from pathlib import Path

import msgspec
import pytest

from streams.monitor.orders import Order, digest
from streams.monitor.state import FORMAT
from streams.store.interface import Writes
from streams.store.redis import RedisStore
from tests.support import oracle
from tests.support.events import event, pairs, random_events
from tests.support.worker import Worker

SAMPLES = Path(__file__).parents[2] / "samples"
SCOPES = ("overall", "administrations", "items", "groups")


def write_sample():
    events = random_events(random.Random(1), 150)
    events += pairs([4] * 25, [2] * 25, rater="lenient", administration="C", candidate="c")
    events += [
        made | {"score": None, "code": "void", "revision": 1} for made in events[-20:]
    ]  # so that its alerts have cleared
    events += pairs([3], [3], rater="erased", administration="closed")
    worker = Worker().read(*events[:200]).read(*events[200:])
    store = worker.read(Order("administration", ("closed",)), Order("rater", (digest("rater", "erased"),))).ledger.store
    sample = {"events": events, "head": store.head(), "hashes": store._hashes, "logs": store._logs}
    (SAMPLES / f"state-{FORMAT}.msgpack.gz").write_bytes(gzip.compress(msgspec.msgpack.encode(sample), mtime=0))


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_sample_opens_and_counts_on(stack, namespace, version):
    sample = msgspec.msgpack.decode(gzip.decompress((SAMPLES / f"state-{version}.msgpack.gz").read_bytes()))
    store = RedisStore(stack.redis, namespace)
    puts = {name: (list(fields), list(fields.values())) for name, fields in sample["hashes"].items() if fields}
    for writes in (
        Writes(puts),
        *(Writes(appends={name: chunk}) for name, log in sample["logs"].items() for chunk in log),
    ):
        store.commit(store.head(), sample["head"], writes)
    worker, events = Worker(store), sample["events"]
    for more in [], random_events(random.Random(2), 60):
        found, expected = worker.read(*more).figures(), oracle.report(events := events + more)
        oracle.assert_matches({key: found[key] for key in SCOPES}, {key: expected[key] for key in SCOPES})
        raters = [rater for rater in expected["raters"] if rater["rater"] != "erased"]
        oracle.assert_matches([rater for rater in found["raters"] if rater["n"]], raters)
    assert any(alert["cleared"] for alert in found["alerts"] if alert.get("rater") == "lenient")
    assert worker.results().reads("lenient").height == 15
    worker.read(event("a", "h1", 3, administration="closed"), event("a", "h1", 3, rater="erased"))
    assert worker.reasons == ["administration: 'closed' is closed", "rater: 'erased' has been erased"]


if __name__ == "__main__":
    write_sample()
