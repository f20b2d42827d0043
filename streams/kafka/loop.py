"""The batch loop of both workers: fetch, prepare, publish, commit."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import AsyncExitStack, suppress

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError

from streams.errors import StateError, UnavailableError
from streams.kafka.app import keep_trying
from streams.kafka.backlog import Backlog
from streams.kafka.batch import Batch, Job, Work
from streams.kafka.cluster import Cluster, Publisher

BATCH_RECORDS = 35_000
BATCH_BYTES = 32 * 2**20
POLL_MS = 200
PATIENCE_SECONDS = 2  # with a partition that has records and does not deliver them

log = logging.getLogger(__name__)


class BatchLoop(ConsumerRebalanceListener):  # type: ignore[misc]
    """Reads `source` for a job, in the consumer group `group`. The job may publish to `outputs`."""

    def __init__(self, cluster: Cluster, source: str, outputs: Sequence[str], group: str, job: Job) -> None:
        self._cluster, self._topics, self._group, self._job = cluster, (source, *outputs), group, job
        self._topic = cluster.topic(source)
        self._backlog = Backlog(self._topic, BATCH_RECORDS, BATCH_BYTES)
        self._consumer: AIOKafkaConsumer = None
        self._reading = False

    # aiokafka may deliver records before a listener ends, and it hides a listener's errors. So these
    # only forget the partitions, and the loop places them again.
    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._backlog.lanes.clear()

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._backlog.lanes.clear()

    async def run(self, stop: asyncio.Event) -> None:
        await keep_trying(self._connect_and_read, stop)

    async def lag(self) -> int | None:
        """Records of the whole topic that no worker has finished; None while Kafka cannot say."""
        if not self._reading:
            return None
        with suppress(KafkaError, UnavailableError, TimeoutError):
            async with asyncio.timeout(10):
                numbers = self._consumer.partitions_for_topic(self._topic) or ()
                partitions = list(map(self._partition, numbers))
                done = await self._done(partitions)
                first, end = (
                    await self._consumer.beginning_offsets(partitions),
                    await self._consumer.end_offsets(partitions),
                )
                return sum(max(0, end[each] - max(first[each], done[each.partition])) for each in partitions)
        return None

    async def _connect_and_read(self, stop: asyncio.Event) -> None:
        await asyncio.to_thread(self._cluster.create_topics, *self._topics)
        self._backlog.lanes.clear()
        self._consumer = AIOKafkaConsumer(
            **self._cluster.options(),
            group_id=self._group,
            enable_auto_commit=False,
            auto_offset_reset="none",  # skipping or rereading is never the client's decision
            isolation_level="read_committed",
            max_partition_fetch_bytes=2**21,
            fetch_max_bytes=BATCH_BYTES // 2,
            fetch_max_wait_ms=POLL_MS // 4,
            metadata_max_age_ms=10_000,  # how soon added partitions are noticed
            heartbeat_interval_ms=1000,
        )
        self._consumer.subscribe([self._topic], listener=self)
        try:
            async with AsyncExitStack() as stack:
                publisher = await asyncio.to_thread(Publisher, self._cluster)
                stack.push_async_callback(asyncio.to_thread, publisher.close)
                await self._consumer.start()
                self._reading = True
                log.info("reading %s", self._topic)
                await self._read(publisher, stop)
        except KafkaError as error:
            raise UnavailableError(f"Kafka at {self._cluster.servers}: {error}") from None
        finally:
            self._reading = False
            with suppress(KafkaError, TimeoutError):
                await asyncio.wait_for(self._consumer.stop(), 5)

    async def _read(self, publisher: Publisher, stop: asyncio.Event) -> None:
        """Fetch and prepare each batch while the one before it commits."""
        finishing = asyncio.create_task(asyncio.sleep(0, True))
        self._noting = asyncio.create_task(asyncio.sleep(0))
        try:
            while not stop.is_set():
                batch = await self._fetch()
                work = await asyncio.to_thread(self._job.prepare, batch) if batch.spans else None
                if not await finishing:
                    self._backlog.lanes.clear()
                    finishing = asyncio.create_task(asyncio.sleep(0, True))
                elif work:
                    finishing = asyncio.create_task(self._finish(batch, work, publisher))
                if not work or not self._placed():
                    await finishing
                    await self._noting
                    await self._place()
        finally:
            await finishing
            await self._noting

    async def _finish(self, batch: Batch, work: Work, publisher: Publisher) -> bool:
        if work.publish:
            await asyncio.to_thread(publisher.publish, work.publish)
        if not await asyncio.to_thread(work.commit):
            return False
        self._noting = asyncio.create_task(self._note(batch.spans, after=self._noting))
        return True

    async def _note(self, spans: dict[int, range], after: Awaitable[None]) -> None:
        """Tell the consumer group. If this fails, as it may in a rebalance, the batch is at worst read again."""
        await after
        with suppress(KafkaError, TimeoutError):
            offsets = {self._partition(number): span.stop for number, span in spans.items()}
            await asyncio.wait_for(self._consumer.commit(offsets), 5)

    def _placed(self) -> bool:
        return all(each.partition in self._backlog.lanes for each in self._consumer.assignment())

    async def _done(self, partitions: Iterable[TopicPartition]) -> dict[int, int]:
        if (stored := await asyncio.to_thread(self._job.offsets)) is not None:
            return {each.partition: stored.get(each.partition, 0) for each in partitions}
        return {each.partition: await self._consumer.committed(each) or 0 for each in partitions}

    async def _place(self) -> None:
        """Seek to where the finished work ends. Done when idle too, in case the store has gone back in time."""
        lanes = self._backlog.lanes
        with suppress(IllegalStateError):  # a rebalance took the partition meanwhile
            for number, offset in (await self._done(self._consumer.assignment())).items():
                if number not in lanes or lanes[number].start != offset:
                    self._backlog.place(number, offset)  # first, so that a rebalance during the seek undoes it
                    if offset:
                        self._consumer.seek(self._partition(number), offset)
                    else:
                        await self._consumer.seek_to_beginning(self._partition(number))

    async def _fetch(self) -> Batch:
        """What has arrived, or a full batch if there is a backlog."""
        backlog, consumer, patience = self._backlog, self._consumer, time.monotonic() + PATIENCE_SECONDS
        behind = list(backlog.lanes)
        try:
            while backlog.lanes:
                wanted = list(map(self._partition, backlog.wanted(behind)))
                idle = not any(lane.values for lane in backlog.lanes.values())
                fetched = (
                    await consumer.getmany(*wanted, timeout_ms=POLL_MS if idle else POLL_MS // 10) if wanted else {}
                )
                for each in wanted:
                    backlog.add(each.partition, fetched.get(each, ()), await consumer.position(each))
                ends = {number: consumer.last_stable_offset(self._partition(number)) for number in backlog.lanes}
                behind = [number for number, end in ends.items() if end is None or end > backlog.lanes[number].end]
                if set(behind).isdisjoint(backlog.wanted(behind)) or time.monotonic() > patience:
                    return backlog.take(behind)
        except OffsetOutOfRangeError as error:
            self._check_lost(error.args[0])
        except (NoOffsetForPartitionError, IllegalStateError, KeyError):
            pass  # a rebalance came between, and the partitions must be placed again
        backlog.lanes.clear()
        await asyncio.sleep(POLL_MS / 4000)
        return Batch(self._topic)

    def _partition(self, number: int) -> TopicPartition:
        return TopicPartition(self._topic, number)

    def _check_lost(self, wanted: dict[TopicPartition, int]) -> None:
        for each, offset in wanted.items():
            if (lane := self._backlog.lanes.get(each.partition)) and lane.end == offset > 0:
                raise StateError(
                    f"{each.topic} no longer has offset {offset} of partition {each.partition}, where the work must"
                    " resume: the records expired unread, or the topic was recreated. Rebuild into a new namespace"
                )
