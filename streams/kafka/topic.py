"""What the brokers say of a topic, and reading the whole of one."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import for_code

from streams.errors import UnavailableError
from streams.kafka.cluster import CONNECT_MS, Cluster

_SILENCE_SECONDS = 30


class Topic:
    """Asked through kafka-python, since aiokafka knows topics only by name, and a recreated topic keeps its name."""

    def __init__(self, cluster: Cluster, name: str, group: str) -> None:
        self.name, self._cluster, self._group = cluster.topic(name), cluster, group
        self.rebuild = f"rebuild with --namespace NEW --source {cluster.source or cluster.namespace}"
        self._admin = cluster.admin()
        self._id: str | None = None

    def close(self) -> None:
        self._admin.close()

    @property
    def identity(self) -> str:
        """Differs between two topics of one name."""
        if self._id is None:
            self.confirm()
        return f"{self.name}:{self._id}"

    def confirm(self) -> list[TopicPartition]:
        """The partitions, once the topic is known to be the one that was first seen."""
        with self._cluster.reaching():
            (found,) = self._admin.describe_topics([self.name])
            if found["error_code"]:
                raise for_code(found["error_code"])(self.name)
        self._id = self._id or str(found.get("topic_id"))
        if self._id != str(found.get("topic_id")):
            raise UnavailableError(f"Kafka at {self._cluster.servers}: {self.name} was recreated")
        return [TopicPartition(self.name, partition["partition_index"]) for partition in found["partitions"]]

    def first(self) -> dict[int, int]:
        return self._offsets(OffsetSpec.EARLIEST)

    def end(self) -> dict[int, int]:
        """Past open transactions too, so that the records which one holds back show as lag."""
        return self._offsets(OffsetSpec.LATEST)

    def noted(self) -> dict[int, int]:
        """How far the consumer group says that it has come."""
        with self._cluster.reaching():
            found = self._admin.list_group_offsets(self._group)[self._group]
        return {each.partition: at.offset for each, at in found.items() if each.topic == self.name and at.offset >= 0}

    def _offsets(self, which: OffsetSpec) -> dict[int, int]:
        with self._cluster.reaching():
            found = self._admin.list_partition_offsets(dict.fromkeys(self.confirm(), which))
        return {each.partition: at.offset for each, at in found.items()}


def read_all(cluster: Cluster, name: str) -> Iterator[list[Any]]:
    """The records that a topic holds now, in parts. A missing topic has none."""
    topic = cluster.topic(name)
    options = {"bootstrap_timeout_ms": CONNECT_MS, "allow_auto_create_topics": False, "max_poll_records": 50_000}
    cluster.greet()
    with cluster.reaching(), closing(KafkaConsumer(**cluster.options(), **options)) as consumer:
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic) or ()]
        if not partitions:
            return
        consumer.assign(partitions)
        consumer.seek_to_beginning()
        ends, heard = consumer.end_offsets(partitions), time.monotonic()
        while any(consumer.position(each) < ends[each] for each in partitions):
            if records := [record for part in consumer.poll(200).values() for record in part]:
                yield records
                heard = time.monotonic()
            elif time.monotonic() > heard + _SILENCE_SECONDS:
                raise UnavailableError(f"Kafka at {cluster.servers}: stopped answering")
