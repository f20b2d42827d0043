"""Where a worker must stop or say that it is blind, and the ways back, on real Kafka and Redis."""

import asyncio
import json
import signal
import time
import urllib.error
import urllib.request
from contextlib import closing, suppress
from types import SimpleNamespace

import redis
from confluent_kafka import Producer
from kafka import KafkaProducer, TopicPartition

from streams.config import Config
from streams.kafka import loop, progress
from streams.kafka.batch import Work
from streams.kafka.cluster import REJECTED, SCORES, Cluster
from streams.kafka.scores import CountScores
from streams.kafka.topic import Topic
from streams.monitor.ledger import Ledger
from streams.scale import Scale
from streams.store.memory import MemoryStore
from tests.support.events import event, pairs
from tests.support.services import free_port, get, until

EVENTS = pairs([3] * 30, [2] * 30)


def send(services, namespace, events, partition=0):
    producer = Producer({"bootstrap.servers": services.kafka})
    for made in events:
        producer.produce(f"{namespace}.scores", json.dumps(made), partition=partition)
    assert producer.flush(30) == 0


def expire(services, namespace, before):
    with closing(Cluster(services.kafka, namespace).admin()) as admin:
        admin.delete_records({TopicPartition(f"{namespace}.scores", 0): before})


def counting(services, namespace):
    worker = services.monitor(namespace)
    send(services, namespace, EVENTS)
    until(lambda: services.counted(namespace) == 60)
    return worker


def last_words(worker):
    assert worker.wait(40) == 2
    assert "Traceback" not in worker.log.read_text()
    return worker.log.read_text().splitlines()[-1]


def readiness(worker):
    with suppress(OSError):
        try:
            return urllib.request.urlopen(f"{worker.url}/readyz", timeout=10).read().decode()
        except urllib.error.HTTPError as error:
            return f"{error.code} {error.read().decode()}"
    return ""


def test_records_that_expired_unread_stop_the_worker_and_a_rebuild_counts_the_rest(services, namespace):
    worker = counting(services, namespace)
    worker.terminate()
    assert worker.wait(20) == 0
    send(services, namespace, pairs([3] * 10, [2] * 10, 30))
    expire(services, namespace, 70)
    said = last_words(services.start("monitor", "--namespace", namespace, "--scale", "1-4"))
    assert "no longer has offset 60 of partition 0" in said
    assert said.endswith(f"--namespace NEW --source {namespace}")
    rebuilt = services.monitor(f"{namespace}-2", "--source", namespace)
    until(lambda: services.counted(f"{namespace}-2") == 10)
    assert "the first 70 records" in rebuilt.log.read_text()


def test_a_wiped_redis_that_the_topic_cannot_refill_stops_the_worker(services, namespace):
    worker, client = counting(services, namespace), redis.Redis.from_url(services.redis)
    expire(services, namespace, 20)
    client.delete(*client.keys(f"{{{namespace}}}:*"))
    assert "Redis has lost the state" in last_words(worker)
    assert services.counted(namespace) == 0


def test_a_recreated_topic_stops_a_running_worker_even_when_it_is_longer(services, namespace):
    worker, cluster = counting(services, namespace), Cluster(services.kafka, namespace)
    worker.send_signal(signal.SIGSTOP)
    with closing(cluster.admin()) as admin:
        admin.delete_topics([cluster.topic(SCORES)])
        until(lambda: cluster.topic(SCORES) not in admin.list_topics())
    cluster.create_topics(SCORES)
    send(services, namespace, pairs([1] * 50, [4] * 50, 100))
    worker.send_signal(signal.SIGCONT)
    assert "it was recreated" in last_words(worker)
    assert services.counted(namespace) == 60


def test_a_header_that_the_client_cannot_read_stops_the_worker_with_the_cause(services, namespace):
    worker = counting(services, namespace)

    class Latin(str):
        def encode(self, encoding):
            return super().encode("latin-1")

    with closing(KafkaProducer(bootstrap_servers=services.kafka)) as producer:
        producer.send(f"{namespace}.scores", b"{}", headers=[(Latin("café"), b"")]).get(30)
    assert "header's name is not UTF-8" in last_words(worker)


def test_a_compacted_topic_stops_the_worker(services, namespace):
    with closing(Cluster(services.kafka, namespace).admin()) as admin:
        topic = {"num_partitions": 1, "configs": {"cleanup.policy": "compact"}}
        admin.create_topics({f"{namespace}.scores": topic}, wait_for_metadata=True)
    assert "is compacted" in last_words(services.start("monitor", "--namespace", namespace, "--scale", "1-4"))


