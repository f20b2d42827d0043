"""The workers as processes, on real Kafka, Redis and Prometheus."""

import json
import random
import signal
import time

import polars as pl
import pytest
import redis
from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

import raterwatch
from raterwatch.simulation.programme import Simulation
from tests.support import oracle, panels
from tests.support.events import chunks, event, pairs, settled
from tests.support.panels import Panel
from tests.support.services import get, until


def simulated(**options):
    return [json.loads(line) for part in Simulation(**options).events() for line in part.write_ndjson().splitlines()]


def samples(worker):
    families = text_string_to_metric_families(get(f"{worker.url}/metrics") or "")
    found = (sample for family in families for sample in family.samples if not sample.name.endswith("_seconds"))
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


def test_ellipse_shuffled_over_all_partitions_to_three_workers_gives_the_replays_figures_and_alerts(
    services, namespace, shared
):
    rows = pl.read_csv(shared / "data/ellipse/scores.csv", infer_schema=False).with_row_index("time")
    rows = rows.with_columns(time=1_770_000_000 + 5 * pl.col("time").cast(int), groups=pl.struct("source"))
    events = rows.drop("source").to_dicts()
    expected = raterwatch.replay(events, scale="1-5").to_dict()
    assert {"rater_drift", "rater_bias", "shewhart_group", "qwk"} <= {alert["rule"] for alert in expected["alerts"]}

    workers = [services.monitor(namespace, scale="1-5") for _ in range(3)]
    producer, rng = Producer({"bootstrap.servers": services.kafka}), random.Random(0)
    for part in chunks(rng.sample(events, len(events)), 5000):
        for made in part:
            producer.produce(f"{namespace}.scores", json.dumps(made), partition=rng.randrange(4))
        producer.flush()
        time.sleep(0.2)  # so that the workers judge parts of it
    assert settled(services.settled(namespace, len(events))) == settled(expected)

    firing = [alert for alert in expected["alerts"] if not alert["cleared"]]
    exported = sorted((alert["rule"], alert.get("rater", ""), alert["value"]) for alert in firing)
    for worker in workers:
        until(lambda worker=worker: alerts_on_metrics(worker) == exported)


def alerts_on_metrics(worker):
    found = ((dict(labels), value) for (name, *labels), value in samples(worker).items() if name == "raterwatch_alert")
    return sorted((labels["rule"], labels.get("rater", ""), value) for labels, value in found)


def test_a_page_whose_reads_are_corrected_is_withdrawn_and_figures_are_readable_in_redis(services, namespace):
    worker, client = services.monitor(namespace), redis.Redis.from_url(services.redis)
    drifted, fair = (Panel(1, 8, 150, gaps=gaps).frame() for gaps in ({7: (0.9, 80, 999)}, {}))
    services.publish(f"{namespace}.scores", records(drifted))
    until(lambda: ("rater_drift", "r7") in [alert[:2] for alert in alerts_on_metrics(worker)])
    corrections = [made | {"revision": 1} for made in records(fair) if made["rater"] == "r7"]
    services.publish(f"{namespace}.scores", corrections)
    until(lambda: alerts_on_metrics(worker) and "rater_drift" not in [alert[0] for alert in alerts_on_metrics(worker)])
    status = services.settled(namespace, 2550)
    bias = status["raters"][7]["bias"]
    until(lambda: json.loads(client.hget(f"{{{namespace}}}:raters", "r7") or "{}").get("bias") == bias)
    assert json.loads(client.hget(f"{{{namespace}}}:groups", "language=German"))["n"] == 1200
    until(
        lambda: services.status(namespace)["withdrawn"] == services.status(namespace)["withdrawn"]
    )  # its time is stored
    assert "Withdrawn alerts" in get(worker.url)

    worker.kill()
    status = services.status(namespace)
    assert "rater_drift" not in [alert["rule"] for alert in status["alerts"]]
    (page,) = [alert for alert in status["withdrawn"] if alert["rule"] == "rater_drift"]
    assert (page["rater"], page["direction"]) == ("r7", "lenient") and page["withdrawn"] > page["raised"]


def records(reads):
    named = panels.events(reads).with_columns(role=pl.col("role").replace_strict({0: "machine", 1: "h1"}))
    fields = named.select("response", "item", "role", "rater", "score", pl.col("time") // 1000)
    return [made | {"groups": {"language": "German"}} for made in fields.to_dicts()]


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
    expected = settled(raterwatch.replay(events, scale="1-4").to_dict())
    oracle.assert_matches(settled(services.settled(namespace, len(events))), expected, tolerance=1e-12)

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
    client.delete(*client.keys(f"{{{namespace}}}:*"))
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
