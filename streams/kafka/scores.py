"""The monitor's job on the batch loop: count the usable score events, and send back the rest."""

import time
from collections.abc import Mapping
from functools import partial

import polars as pl

from streams.kafka.batch import Batch, Work
from streams.monitor import decoding, events
from streams.monitor.ledger import Ledger


class CountScores:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._declared = False

    def offsets(self) -> Mapping[int, int]:
        if not self._declared:  # so that `status` judges by this worker's thresholds before any event comes
            self._declared = self._ledger.add(pl.DataFrame())
        return self._ledger.head().offsets

    def prepare(self, batch: Batch) -> Work:
        text, problem = decoding.columns([value or b"" for value in batch.values], events.FIELDS, ["groups"])
        text = text.with_columns(problem)
        produced = pl.Series(batch.timestamps, dtype=pl.Int64) * 1000
        parsed = events.check_scale(events.parse(text, time.time_ns() // 1000, produced), self._ledger.programme)
        usable = parsed.filter(pl.col("problem").is_null())
        letters = batch.dead_letters(parsed["problem"])
        return Work(letters, partial(self._ledger.add, usable, len(letters), batch.spans, self._ledger.foresee(usable)))
