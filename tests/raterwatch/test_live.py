"""The workers as processes, on real Kafka, Redis and Prometheus."""

import json
import random
import signal
import time

import pytest
import redis
from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

import raterwatch
from raterwatch.simulation.programme import Simulation
from tests.support import oracle
from tests.support.events import event, pairs, settled_part
from tests.support.services import get, until


def rater_history(results):
    return [
        (alert["rule"], alert["rater"], alert["n"], not alert["cleared"])
        for alert in results["alerts"]
        if "rater" in alert
    ]


def simulated(**options):
    return [json.loads(line) for part in Simulation(**options).events() for line in part.write_ndjson().splitlines()]


def samples(worker):
    families = text_string_to_metric_families(get(f"{worker.url}/metrics") or "")
    found = (sample for family in families for sample in family.samples if "age_seconds" not in sample.name)
    return {(sample.name, *sorted(sample.labels.items())): sample.value for sample in found}


def test_alerts_fire_in_prometheus_clear_on_correction_and_hold_when_the_worker_dies(services, namespace):
    worker = services.monitor(namespace)
    services.scrape(worker)
    rng = random.Random(0)
    lenient = pairs([3] * 30, [2.4] * 30, rater='a"b\\', administration="fair")
    apart = [made for i in range(150) for made in pairs([3], [rng.uniform(2, 3)], i, administration="apart")]
    services.publish(f"{namespace}.scores", lenient + apart)
    (alert,) = until(lambda: services.alerts(namespace, "RaterBias"))
    assert (alert["rater"], alert["direction"]) == ('a"b\\', "lenient")
    (alert,) = until(lambda: services.alerts(namespace, "ShewhartAdministration"))
    assert alert["administration"] == "apart"

    corrections = [made | {"score": 2, "revision": 1} for made in lenient if made["role"] == "h1"][:18]
    services.publish(f"{namespace}.scores", corrections)
    until(lambda: not services.alerts(namespace, "RaterBias"))

    worker.kill()
    until(lambda: services.query(f'ALERTS{{alertname="MonitorDown",programme="{namespace}"}}'))
    time.sleep(6)  # one more evaluation
    assert services.alerts(namespace, "ShewhartAdministration")


def test_ellipse_through_send_and_monitor_gives_the_replays_figures(services, namespace, shared):
    path = shared / "data/ellipse/scores.csv"
    services.run("send", path, "--group", "source", "--namespace", namespace, check=True)
    services.monitor(namespace, scale="1-5")
    expected = settled_part(replayed := raterwatch.replay(path, scale="1-5", groups="source").to_dict())
    live = settled_part(status := services.settled(namespace, expected["counts"]["events"]))
    assert rater_history(status) == rater_history(replayed)
    for entry in expected["overall"], *expected["administrations"], *expected["items"], *expected["groups"]:
        del entry["rolling"], entry["undefined"]["rolling"]  # a file without times has none
    for alert in expected["alerts"]:
        alert.pop("onset", None)
    oracle.assert_matches(live, expected, tolerance=1e-12)


def test_two_workers_and_two_kinds_of_producer_give_the_replays_figures_through_a_kill(services, namespace):
    events = simulated(administrations=3, candidates=700)
    events += random.Random(0).sample(events, 500)
    random.Random(1).shuffle(events)
    workers = [services.monitor(namespace) for _ in range(2)]
    librdkafka, topic = Producer({"bootstrap.servers": services.kafka}), f"{namespace}.scores"
    for turn in range(12):
        part, keyed = events[turn::12], turn % 4 < 2
        if turn % 2:
            for made in part:
                librdkafka.produce(topic, json.dumps(made), made["response"] if keyed else None)
            librdkafka.flush()
        else:
            services.publish(topic, part, (lambda made: made["response"].encode()) if keyed else None)
        if turn == 7:
            assert services.counted(namespace) > 0
            workers[0].send_signal(signal.SIGKILL)
            workers[0] = services.monitor(namespace)
    expected = settled_part(raterwatch.replay(events, scale="1-4").to_dict())
    oracle.assert_matches(settled_part(services.settled(namespace, len(events))), expected, tolerance=1e-12)

    def agree():
        first, second = map(samples, workers)
        return first == second and first.get(("raterwatch_events_total", ("programme", namespace))) == len(events)

    until(agree)
    assert samples(workers[0])["raterwatch_duplicates_total", ("programme", namespace)] == 500


def test_a_bad_record_goes_to_the_rejected_topic_and_an_aborted_one_nowhere(services, namespace):
    worker, topic = services.monitor(namespace), f"{namespace}.scores"
    producer = Producer({"bootstrap.servers": services.kafka, "transactional.id": namespace})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, json.dumps(event("aborted", "h1", 1)))
    producer.flush()
    producer.abort_transaction()
    services.publish(topic, [b"\xff{", None, *pairs([3], [2])], lambda record: b"key")
    counts = services.settled(namespace, 4)["counts"]
    assert (counts["events"], counts["rejected"], counts["responses"]) == (4, 2, 1)
    letters = {letter.value: dict(letter.headers) for letter in services.records(f"{namespace}.rejected")}
    assert set(letters) == {b"\xff{", None}
    assert letters[None]["origin"].startswith(f"{topic}:".encode())
    assert letters[None]["reason"] == b"record: is empty"
    until(lambda: samples(worker).get(("raterwatch_consumer_lag_records", ("programme", namespace))) == 0)
    worker.terminate()
    assert worker.wait(20) == 0


def test_a_wiped_redis_is_refilled_although_the_group_has_offsets(services, namespace):
    services.monitor(namespace)
    services.publish(f"{namespace}.scores", pairs([3] * 30, [2] * 30))
    before = services.settled(namespace, 60)
    client = redis.Redis.from_url(services.redis)
    client.delete(*client.keys(f"{namespace}:*"))
    assert services.settled(namespace, 60) == before


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_batches_are_read(services, namespace, codec):
    services.monitor(namespace)
    producer = Producer({"bootstrap.servers": services.kafka, "compression.type": codec, "linger.ms": 100})
    for made in pairs([3] * 50, [2] * 50):
        producer.produce(f"{namespace}.scores", json.dumps(made), partition=0)
    producer.flush()
    until(lambda: services.counted(namespace) == 100)


def test_status_judges_as_the_worker_does_and_is_zero_for_an_empty_namespace(services, namespace, tmp_path):
    assert set(services.status(namespace)["counts"].values()) == {0}
    (config := tmp_path / "strict.toml").write_text("[thresholds]\nbias = 0.1\n")
    services.monitor(namespace, "--config", config)
    (scores := tmp_path / "scores.csv").write_text(
        "h1,h1_rater,machine\n" + "3,ann,2.8\n" * 21 + "x,ann,\n3,ann,2,7,1\n"
    )
    assert "row 23: score: 'x'" in services.run("send", scores, "--namespace", namespace, check=True).stderr
    status = services.settled(namespace, 45)
    assert "rater_bias" in {alert["rule"] for alert in status["alerts"]}
    assert status["counts"] == raterwatch.replay(scores, scale="1-4").counts
