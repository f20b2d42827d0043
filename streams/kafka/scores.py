"""The monitor's job on the batch loop: count the usable score events, and send back the rest."""

import time
from collections.abc import Mapping
from itertools import count
from zlib import crc32

import polars as pl

from streams.kafka import continuity
from streams.kafka.batch import Batch, Publish, Work
from streams.kafka.topic import Topic
from streams.monitor import decoding, events, orders
from streams.monitor.ledger import Delivery, Ledger


class CountScores:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._checked: Topic | None = None  # each connection has its own

    def offsets(self, topic: Topic) -> Mapping[int, int]:
        while not (head := self._ledger.head()).topic:
            continuity.adopt(self._ledger, topic)
        if topic is not self._checked or head.topic != topic.identity:
            continuity.check_topic(topic, head)
            self._ledger.declare()
            self._checked = topic
        return head.offsets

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
