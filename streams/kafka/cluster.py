"""A programme's place in Kafka: the brokers, its topics, and publishing to them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaProducer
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
        except KafkaError as error:
            raise UnavailableError(f"Kafka at {self.servers}: {error}") from None

    def create_topics(self, *names: str) -> None:
        """Create those that are missing, with the broker's own replication factor."""
        with self.reaching(), closing(KafkaAdminClient(**self.options(), bootstrap_timeout_ms=CONNECT_MS)) as admin:
            existing = admin.list_topics()
            for name in names:
                # The scores are what a rebuild starts from, so they outlive the broker's usual week.
                configs = {
                    SCORES: {"retention.ms": "-1"},
                    REJECTED: {"retention.ms": "-1", "max.message.bytes": str(_LARGEST_DEAD_LETTER)},
                }
                topic = {"num_partitions": PARTITIONS, "configs": configs.get(name, {})}
                if self.topic(name) not in existing:
                    with suppress(TopicAlreadyExistsError):  # another worker was quicker
                        admin.create_topics({self.topic(name): topic}, wait_for_metadata=True)


class Publisher:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        with cluster.reaching():
            self._producer = KafkaProducer(
                **cluster.options(),
                allow_auto_create_topics=False,
                batch_size=2**18,
                bootstrap_timeout_ms=CONNECT_MS,
                linger_ms=20,
                max_request_size=_LARGEST_DEAD_LETTER,
                metrics_enabled=False,
            )

    def publish(self, messages: Iterable[Message]) -> None:
        """Returns only once the brokers have every message."""
        with self._cluster.reaching():
            sent = [
                self._producer.send(self._cluster.topic(topic), value, key, list(headers))
                for topic, value, key, headers in messages
            ]
            self._producer.flush()
            for future in sent:
                if future.failed():
                    raise future.exception

    def close(self) -> None:
        self._producer.close(timeout=CONNECT_MS / 1000)
