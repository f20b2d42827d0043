"""A member of a consumer group that reads only from where it is told to."""

import asyncio
import time
from collections.abc import Awaitable, Iterable, Mapping
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError

from streams.errors import StateError
from streams.kafka.batch import Batch
from streams.kafka.cluster import Cluster
from streams.kafka.topic import Topic

POLL_MS = 200
_CACHED = 1000  # records at a time, so that the client's objects for them stay in the processor's cache
SESSION_MS = 10_000  # how long a dead worker keeps its partitions
METADATA_MS = 10_000  # how soon added partitions are noticed
QUIET_SECONDS = 5  # without a record, after which a partition is awaited


class Reader(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, cluster: Cluster, topic: Topic, group: str, records: int) -> None:
        self._topic = topic
        self._most = records
        self._starts: dict[int, int] = {}  # where the next batch begins, in each partition that has been placed
        self._heard: dict[int, float] = {}  # when each last delivered a record
        self.behind = False  # whether the last batch left records waiting
        self._missing: dict[TopicPartition, int] = {}  # offsets that the broker last said it does not have
        self._consumer = AIOKafkaConsumer(
            **cluster.options(),
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset="none",  # skipping or rereading is never the client's decision
            isolation_level="read_committed",
            max_partition_fetch_bytes=2**21,
            fetch_max_bytes=2**24,
            fetch_max_wait_ms=POLL_MS // 4,
            metadata_max_age_ms=METADATA_MS,
            session_timeout_ms=SESSION_MS,
            heartbeat_interval_ms=SESSION_MS // 10,
        )
        self._consumer.subscribe([topic.name], listener=self)

    # aiokafka may deliver records before a listener ends, and it hides a listener's errors. So these
    # only forget the partitions, and the loop places them again.
    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self.forget()

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self.forget()

    async def join(self) -> None:
        await self._consumer.start()

    async def leave(self) -> None:
        """aiokafka's `stop` waits on a coordinator that may be gone, and leaves its sockets open if that fails."""
        try:
            await asyncio.wait([stopping := asyncio.ensure_future(self._consumer.stop())], timeout=2)
        finally:
            stopping.cancel()
            await asyncio.gather(stopping, return_exceptions=True)
            parts = self._consumer._fetcher, self._consumer._client
            await asyncio.gather(*(part.close() for part in parts if part), return_exceptions=True)

    def forget(self) -> None:
        self._starts.clear()

    def placed(self) -> bool:
        return all(each.partition in self._starts for each in self._consumer.assignment())

    def awaited(self) -> set[int]:
        """Our partitions that have not lately delivered a record."""
        held = {number for number, heard in self._heard.items() if heard > time.monotonic() - QUIET_SECONDS}
        return {each.partition for each in self._consumer.assignment()} - held

    def place(self, done: Mapping[int, int]) -> None:
        """Seek to where the finished work ends."""
        missing, self._missing = self._missing, {}
        for each in self._consumer.assignment():
            offset = done.get(each.partition, 0)
            if missing.get(each) == offset:
                raise StateError(
                    f"{each.topic} no longer has offset {offset} of partition {each.partition}, where the work must"
                    f" resume, so records were lost unread. To go on with those that remain, {self._topic.rebuild}"
                )
            if self._starts.get(each.partition) != offset:
                self._consumer.seek(each, offset)
                self._starts[each.partition] = offset

    async def fetch(self) -> Batch:
        """What has arrived, up to a full batch."""
        consumer, batch, placed = self._consumer, Batch(self._topic.name), list(map(self._partition, self._starts))
        try:
            # A spare worker must poll too, or the group drops it and its errors go unseen.
            wait = POLL_MS
            while (room := self._most - len(batch.values)) and (
                fetched := await consumer.getmany(*placed, timeout_ms=wait, max_records=min(room, _CACHED))
            ):
                for each, records in fetched.items():
                    batch.extend(each.partition, records)
                    self._heard[each.partition] = time.monotonic()
                wait = 0
            self.behind = False
            for each in placed:
                if each.partition not in self._starts:  # a rebalance took it, and `position` would wait for ever
                    raise IllegalStateError
                # The position also passes transaction markers and aborted records.
                span = batch.spans[each.partition] = range(self._starts[each.partition], await consumer.position(each))
                self.behind |= (consumer.last_stable_offset(each) or 0) > span.stop
            if len(placed) == len(self._starts) > 0:
                self._starts = {number: span.stop for number, span in batch.spans.items()}
                # The quiet partitions have spans too, so that the commit notices if the store has lost their work.
                return batch if any(batch.spans.values()) else Batch(self._topic.name)
        except OffsetOutOfRangeError as error:
            self._missing = error.args[0]  # harmless if another worker has gone past them; `place` will know
        except UnicodeDecodeError:
            raise StateError(
                f"{self._topic.name} has a record whose header's name is not UTF-8, which the client cannot pass."
                " Mend its producer, copy the topic without headers, and rebuild from the copy"
            ) from None
        except (NoOffsetForPartitionError, IllegalStateError, KeyError):
            pass  # a rebalance came between, and the partitions must be placed again
        self.forget()
        return Batch(self._topic.name)

    async def note(self, spans: Mapping[int, range], after: Awaitable[None]) -> None:
        """Tell the consumer group. If this fails, as it may in a rebalance, the batch is at worst read again."""
        await after
        with suppress(KafkaError, TimeoutError):
            offsets = {self._partition(number): span.stop for number, span in spans.items()}
            await asyncio.wait_for(self._consumer.commit(offsets), 2)

    def _partition(self, number: int) -> TopicPartition:
        return TopicPartition(self._topic.name, number)
