"""Candidates' totals, from the case scores that the scorer has published."""

import time
from collections.abc import Iterator
from contextlib import closing

import polars as pl
from kafka import KafkaConsumer, TopicPartition

from scorers.scoring import totals
from streams.errors import InputError, UnavailableError
from streams.kafka.cluster import CASE_SCORES, CONNECT_MS, Cluster
from streams.monitor.text import timestamp

_SILENCE_SECONDS = 30
_READ = pl.Schema(
    {
        **dict.fromkeys(("record", "case", "candidate", "administration", "time"), pl.String()),
        **dict.fromkeys(("score", "rating"), pl.Float64()),
        "needs_review": pl.Boolean(),
    }
)


def published(cluster: Cluster) -> pl.DataFrame:
    """A record that was scored twice counts once, as it was last scored."""
    try:
        parts = [pl.read_ndjson(b"\n".join(values), schema=_READ) for values in _values(cluster)]
    except pl.exceptions.PolarsError:
        raise InputError(f"{cluster.topic(CASE_SCORES)}: has a record that no scorer wrote") from None
    results = pl.concat([_READ.to_frame(), *parts])
    return totals(results.with_columns(time=timestamp(results["time"])).sort("time", maintain_order=True))


def _values(cluster: Cluster) -> Iterator[list[bytes]]:
    topic = cluster.topic(CASE_SCORES)
    options = {"bootstrap_timeout_ms": CONNECT_MS, "allow_auto_create_topics": False, "max_poll_records": 50_000}
    with cluster.reaching(), closing(KafkaConsumer(**cluster.options(), **options)) as consumer:
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic) or ()]
        if not partitions:
            return
        consumer.assign(partitions)
        consumer.seek_to_beginning()
        ends, heard = consumer.end_offsets(partitions), time.monotonic()
        while any(consumer.position(each) < ends[each] for each in partitions):
            if values := [record.value for part in consumer.poll(200).values() for record in part if record.value]:
                yield values
                heard = time.monotonic()
            elif time.monotonic() > heard + _SILENCE_SECONDS:
                raise UnavailableError(f"Kafka at {cluster.servers}: stopped answering")
