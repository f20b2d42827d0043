"""What release df189df stored, put back into a real Redis and Kafka."""

import gzip
import json
from contextlib import closing

import msgspec
import redis
from confluent_kafka import Producer

from streams.kafka.cluster import SCORES, Cluster
from streams.kafka.topic import Topic
from tests.support import oracle
from tests.support.services import ROOT

NEWER_RULES = ("engine_scale", "rater_coread_bias", "raters_differ", "rater_halo", "h1_h2_qwk")
SCOPES = ("overall", "administrations", "items", "groups")


def sample(name):
    return msgspec.msgpack.decode(gzip.decompress((ROOT / f"tests/samples/{name}.msgpack.gz").read_bytes()))


def restore_redis(url, namespace, keys, **head):
    client = redis.Redis.from_url(url)
    for name, value in keys.items():
        if name == "head":
            client.set(f"{namespace}:head", json.dumps(json.loads(value) | head))
        elif isinstance(value, dict) and value:
            client.hset(f"{namespace}:{name}", mapping=value)
        elif value:
            client.rpush(f"{namespace}:{name}", *value)


def restore_topic(servers, namespace, records, partition=lambda number, own: own):
    """Returns the identity of the new topic."""
    (cluster := Cluster(servers, namespace)).create_topics(SCORES)
    producer = Producer({"bootstrap.servers": servers, "enable.idempotence": True, "log_level": 0})
    for number, (own, timestamp, value) in enumerate(records):
        producer.produce(cluster.topic(SCORES), value, partition=partition(number, own), timestamp=timestamp)
    assert producer.flush(30) == 0
    with closing(Topic(cluster, SCORES, namespace)) as topic:
        return topic.identity


def restore(services, namespace):
    """The whole of `release-1`. Returns what `status --json` printed for it."""
    released = sample("release-1")
    identity = restore_topic(services.kafka, namespace, released["topic"])
    restore_redis(services.redis, namespace, released["redis"], topic=identity)
    return released["status"]


def old_keys(url, namespace):
    client = redis.Redis.from_url(url)
    keys = client.keys(f"{namespace}:*")
    return {key.decode().partition(":")[2]: client.get(key) if client.type(key) == b"string" else ... for key in keys}


def figures(status):
    """The habits' sums were coarser then, and one reason was worded otherwise."""
    raters = [{key: value for key, value in rater.items() if key != "undefined"} for rater in status["raters"]]
    return {key: status[key] for key in (*SCOPES, "counts", "closed", "rater_items")} | {"raters": raters}


def subject(alert):
    return tuple(alert.get(key) for key in ("rule", "rater", "administration", "item", "group", "direction"))


def firing(status):
    return sorted((subject(alert) for alert in status["alerts"] if not alert["cleared"]), key=str)


def check_survival(before, after):
    oracle.assert_matches(after, figures(before), tolerance=1e-4)
    assert [alert for alert in firing(after) if alert[0] not in NEWER_RULES] == firing(before), firing(after)
    dates = {(*subject(alert), alert["raised"], alert["cleared"]) for alert in after["alerts"]}
    for alert in before["alerts"]:
        # Where a candidate was erased, the release had kept their sums and not their times.
        if alert.get("administration") in ("B", "C") or alert["raised"] > "2026-02-03":
            assert subject(alert) in map(subject, after["alerts"] + after["withdrawn"])
        else:
            assert (*subject(alert), alert["raised"], alert["cleared"]) in dates, alert
    assert {alert.get("administration") for alert in after["withdrawn"]} <= {"B", "C"}
