"""The latest figures of a live monitor. Timers refresh them, so that a request never waits on the store."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import polars as pl

from streams.kafka.app import Task, every
from streams.kafka.loop import BATCH_RECORDS
from streams.monitor import snapshot
from streams.monitor.ledger import Ledger
from streams.monitor.snapshot import Snapshot
from streams.monitor.state import Head


class Board:
    def __init__(self, ledger: Ledger, lag: Callable[[], Awaitable[int | None]]) -> None:
        self.ledger = ledger
        self.snapshot: Snapshot | None = None
        self.window: pl.DataFrame | None = None
        self.lag: int | None = None
        self.checked = 0.0  # when the snapshot was last known to match the store
        self._ask_lag = lag
        self._window_head: Head | None = None

    def timers(self) -> list[Task]:
        return [
            every(0.1, lambda: asyncio.to_thread(self.judge), share=lambda: 0.02 if self._behind else 0.25),
            every(1, lambda: asyncio.to_thread(self.roll), share=lambda: 0.01 if self._behind else 0.05),
            every(1, self._measure_lag),
        ]

    @property
    def _behind(self) -> bool:
        """In a backlog the figures are old anyway, and the time is better spent on catching up."""
        return (self.lag or 0) > BATCH_RECORDS

    def judge(self) -> Snapshot:
        asked = time.time()
        if self.snapshot is None or self.snapshot.head != self.ledger.head():
            self.snapshot = snapshot.take(self.ledger.store, self.ledger.programme, history=False)
        self.checked = asked
        return self.snapshot

    def roll(self) -> None:
        if (head := self.ledger.head()) != self._window_head:
            self.window, self._window_head = (snapshot.rolling(self.ledger.store, self.ledger.programme, head), head)

    async def _measure_lag(self) -> None:
        self.lag = await self._ask_lag()
