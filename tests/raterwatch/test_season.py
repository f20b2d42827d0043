"""Closing and erasing from the command line, on real Kafka and Redis."""

import json
from contextlib import closing

import pytest
from confluent_kafka import Producer
from kafka import TopicPartition

from streams.config import Config
from streams.kafka.cluster import COMMANDS, SCORES, Cluster
from streams.monitor import ledger
from streams.scale import Scale
from streams.store.redis import RedisStore
from tests.raterwatch.test_stops import last_words
from tests.support import stored
from tests.support.events import event, pairs, prepare, settled
from tests.support.services import until


def sitting(name, rater):
    events = pairs([3] * 30, [2] * 30, administration=name, rater=rater)
    return [
        made | {"response": f"{name}-essay-{i // 2}", "candidate": f"{name}-person-{i // 2}x"}
        for i, made in enumerate(events)
    ]


def test_closures_and_erasures_hold_and_survive_a_rebuild(services, namespace):
    def run(*words):
        done = services.run(*words, "--namespace", namespace)
        return done.returncode, done.stderr

    worker = services.monitor(namespace)
    services.publish(f"{namespace}.scores", sitting("march", "Annika") + sitting("april", "Bodhi"))
    before = services.settled(namespace, 120)
    assert run("close", "marhc") == (
        2,
        "raterwatch: no administration named 'marhc' has had an event. These have: april, march\n",
    )
    assert "add --force" in run("close", "march")[1]
    assert run("close", "march", "--force")[1].startswith("Closed")
    assert run("erase", "--rater", "Bodhi", "--candidate", "april-person-7x")[1].startswith(
        "Erased 1 rater and 1 candidate"
    )
    assert run("erase", "--candidate", "nobody")[0] == 2
    logged = worker.log.read_text()
    assert logged.count("carried out command") == 3 and "close 'march'" in logged and "Bodhi" not in logged

    late = sitting("march", "Annika")[:1] + sitting("april", "Bodhi")[:2] + sitting("april", "Annika")[14:15]
    services.publish(f"{namespace}.scores", late)
    after = services.settled(namespace, 124)
    assert [after[key] for key in ("overall", "administrations")] == [
        before[key] for key in ("overall", "administrations")
    ]
    assert (after["closed"], [rater["rater"] for rater in after["raters"]]) == (["march"], ["Annika"])
    assert sorted(dict(letter.headers)["reason"] for letter in services.records(f"{namespace}.rejected")) == [
        b"administration: 'march' is closed",
        b"candidate: 'april-person-7x' has been erased",
        b"rater: 'Bodhi' has been erased",
    ]
    report = services.folder / f"{namespace}.html"
    assert run("status", "--report", report)[0] == 0 and "Closed administrations (march)" in report.read_text()

    services.monitor(new := f"new-{namespace}", "--source", namespace)
    until(lambda: services.counted(new) == 124 and not services.head(new).pending)
    assert settled(services.status(new)) == settled(after)
    for name in namespace, new:
        text = stored.of_redis(services.redis, name)
        assert [
            id for id in ("Annika", "Bodhi", "march-essay", "april-person-7x", "april-person-8x") if id in text
        ] == ["Annika", "april-person-8x"]


def test_an_administration_closes_by_age_while_others_go_on_and_not_through_an_outage(services, namespace, monkeypatch):
    counting = ledger.Ledger(RedisStore(services.redis, namespace), Config(scale=Scale(1, 4)))
    with monkeypatch.context() as patch:
        for day, name in (0, "old"), (1, "paused"), (2, "paused"), (3, "paused"), (30, "new"):
            patch.setattr(ledger, "clock", lambda day=day: (30_000 + day) * 86_400 * 10**6)
            prepare(counting, [event(day, "h1", 3, administration=name)]).commit(print)
    monkeypatch.setitem(services.env, "RATERWATCH_CLOSE_AFTER_DAYS", "3")
    services.monitor(namespace)
    assert until(lambda: services.status(namespace)["closed"]) == ["old"]


