"""State and topics that release df189df stored open whole, and counting goes on from them."""

import json
import random

import pytest

from raterwatch import api
from streams.config import Config
from streams.errors import StateError
from streams.migration import migrate
from streams.monitor.ledger import Ledger
from streams.rules.catalogue import PAGING
from streams.scale import Scale
from streams.store.redis import RedisStore
from tests.support import oracle, released, stored
from tests.support.events import event, random_events
from tests.support.released import SCOPES, check_survival, figures, subject
from tests.support.services import until
from tests.support.worker import Worker, close, erase_rater

GONE = ("rater-3", "candidate-900", "candidate-1700", "response-1801", "response-77\0")
CONFIG = Config(scale=Scale(1, 4))


@pytest.fixture
def migrated(stack, namespace):
    sample, store = released.sample("release-1"), RedisStore(stack.redis, namespace)
    released.restore_redis(stack.redis, namespace, sample["redis"], topic="scores", offsets={"0": 0})
    migrate.migrate(store, CONFIG)
    return Worker(store), sample


def test_figures_history_closures_and_erasures_survive(stack, namespace, migrated):
    worker, sample = migrated
    check_survival(sample["status"], worker.figures())
    text = stored.of_redis(stack.redis, namespace)
    assert [name for name in (*GONE, "rater-2", "candidate-901") if name in text] == ["rater-2", "candidate-901"]
    worker.read(
        event("new", "h1", 3, administration="A"),
        event("new", "h1", 3, rater="rater-3"),
        event("new", "h1", 3, administration="B", candidate="candidate-900"),
    )
    assert [reason.split()[-1] for reason in worker.reasons] == ["closed", "erased", "erased"]


def test_a_migrated_state_can_be_corrected_closed_and_erased(stack, namespace, migrated):
    worker, sample = migrated
    before = worker.figures()
    oracle.assert_matches(worker.read(close("B")).figures(), before | {"closed": ["A", "B"]}, tolerance=1e-9)
    events = [json.loads(value) for _, _, value in sample["topic"]]
    theirs = [made for made in events if (made.get("rater"), made.get("administration")) == ("rater-2", "C")]
    after = worker.read(*(made | {"code": "void", "revision": 1} for made in theirs), erase_rater("rater-0")).figures()
    assert not {"rater-0", "rater-2"} & {alert.get("rater") for alert in after["alerts"] if alert["rule"] in PAGING}
    assert ("rater_drift", "rater-2") in [subject(alert)[:2] for alert in after["withdrawn"]]
    assert "rater-0" not in stored.of_redis(stack.redis, namespace)


def test_a_drift_from_a_closed_administration_clears_on_fair_reads(migrated):
    worker, sample = migrated
    events = [json.loads(value) for _, _, value in sample["topic"]]
    again = [made for made in events if made.get("administration") == "B" and made.get("item") != "2"]
    again = [made | {"administration": "D", "time": made["time"] + 200_000} for made in again]
    fair = [made | {"rater": "rater-0"} if made.get("rater") == "rater-5" else made for made in again]
    (page,) = [
        alert for alert in worker.read(*fair).figures()["alerts"] if subject(alert)[:2] == ("rater_drift", "rater-0")
    ]
    assert page["raised"] == "2026-02-02T09:33:20Z" and page["cleared"] > "2026-02-04"


def test_tangled_events_open_as_todays_rules_count_them_and_counting_goes_on(stack, namespace):
    sample, store = released.sample("state-1"), RedisStore(stack.redis, namespace)
    released.restore_redis(stack.redis, namespace, {"head": sample["head"], **sample["hashes"], **sample["logs"]})
    migrate.migrate(store, CONFIG)
    worker, events = Worker(store), sample["events"]
    for more in [], random_events(random.Random(2), 60):
        found, expected = worker.read(*more).figures(), oracle.report(events := events + more)
        oracle.assert_matches({key: found[key] for key in SCOPES}, {key: expected[key] for key in SCOPES})
        raters = [rater for rater in expected["raters"] if rater["rater"] != "erased"]
        oracle.assert_matches([rater for rater in found["raters"] if rater["n"]], raters)
        assert found["counts"]["duplicates"] == expected["counts"]["duplicates"]
    assert "lenient" in [alert.get("rater") for alert in found["withdrawn"]]  # voids have taken its ground away
    assert worker.results().reads("lenient").height == 15


def test_status_reads_the_old_state_and_a_worker_with_other_settings_leaves_it_alone(stack, namespace):
    sample, store = released.sample("release-1"), RedisStore(stack.redis, namespace)
    released.restore_redis(stack.redis, namespace, sample["redis"])
    before = stored.of_redis(stack.redis, namespace)
    check_survival(sample["status"], api.results(Ledger(migrate.readable(store), CONFIG)).to_dict())
    with pytest.raises(StateError, match="scale = 1-4, not 1-5"):
        migrate.migrate(store, Config(scale=Scale(1, 5)))
    assert stored.of_redis(stack.redis, namespace) == before


def test_monitors_migrate_by_themselves_and_fence_off_the_old_ones(services, namespace):
    before = released.restore(services, namespace)
    workers = [services.start("monitor", "--namespace", namespace, "--scale", "1-4") for _ in range(2)]
    until(lambda: all("reading" in worker.log.read_text() for worker in workers))
    check_survival(before, services.status(namespace))
    assert released.old_keys(services.redis, namespace) == {"head": b'{"format":2}'}  # on which that release stops
    services.publish(f"{namespace}.scores", [event("new", "h1", 3)])
    assert services.settled(namespace, 7188)["counts"]["responses"] == 3405


@pytest.mark.parametrize("repartitioned", [False, True])
def test_a_rebuild_honours_the_orders_in_an_old_topic(services, namespace, repartitioned):
    sample = released.sample("release-1")
    placed = (lambda number, own: number // 1000 % 2) if repartitioned else (lambda number, own: own)
    released.restore_topic(services.kafka, namespace, sample["topic"], placed)
    services.monitor(namespace)
    until(lambda: services.counted(namespace) == 7187 and not services.head(namespace).pending)
    status, text = services.status(namespace), stored.of_redis(services.redis, namespace)
    assert status["closed"] == ["A"] and not [name for name in GONE[:3] if name in text]
    if not repartitioned:
        oracle.assert_matches(status, figures(sample["status"]), tolerance=1e-4)
