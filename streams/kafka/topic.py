"""What the brokers say of a topic, and reading the whole of one."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from itertools import chain
from typing import Any

import aiokafka
from aiokafka import AIOKafkaConsumer
from kafka import TopicPartition
from kafka.admin import ConfigResource, OffsetSpec
from kafka.errors import for_code

from streams.errors import UnavailableError
from streams.kafka.cluster import Cluster

_SILENCE_SECONDS = 30


class Topic:
    """Asked through kafka-python, since aiokafka knows topics only by name, and a recreated topic keeps its name."""

    def __init__(self, cluster: Cluster, name: str, group: str) -> None:
        self.name, self.cluster, self._group = cluster.topic(name), cluster, group
        self.rebuild = f"rebuild with --namespace NEW --source {cluster.source or cluster.namespace}"
        self._admin = cluster.admin()
        self._id: str | None = None
        self._epochs: dict[int, int | None] = {}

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
        with self.cluster.reaching():
            (found,) = self._admin.describe_topics([self.name])
            if found["error_code"]:
                raise for_code(found["error_code"])(self.name)
        self._id = self._id or str(found.get("topic_id"))
        if self._id != str(found.get("topic_id")):
            raise UnavailableError(f"Kafka at {self.cluster.servers}: {self.name} was recreated")
        # A new leader may lack records that were counted. Connecting anew checks that.
        epochs = {partition["partition_index"]: partition.get("leader_epoch") for partition in found["partitions"]}
        if any(self._epochs.setdefault(number, epoch) != epoch for number, epoch in epochs.items()):
            raise UnavailableError(f"Kafka at {self.cluster.servers}: {self.name} has a new leader")
        return [TopicPartition(self.name, number) for number in epochs]

    def values(self, offsets: Mapping[int, int]) -> dict[int, bytes | None]:
        """The record at an offset of each partition. One past the end is left out."""
        end = self.end()
        wanted = {aiokafka.TopicPartition(self.name, n): at for n, at in offsets.items() if at < end.get(n, 0)}

        async def fetch(consumer: AIOKafkaConsumer) -> dict[int, bytes | None]:
            consumer.assign(list(wanted))
            for each, offset in wanted.items():
                consumer.seek(each, offset)
            async with asyncio.timeout(_SILENCE_SECONDS):
                return {each.partition: (await consumer.getone(each)).value for each in wanted}

        with _consumer(self.cluster, max_partition_fetch_bytes=1024) as (runner, consumer):
            return runner.run(fetch(consumer))

    def configs(self) -> dict[str, str]:
        """Empty if we may not ask."""
        with self.cluster.reaching():
            found = self._admin.describe_configs([ConfigResource("topic", self.name)], config_filter="all")
        return {name: config["value"] for name, config in found["topic"][self.name].items()}

    def first(self) -> dict[int, int]:
        return self._offsets(OffsetSpec.EARLIEST)

    def end(self) -> dict[int, int]:
        """Past open transactions too, so that the records which one holds back show as lag."""
        return self._offsets(OffsetSpec.LATEST)

    def noted(self) -> dict[int, int]:
        """How far the consumer group says that it has come."""
        with self.cluster.reaching():
            found = self._admin.list_group_offsets(self._group)[self._group]
        return {each.partition: at.offset for each, at in found.items() if each.topic == self.name and at.offset >= 0}

    def _offsets(self, which: OffsetSpec) -> dict[int, int]:
        with self.cluster.reaching():
            found = self._admin.list_partition_offsets(dict.fromkeys(self.confirm(), which))
        return {each.partition: at.offset for each, at in found.items()}


def read_all(cluster: Cluster, name: str, latest: int = 0) -> Iterator[list[Any]]:
    """The records that a topic holds now, or the `latest` of each partition, in parts.

    Through aiokafka, since kafka-python lacks most codecs here.
    """
    with cluster.reaching(), closing(cluster.admin()) as admin:
        if cluster.topic(name) not in admin.list_topics():
            return
    with _consumer(cluster, cluster.topic(name), auto_offset_reset="earliest", isolation_level="read_committed") as (
        runner,
        consumer,
    ):
        ends, heard = runner.run(consumer.end_offsets(list(consumer.assignment()))), time.monotonic()
        for each, first in runner.run(consumer.beginning_offsets(list(ends))).items() if latest else ():
            consumer.seek(each, max(first, ends[each] - latest))
        while any(runner.run(consumer.position(each)) < end for each, end in ends.items()):
            if records := list(chain.from_iterable(runner.run(consumer.getmany(timeout_ms=200)).values())):
                yield records
                heard = time.monotonic()
            elif time.monotonic() > heard + _SILENCE_SECONDS:
                raise UnavailableError(f"Kafka at {cluster.servers}: stopped answering")


@contextmanager
def _consumer(cluster: Cluster, *topics: str, **options: Any) -> Iterator[tuple[asyncio.Runner, AIOKafkaConsumer]]:
    async def connect() -> AIOKafkaConsumer:
        return AIOKafkaConsumer(*topics, **cluster.options(), **options)

    with cluster.reaching(), asyncio.Runner() as runner:
        consumer = runner.run(connect())
        try:
            runner.run(consumer.start())
            yield runner, consumer
        finally:
            with suppress(asyncio.CancelledError):  # aiokafka lets its own cancelled fetch escape
                runner.run(consumer.stop())