def forgotten(services, namespace):
    """A namespace in which March is closed and Bodhi erased, with an event of each that came too late."""
    worker = services.monitor(namespace)
    services.publish(f"{namespace}.scores", sitting("march", "Annika") + sitting("april", "Bodhi"))
    until(lambda: services.counted(namespace) == 120)
    for words in ("close", "march", "--force"), ("erase", "--rater", "Bodhi"):
        services.run(*words, "--namespace", namespace, check=True)
    services.publish(f"{namespace}.scores", sitting("march", "Annika")[:2] + sitting("april", "Bodhi")[:2])
    until(lambda: services.counted(namespace) == 124)
    worker.terminate()
    worker.wait(20)


def copy(services, source, target, partitions):
    with closing(Cluster(services.kafka, "any").admin()) as admin:
        if target not in admin.list_topics():
            admin.create_topics({target: {"num_partitions": partitions}}, wait_for_metadata=True)
    producer = Producer({"bootstrap.servers": services.kafka})
    for number, record in enumerate(services.records(source)):
        producer.produce(target, record.value, partition=number // 7 % partitions)
    assert producer.flush(30) == 0


def is_still_forgotten(services, namespace):
    until(lambda: services.head(namespace).generation and not services.head(namespace).pending)
    text = stored.of_redis(services.redis, namespace)
    return services.status(namespace)["closed"] == ["march"] and "Bodhi" not in text and "march-essay" not in text


def test_a_producer_cannot_close_or_erase_in_any_partition(services, namespace):
    forgotten(services, namespace)
    real = json.loads(services.records(f"{namespace}.{COMMANDS}")[1].value) | {"names": ["april"]}
    order = {"raterwatch": "order-1", "kind": "administration", "names": ["april"]}
    forged = order, order | {"partitions": 4, "id": "0" * 32}, real, real | {"id": "1" * 32}, real | {"topic": "other"}
    producer = Producer({"bootstrap.servers": services.kafka})
    for partition in range(4):
        for record in forged:
            producer.produce(f"{namespace}.scores", json.dumps(record, separators=",:"), partition=partition)
    producer.flush()
    for name in namespace, f"new-{namespace}":
        worker = services.monitor(name, "--source", namespace)
        status = services.settled(name, 144)
        assert (status["closed"], status["counts"]["rejected"]) == (["march"], 23)
        assert "claim to be commands" in worker.log.read_text()
    reasons = [dict(letter.headers)["reason"] for letter in services.records(f"{namespace}.rejected")]
    assert sum(b"is a command" in reason for reason in reasons) == 20


@pytest.mark.parametrize("started", ["after the copy", "before it"])
def test_a_rebuild_from_a_repartitioned_copy_stops_until_it_has_the_commands_too(services, namespace, started):
    forgotten(services, namespace)
    new = f"copy-{namespace}"
    worker = services.monitor(new) if started == "before it" else None
    copy(services, f"{namespace}.{SCORES}", f"{new}.{SCORES}", 3)
    said = last_words(worker or services.start("monitor", "--namespace", new, "--scale", "1-4"))
    assert f"Copy the original's commands topic to {new}.{COMMANDS}" in said
    copy(services, f"{namespace}.{COMMANDS}", f"{new}.{COMMANDS}", 1)
    services.monitor(new)
    assert is_still_forgotten(services, new) and services.counted(new) == 124


def test_a_rebuild_from_a_topic_whose_commands_have_expired_still_carries_them_out(services, namespace):
    forgotten(services, namespace)
    commands = [record for record in services.records(f"{namespace}.scores") if b'"raterwatch"' in record.value]
    with closing(Cluster(services.kafka, namespace).admin()) as admin:
        admin.delete_records({TopicPartition(each.topic, each.partition): each.offset + 1 for each in commands})
    services.monitor(new := f"new-{namespace}", "--source", namespace)
    assert is_still_forgotten(services, new) and services.counted(new) == 4
