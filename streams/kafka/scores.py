"""The monitor's job on the batch loop: count the usable score events, and send back the rest."""

import logging
import time
from collections.abc import Mapping
from itertools import count
from zlib import crc32

import polars as pl

from streams.errors import StateError
from streams.kafka.batch import Batch, Publish, Work
from streams.kafka.topic import Topic
from streams.monitor import decoding, events, orders
from streams.monitor.ledger import Delivery, Ledger
from streams.monitor.state import Head

log = logging.getLogger(__name__)


class CountScores:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._declared = False
        self._checked: Topic | None = None  # each connection has its own

    def offsets(self, topic: Topic) -> Mapping[int, int]:
        while not (head := self._ledger.head()).topic:
            self._adopt(topic)
        if topic is not self._checked or head.topic != topic.identity:
            check_topic(topic, head)
            self._checked = topic
        if not self._declared:  # so that `status` judges by this worker's thresholds before any event comes
            self._declared = self._ledger.add(pl.DataFrame())
        return head.offsets

    def _adopt(self, topic: Topic) -> None:
        """Empty state is new or lost. Only the consumer group remembers which, and that matters if records expired."""
        first = topic.first()
        if expired := sum(first.values()):
            if topic.noted() and not self._ledger.head().topic:
                raise StateError(
                    f"Redis has lost the state, and {topic.name} no longer has its first {expired:,} records."
                    f" Restore Redis from a backup or, to go on with those that remain, {topic.rebuild}"
                )
            log.warning("the first %d records of %s have expired, and will be in no figure", expired, topic.name)
        self._ledger.adopt(topic.identity, first)

    def prepare(self, batch: Batch) -> Work:
        text, problem = decoding.columns([value or b"" for value in batch.values], events.FIELDS, ["groups"])
        text = text.with_columns(problem)
        produced, now = pl.Series(batch.timestamps, dtype=pl.Int64) * 1000, time.time_ns() // 1000
        parsed = events.check_scale(events.parse(text, now, produced), self._ledger.programme)
        usable = parsed.with_columns(batch.origins()).filter(pl.col("problem").is_null())
        # An order is no score event, so it is among the records with a problem.
        problems = parsed["problem"]
        found = {i: order for i in problems.is_not_null().arg_true() if (order := orders.read(batch.values[i]))}
        copies = [orders.Copy(order, batch.partitions[i], batch.offsets[i]) for i, order in found.items()]
        letters = batch.dead_letters(problems.scatter(list(found), None) if found else problems)
        rows = dict(zip(batch.partitions, count()))
        last = {
            partition: (batch.offsets[i], crc32(batch.values[i] or b""))
            for partition, i in rows.items()
            if partition in batch.spans
        }

        def commit(publish: Publish) -> bool:
            def refuse(refused: pl.DataFrame) -> None:
                publish(batch.dead_letters(problems.clear(len(problems)).scatter(refused["row"], refused["problem"])))

            counted = self._ledger.add(usable, len(letters), Delivery(batch.spans, last, copies, now, refuse))
            self._ledger.obey()
            return counted

        return Work(letters, commit)


def check_topic(topic: Topic, head: Head) -> None:
    """Stop unless counting can go on from the head without loss."""
    if head.topic not in ("", topic.identity):
        raise StateError(
            f"{topic.name} is not the topic that the stored figures were counted from: it was recreated, or"
            f" --kafka or --source has changed. Restore the setting, or {topic.rebuild}"
        )
    if "compact" in topic.configs().get("cleanup.policy", ""):
        raise StateError(
            f"{topic.name} is compacted, so Kafka may drop events that share a key before they are counted:"
            " set its cleanup.policy to delete"
        )
    # Kafka can lose the end of a partition and reuse its offsets, and no client would notice.
    first = topic.first()
    kept = {number: offset for number, (offset, _) in head.last.items() if offset >= first.get(number, 0)}
    found = topic.values(kept) if kept else {}
    for number, offset in kept.items():
        if number not in found or crc32(found[number] or b"") != head.last[number][1]:
            raise StateError(
                f"{topic.name} has lost records that were counted, up to offset {offset} of partition {number},"
                f" as after a power cut or an unclean election. Send the latest events again, and {topic.rebuild}"
            )
