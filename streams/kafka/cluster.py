"""A programme's place in Kafka: the brokers, its topics, and publishing to them."""

import asyncio
import re
import ssl
import time
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any, NamedTuple
from zlib import crc32

import aiokafka.errors
from aiokafka import AIOKafkaProducer
from aiokafka.conn import collect_hosts, create_conn
from kafka import KafkaAdminClient
from kafka.errors import (
    KafkaConnectionError,
    KafkaError,
    NodeNotReadyError,
    TopicAlreadyExistsError,
    UnknownBrokerIdError,
)

from streams.errors import InputError, UnavailableError
from streams.kafka.security import Security

SCORES, REJECTED, COMMANDS, CASES, CASE_SCORES = "scores", "rejected", "commands", "cases", "case_scores"
PARTITIONS = 4
CONNECT_MS = 5000
REQUEST_MS = 15_000  # longer than a rebalance can take
# Rebuilds, totals and resending read from the start, whatever the broker's own defaults are.
_KEEP_ALL = {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}


class Message(NamedTuple):
    topic: str  # without the namespace
    value: bytes | None
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes]] = ()
    timestamp: int | None = None  # milliseconds; now, unless given


@dataclass(frozen=True)
class Cluster:
    servers: str
    namespace: str
    source: str = ""  # the namespace whose feed this one reads, if not its own
    security: Security = field(default_factory=Security)

    def __post_init__(self) -> None:
        if not all(re.fullmatch(r"[\w.:\[\]-]+:\d{1,5}", server.strip()) for server in self.servers.split(",")):
            given = "an address with a password" if "@" in self.servers else repr(self.servers)
            raise InputError(f"--kafka: {given} is not HOST:PORT, or several of them with commas")

    def topic(self, name: str) -> str:
        """What is rejected depends on a namespace's settings, so that topic is always its own."""
        return f"{self.namespace if name == REJECTED else self.source or self.namespace}.{name}"

    def options(self) -> dict[str, Any]:
        """What kafka-python and aiokafka both need in order to connect."""
        servers = [server.strip() for server in self.servers.split(",")]
        return {"bootstrap_servers": servers, "request_timeout_ms": REQUEST_MS, **self.security.options}

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except (KafkaConnectionError, NodeNotReadyError, UnknownBrokerIdError):
            raise UnavailableError(f"Kafka at {self.servers}: the connection was lost") from None
        except (KafkaError, aiokafka.errors.KafkaError, TimeoutError) as error:
            denied = re.fullmatch(r"(\w+)AuthorizationFailedError", type(error).__name__)
            cause = denied and f"the login lacks a permission on a {denied[1].lower()}; `raterwatch check` says which"
            raise UnavailableError(f"Kafka at {self.servers}: {cause or str(error)[:300]}") from None

    def check_connection(self) -> None:
        """Say why no broker lets us in, if none does. Both clients hide the cause, and kafka-python leaks a thread."""

        async def knock(host: str, port: int) -> None:
            connection = await create_conn(host, port, request_timeout_ms=CONNECT_MS, **self.security.options)
            await connection.close()

        for host, port, _ in collect_hosts(self.options()["bootstrap_servers"]):
            try:
                return asyncio.run(knock(host, port))
            except ssl.SSLCertVerificationError as error:
                cause = f"its certificate is not trusted ({error.verify_message}): check kafka_ca and the host's name"
                raise InputError(f"Kafka at {self.servers}: {cause}") from None
            except (aiokafka.errors.SaslAuthenticationFailed, aiokafka.errors.UnsupportedSaslMechanismError):
                cause = "refused the login: check kafka_username, kafka_password and kafka_mechanism"
                raise InputError(f"Kafka at {self.servers}: {cause}") from None
            except ConnectionRefusedError:
                cause = "nothing is listening"
            except (OSError, aiokafka.errors.KafkaError) as error:
                cause = f"no greeting ({type(error).__name__}): check the address, and whether it needs TLS or SASL"
        raise UnavailableError(f"Kafka at {self.servers}: {cause}")

    def admin(self) -> Any:
        self.check_connection()
        with self.reaching():
            return KafkaAdminClient(**self.options(), bootstrap_timeout_ms=CONNECT_MS)

    def create_topics(self, *names: str) -> None:
        """Create those that are missing, with the broker's own replication factor."""
        with self.reaching(), closing(self.admin()) as admin:
            existing = admin.list_topics()
            for name in names:
                if self.topic(name) not in existing:
                    partitions = 1 if name == COMMANDS else PARTITIONS
                    topic = {"num_partitions": partitions, "configs": {} if name == CASES else _KEEP_ALL}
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

    def partitions(self, topic: str) -> int:
        return len(self._run(self._producer.partitions_for(self._cluster.topic(topic))))

    def close(self) -> None:
        with closing(self._loop), suppress(UnavailableError):
            if self._producer:
                self._run(asyncio.wait_for(self._producer.stop(), 1))

    def _run(self, work: Awaitable[Any]) -> Any:
        with self._cluster.reaching():
            return self._loop.run_until_complete(work)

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
        for _, value, key, headers, at in messages:
            while batch.append(timestamp=at or now, key=key, value=value, headers=list(headers)) is None:  # it is full
                await (await self._producer.send_batch(batch, topic, partition=partition))
                batch = self._producer.create_batch()
        await (await self._producer.send_batch(batch, topic, partition=partition))
