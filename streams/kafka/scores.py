"""The monitor's job on the batch loop: count the usable score events, and send back the rest."""

import logging
import time
from collections.abc import Mapping
from functools import partial

import polars as pl

from streams.errors import StateError
from streams.kafka.batch import Batch, Work
from streams.kafka.topic import Topic
from streams.monitor import decoding, events
from streams.monitor.ledger import Ledger

log = logging.getLogger(__name__)


class CountScores:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._declared = False

    def offsets(self, topic: Topic) -> Mapping[int, int]:
        if not self._declared and topic.compacted():
            raise StateError(
                f"{topic.name} is compacted, so Kafka may drop events that share a key before they are counted:"
                " set its cleanup.policy to delete"
            )
        while not (head := self._ledger.head()).topic:
            self._adopt(topic)
        if head.topic != topic.identity:
            raise StateError(
                f"{topic.name} is not the topic that the stored figures were counted from: it was recreated, or"
                f" --kafka or --source has changed. Restore the setting, or {topic.rebuild}"
            )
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
        produced = pl.Series(batch.timestamps, dtype=pl.Int64) * 1000
        parsed = events.check_scale(events.parse(text, time.time_ns() // 1000, produced), self._ledger.programme)
        usable = parsed.filter(pl.col("problem").is_null())
        letters = batch.dead_letters(parsed["problem"])
        return Work(letters, partial(self._ledger.add, usable, len(letters), batch.spans))