def test_a_rebuild_on_a_wider_scale_counts_what_was_rejected_and_follows_the_feed(services, namespace):
    services.monitor(namespace)
    send(services, namespace, [*EVENTS, event("five", "h1", 5)])
    until(lambda: services.counted(namespace) == 61)
    assert "rebuild" in last_words(services.start("monitor", "--namespace", namespace, "--scale", "1-5"))
    services.monitor(new := f"{namespace}-2", "--source", namespace, scale="1-5")
    send(services, namespace, [event("five", "machine", 4)], partition=1)
    counts = [services.settled(name, 62)["counts"] for name in (namespace, new)]
    assert [(each["rejected"], each["paired"]) for each in counts] == [(1, 30), (0, 31)]
    assert not services.records(f"{new}.rejected")


def test_a_full_redis_is_waited_for_and_one_that_may_evict_stops_the_worker(services, namespace):
    worker, client = counting(services, namespace), redis.Redis.from_url(services.redis)
    try:
        client.config_set("maxmemory", 1)
        send(services, namespace, EVENTS)
        until(lambda: readiness(worker).startswith("503 Redis"))
        client.config_set("maxmemory", 0)
        until(lambda: readiness(worker) == "ok\n" and services.counted(namespace) == 120)
        assert worker.log.read_text().count("waiting for it") == 1
        client.config_set("maxmemory-policy", "allkeys-lru")
        assert "set that to noeviction" in last_words(worker)
    finally:
        client.config_set("maxmemory", 0, "maxmemory-policy", "noeviction")


def test_a_worker_without_kafka_is_alive_and_not_ready_says_so_once_and_stops_on_sigterm(services, namespace):
    absent = f"127.0.0.1:{free_port()}"
    worker = services.start("monitor", "--namespace", namespace, "--scale", "1-4", "--kafka", absent)
    until(lambda: readiness(worker).startswith("503 Kafka cannot"))
    assert get(f"{worker.url}/healthz") == "ok\n"
    time.sleep(2.5)  # two more tries
    worker.terminate()
    assert worker.wait(10) == 0
    assert worker.log.read_text().count(f"Kafka at {absent}: nothing is listening; waiting for it") == 1


def test_a_stop_waits_for_the_commit_under_way_even_past_its_grace(stack, namespace, monkeypatch):
    monkeypatch.setattr(loop, "GRACE_SECONDS", 0)
    (cluster := Cluster(stack.kafka, namespace)).create_topics(SCORES)
    send(stack, namespace, EVENTS[:1])

    async def run():
        stop, running = asyncio.Event(), asyncio.get_running_loop()

        def commit(publish):
            running.call_soon_threadsafe(stop.set)
            time.sleep(0.5)
            return True

        job = SimpleNamespace(offsets=lambda topic: None, prepare=lambda batch: Work([], commit))
        await loop.BatchLoop(cluster, SCORES, [], namespace, job, 1000).run(stop)

    asyncio.run(run())
    with closing(Topic(cluster, SCORES, namespace)) as topic:
        assert topic.noted()[0] == 1


def test_records_behind_an_open_transaction_are_lag_and_then_trouble(stack, namespace, monkeypatch):
    monkeypatch.setattr(progress, "STUCK_SECONDS", 2)
    (cluster := Cluster(stack.kafka, namespace)).create_topics(SCORES)
    producer = Producer({"bootstrap.servers": stack.kafka, "transactional.id": namespace})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(cluster.topic(SCORES), b"{}", partition=0)
    producer.flush()
    send(stack, namespace, EVENTS)
    ledger = Ledger(MemoryStore(), Config(scale=Scale.parse("1-4")))
    reading = loop.BatchLoop(cluster, SCORES, [REJECTED], namespace, CountScores(ledger), 1000)

    async def becomes(lag, trouble):
        async with asyncio.timeout(30):
            while (reading.lag(), reading.trouble()) != (lag, trouble):
                await asyncio.sleep(0.02)

    async def watch():
        running = asyncio.create_task(reading.run(stop := asyncio.Event()))
        try:
            await becomes(61, "")
            await becomes(None, "Records wait in Kafka and are not being read")
            producer.abort_transaction()
            await becomes(0, "")
        finally:
            stop.set()
            await running

    asyncio.run(watch())
    assert ledger.head().events == 60
