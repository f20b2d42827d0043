"""The latest figures of a live monitor. Timers refresh them, so that a scrape never waits on the store."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import polars as pl

from raterwatch.results import Results
from streams.kafka.app import Task, every
from streams.monitor import snapshot
from streams.monitor.ledger import Ledger
from streams.monitor.state import Head

STALE_SECONDS = 30
BACKLOG = 50_000  # records


class Board:
    def __init__(
        self, ledger: Ledger, lag: Callable[[], Awaitable[int | None]], feed_trouble: Callable[[], str] = str
    ) -> None:
        self.ledger = ledger
        self.results: Results | None = None  # without the alerts that have cleared
        self.lag: int | None = None
        self.checked = 0.0  # when the results were last known to match the store
        self._ask_lag, self._feed_trouble = lag, feed_trouble
        self._window: tuple[Head, pl.DataFrame] | None = None

    def timers(self) -> list[Task]:
        return [
            every(0.1, lambda: asyncio.to_thread(self.judge), share=lambda: 0.02 if self._behind else 0.25),
            every(1, lambda: asyncio.to_thread(self._roll), share=lambda: 0.01 if self._behind else 0.05),
            every(1, self._measure_lag),
        ]

    def judge(self) -> Results:
        asked, last, store, programme = time.time(), self.results, self.ledger.store, self.ledger.programme
        window = (self._window or self._roll())[1]
        if last is None or last.snapshot.head != self.ledger.head():
            last = Results(store, programme, snapshot.take(store, programme, history=False), window)
        elif last.window is not window:
            last = Results(store, programme, last.snapshot, window)
        self.results, self.checked = last, asked
        return last

    def trouble(self) -> str:
        """Why the results may be out of date, if they may."""
        if self.results is None or time.time() - self.checked > STALE_SECONDS:
            return "Redis is not answering"
        return self._feed_trouble()

    @property
    def _behind(self) -> bool:
        """In a backlog the figures are old anyway, and the time is better spent on catching up."""
        return (self.lag or 0) > BACKLOG

    def _roll(self) -> tuple[Head, pl.DataFrame]:
        head = self.ledger.head()
        if self._window is None or self._window[0] != head:
            self._window = head, snapshot.rolling(self.ledger.store, self.ledger.programme, head)
        return self._window

    async def _measure_lag(self) -> None:
        self.lag = await self._ask_lag()
