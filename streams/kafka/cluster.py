"""A programme's place in Kafka: the brokers, its topics, and publishing to them."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import starmap
from typing import Any, NamedTuple
from zlib import crc32

import aiokafka.errors
from aiokafka import AIOKafkaProducer
from kafka import KafkaAdminClient
from kafka.errors import KafkaError, TopicAlreadyExistsError

from streams.errors import InputError, UnavailableError

SCORES, REJECTED, CASES, CASE_SCORES = "scores", "rejected", "cases", "case_scores"
PARTITIONS = 4
CONNECT_MS = 5000
_LARGEST_DEAD_LETTER = 64 * 2**20  # whatever the source topic let in must fit here, with its reason


class Message(NamedTuple):
    topic: str  # without the namespace
    value: bytes | None
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes]] = ()


@dataclass(frozen=True)
class Cluster:
    servers: str
    namespace: str

    def __post_init__(self) -> None:
        if not all(re.fullmatch(r"[\w.:\[\]-]+:\d{1,5}", server.strip()) for server in self.servers.split(",")):
            raise InputError(f"--kafka: {self.servers!r} is not HOST:PORT, or several of them with commas")

    def topic(self, name: str) -> str:
        return f"{self.namespace}.{name}"

    def options(self) -> dict[str, Any]:
        """What kafka-python and aiokafka both need in order to connect."""
        return {"bootstrap_servers": [server.strip() for server in self.servers.split(",")]}

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except (KafkaError, aiokafka.errors.KafkaError, TimeoutError) as error:
            raise UnavailableError(f"Kafka at {self.servers}: {error}") from None

    def create_topics(self, *names: str) -> None:
        """Create those that are missing, with the broker's own replication factor."""
        with self.reaching(), closing(KafkaAdminClient(**self.options(), bootstrap_timeout_ms=CONNECT_MS)) as admin:
            existing = admin.list_topics()
            for name in names:
                # The scores are what a rebuild starts from, so they outlive the broker's usual week.
                configs = {
                    SCORES: {"retention.ms": "-1"},
                    CASE_SCORES: {"retention.ms": "-1"},
                    REJECTED: {"retention.ms": "-1", "max.message.bytes": str(_LARGEST_DEAD_LETTER)},
                }
                topic = {"num_partitions": PARTITIONS, "configs": configs.get(name, {})}
                if self.topic(name) not in existing:
                    with suppress(TopicAlreadyExistsError):  # another worker was quicker
                        admin.create_topics({self.topic(name): topic}, wait_for_metadata=True)


class Publisher:
    """Sends whole record batches, which is several times quicker than a client's own message-by-message path."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._loop = asyncio.new_event_loop()  # of its own, so that encoding never holds up a worker's heartbeats
        self._producer: AIOKafkaProducer = None
        try:
            self._run(self._connect())
        except BaseException:
            self.close()
            raise

    def publish(self, messages: Iterable[Message], ordered: bool = False) -> None:
        """Returns only once the brokers have every message. Only one partition can keep them `ordered`."""
        self._run(self._publish(messages, ordered))

    def close(self) -> None:
        with closing(self._loop), suppress(UnavailableError):
            if self._producer:
                self._run(asyncio.wait_for(self._producer.stop(), CONNECT_MS / 1000))

    def _run(self, work: Awaitable[object]) -> None:
        with self._cluster.reaching():
            self._loop.run_until_complete(work)

    async def _connect(self) -> None:
        self._producer = AIOKafkaProducer(**self._cluster.options(), acks="all", max_batch_size=2**19)
        await self._producer.start()

    async def _publish(self, messages: Iterable[Message], ordered: bool) -> None:
        by_topic = defaultdict(list)
        for message in messages:
            by_topic[message.topic].append(message)
        sending = []
        for name, own in by_topic.items():
            topic = self._cluster.topic(name)
            partitions = await self._producer.partitions_for(topic)
            shares: list[list[Message]] = [[] for _ in range(1 if ordered else len(partitions))]
            for turn, message in enumerate(own):
                shares[(turn if message.key is None else crc32(message.key)) % len(shares)].append(message)
            sending += [(topic, partition, share) for partition, share in enumerate(shares) if share]
        for outcome in await asyncio.gather(*starmap(self._send, sending), return_exceptions=True):
            if outcome is not None:
                raise outcome

    async def _send(self, topic: str, partition: int, messages: list[Message]) -> None:
        batch, now = self._producer.create_batch(), time.time_ns() // 10**6
        for _, value, key, headers in messages:
            while batch.append(timestamp=now, key=key, value=value, headers=list(headers)) is None:  # it is full
                await (await self._producer.send_batch(batch, topic, partition=partition))
                batch = self._producer.create_batch()
        await (await self._producer.send_batch(batch, topic, partition=partition))
