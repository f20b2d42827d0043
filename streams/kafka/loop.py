"""The batch loop of both workers: fetch, prepare, publish, commit."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import AsyncExitStack

from streams.errors import UnavailableError
from streams.kafka.app import pause
from streams.kafka.batch import Batch, Job, Work
from streams.kafka.cluster import Cluster, Publisher
from streams.kafka.progress import Progress
from streams.kafka.reader import Reader
from streams.kafka.topic import Topic

RETRY_SECONDS = 1
CYCLE_SECONDS = 0.04  # the least between batches. Each has a fixed cost, which would crowd out the judging
AHEAD = 3  # batches under way while the next is fetched
GRACE_SECONDS = 5  # for a fetch to end after a signal; a commit under way is always waited for

log = logging.getLogger(__name__)


class BatchLoop:
    """Reads `source` in batches of up to `records`, in the consumer group `group`. The job publishes to `outputs`."""

    # These belong to one connection, and are made anew for the next.
    _topic: Topic
    _publisher: Publisher
    _reader: Reader
    _joined: bool
    _noting: asyncio.Task[None]

    def __init__(
        self, cluster: Cluster, source: str, outputs: Sequence[str], group: str, job: Job, records: int
    ) -> None:
        self._cluster, self._source, self._outputs, self._group, self._job = cluster, source, outputs, group, job
        self._records = records
        self._progress = Progress(f"Kafka at {cluster.servers}: {cluster.topic(source)}")
        self._outage: str | None = ""  # what has gone wrong since work last went through; None if nothing has

    async def run(self, stop: asyncio.Event) -> None:
        """Starts afresh whenever a service fails, with one log line for each cause."""
        while not stop.is_set():
            try:
                with self._cluster.reaching():
                    await self._connect_and_read(stop)
            except UnavailableError as error:
                if str(error) != self._outage:
                    log.warning("%s; waiting for it", str(error).rstrip("."))
                self._outage = str(error)
                self._progress.restart()
            await pause(stop, RETRY_SECONDS)

    def lag(self) -> int | None:
        """Records of the whole topic that no worker has finished; None while they are stuck, or this one is."""
        return self._progress.lag if self._outage is None and not self._progress.stuck else None

    def trouble(self) -> str:
        """Why records may be going unread, if they may. Anyone can ask, so it names no address."""
        if self._outage:
            return f"{self._outage.split()[0]} cannot be used; the worker's log says why"
        if self._progress.stuck:
            return "Records wait in Kafka and are not being read"
        return "" if self._outage is None and self._progress.lag is not None else "Kafka has not been read yet"

    async def _connect_and_read(self, stop: asyncio.Event) -> None:
        await asyncio.to_thread(self._cluster.create_topics, self._source, *self._outputs)
        async with AsyncExitStack() as stack:
            self._topic = await asyncio.to_thread(Topic, self._cluster, self._source, self._group)
            stack.push_async_callback(asyncio.to_thread, self._topic.close)
            await asyncio.to_thread(self._topic.confirm)
            self._publisher = await asyncio.to_thread(Publisher, self._cluster)
            stack.push_async_callback(asyncio.to_thread, self._publisher.close)
            self._reader = Reader(self._cluster, self._topic, self._group, self._records)
            stack.push_async_callback(self._reader.leave)
            self._joined = False
            tasks = asyncio.create_task(self._read(stop)), asyncio.create_task(self._watch(stop))
            try:
                ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            ended.pop().result()

    async def _watch(self, stop: asyncio.Event) -> None:
        """aiokafka waits in silence on a broker that has gone, and its fetcher can die unseen. This notices both."""
        while not stop.is_set():
            end = await asyncio.to_thread(self._topic.end)
            if self._joined:
                self._progress.measure(end, await asyncio.to_thread(self._done), self._reader.awaited())
            await pause(stop, 1 if self._progress.lag is not None else 0.1)
        await asyncio.sleep(GRACE_SECONDS)

    async def _read(self, stop: asyncio.Event) -> None:
        """In a backlog, one batch is fetched while the one before it is prepared, and the one before that commits."""
        reader, under_way = self._reader, deque[asyncio.Task[bool]]()
        self._noting = asyncio.create_task(asyncio.sleep(0))
        await reader.join()
        reader.place(await asyncio.to_thread(self._done))
        self._joined = True
        try:
            while not stop.is_set():
                began, batch = time.monotonic(), await reader.fetch()
                if batch.spans:
                    under_way.append(asyncio.create_task(self._finish(batch, under_way[-1] if under_way else None)))
                elif reader.placed():
                    self._working()
                # Without a backlog, a batch fetched now would only grow old while it waited.
                flowing = bool(batch.spans) and reader.behind and reader.placed()
                while len(under_way) > (AHEAD if flowing else 0):
                    if not await asyncio.shield(under_way[0]):
                        flowing = False
                        reader.forget()
                    under_way.popleft()
                if not reader.behind:
                    await pause(stop, began + CYCLE_SECONDS - time.monotonic())
                if not batch.spans or not reader.placed():  # when idle too, in case the store has gone back in time
                    await self._noting
                    reader.place(await asyncio.to_thread(self._done))
        finally:
            outcomes = await asyncio.gather(*under_way, return_exceptions=True)
            await self._noting
            for outcome in outcomes:
                if isinstance(outcome, Exception):
                    raise outcome

    async def _finish(self, batch: Batch, before: Awaitable[bool] | None) -> bool:
        """Returns False if this batch, or the one before it, must be read again."""
        try:
            work = await asyncio.to_thread(self._prepare, batch)
        finally:
            in_turn = before is None or await before
        if not in_turn or not await asyncio.to_thread(self._apply, work):
            return False
        self._noting = asyncio.create_task(self._reader.note(batch.spans, after=self._noting))
        self._progress.advance(sum(map(len, batch.spans.values())))
        self._working()
        return True

    def _prepare(self, batch: Batch) -> Work:
        self._topic.confirm()  # after the fetch, so that no record of a recreated topic is ever counted
        return self._job.prepare(batch)

    def _apply(self, work: Work) -> bool:
        if work.publish:
            self._publisher.publish(work.publish)
        return work.commit(self._publisher.publish)

    def _done(self) -> Mapping[int, int]:
        stored = self._job.offsets(self._topic)
        if stored is not None:
            return stored
        first, noted = self._topic.first(), self._topic.noted()
        if not self._joined and (expired := sum(offset for number, offset in first.items() if number not in noted)):
            log.warning(
                "the first %d records of %s have expired, and may never have been read", expired, self._topic.name
            )
        return first | noted

    def _working(self) -> None:
        if self._outage is not None:
            log.info("reading %s", self._topic.name)
        self._outage = None
