"""A member of a consumer group that reads only from where it is told to."""

import asyncio
import time
from collections.abc import Awaitable, Iterable, Mapping
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import IllegalStateError, KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError

from streams.errors import StateError
from streams.kafka.backlog import Backlog
from streams.kafka.batch import Batch
from streams.kafka.cluster import Cluster
from streams.kafka.topic import Topic

RECORD_BYTES = 800  # on average; a batch of larger records has fewer
POLL_MS = 200
SESSION_MS = 10_000  # how long a dead worker keeps its partitions
METADATA_MS = 10_000  # how soon added partitions are noticed
PATIENCE_SECONDS = 2  # with a partition that has records and does not deliver them

# aiokafka copies each record that its C code has parsed into a Python object, which took a sixth of a worker's time.
# The parsed record has all that is needed here. These names are private, and one more reason to pin the version.
PartitionRecords._consumer_record = lambda self, partition, record: record
PartitionRecords.__iter__ = lambda self: self._records_iterator


class Reader(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, cluster: Cluster, topic: Topic, group: str, records: int) -> None:
        self._topic = topic
        self._backlog = Backlog(topic.name, records, records * RECORD_BYTES)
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
        self._backlog.lanes.clear()

    def placed(self) -> bool:
        return all(each.partition in self._backlog.lanes for each in self._consumer.assignment())

    def awaited(self) -> set[int]:
        """Our partitions that have no record in hand."""
        held = {number for number, lane in self._backlog.lanes.items() if lane.values}
        return {each.partition for each in self._consumer.assignment()} - held

    def place(self, done: Mapping[int, int]) -> None:
        """Seek to where the finished work ends."""
        lanes, missing, self._missing = self._backlog.lanes, self._missing, {}
        for each in self._consumer.assignment():
            offset = done.get(each.partition, 0)
            if missing.get(each) == offset:
                raise StateError(
                    f"{each.topic} no longer has offset {offset} of partition {each.partition}, where the work must"
                    f" resume, so records were lost unread. To go on with those that remain, {self._topic.rebuild}"
                )
            if each.partition not in lanes or lanes[each.partition].start != offset:
                self._consumer.seek(each, offset)
                self._backlog.place(each.partition, offset)

    async def fetch(self) -> Batch:
        """What has arrived, or a full batch if there is a backlog."""
        backlog, consumer, patience = self._backlog, self._consumer, time.monotonic() + PATIENCE_SECONDS
        behind, prefetched = list(backlog.lanes), True
        try:
            if not backlog.lanes:  # a spare worker must poll too, or the group drops it and its errors go unseen
                await consumer.getmany(timeout_ms=POLL_MS // 4)
            while backlog.lanes:
                wanted = list(map(self._partition, backlog.wanted(behind)))
                idle = not any(lane.values for lane in backlog.lanes.values())
                fetched = (
                    await consumer.getmany(*wanted, timeout_ms=POLL_MS if idle else POLL_MS // 10) if wanted else {}
                )
                for each in wanted:
                    if each.partition not in backlog.lanes:  # a rebalance took it, and `position` would wait for ever
                        raise IllegalStateError
                    backlog.add(each.partition, fetched.get(each, ()), await consumer.position(each))
                ends = {number: consumer.last_stable_offset(self._partition(number)) for number in backlog.lanes}
                behind = [number for number, end in ends.items() if end is None or end > backlog.lanes[number].end]
                if prefetched and any(fetched.values()):  # the client took these before the last commit; ask for newer
                    prefetched = False
                elif set(behind).isdisjoint(backlog.wanted(behind)) or time.monotonic() > patience:
                    batch = backlog.take(behind)
                    self.behind = bool(behind) or any(lane.values for lane in backlog.lanes.values())
                    return batch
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
