"""The latest figures of a live monitor. Timers refresh them, so that a scrape never waits on the store."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

import polars as pl

from raterwatch.results import Results
from streams.errors import UnavailableError
from streams.kafka.app import Task, every
from streams.monitor import snapshot
from streams.monitor.ledger import Ledger
from streams.monitor.state import ADMINISTRATIONS, Head

STALE_SECONDS = 30
BACKLOG = 50_000  # records
RECENT = 24  # administrations that are always judged
_LASTING = 60  # passes in a row

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Rest:
    """Administrations that have not changed since they were last judged. So a long season does not slow a pass."""

    touched: dict[str, int] = field(default_factory=dict)
    firing: pl.DataFrame = field(default_factory=pl.DataFrame)  # of those that are open
    allowed: int = 2 * RECENT  # how many others there may be before more are put to rest

    def updated(self, ledger: Ledger) -> "Rest":
        if ledger.programme.shewhart.center == "mean":  # then every point moves the verdicts on all
            return self
        known = ADMINISTRATIONS.load(ledger.store).with_columns(
            pl.col("touched") + pl.col("closed")
        )  # closing is a change
        touched = dict(zip(known["administration"], known["touched"], strict=True))
        still = dict(self.touched.items() & touched.items())
        firing = self.firing
        if woken := len(self.touched) - len(still):
            firing = firing.filter(pl.col("administration").is_in(list(still)))
        if len(touched) - len(still) <= self.allowed:
            return Rest(still, firing, self.allowed) if woken else self
        older = known.sort("touched", "administration")[:-RECENT]
        taken = snapshot.take(ledger.store, ledger.programme, history=False, without=still.keys())
        more = Results(ledger.store, ledger.programme, taken, taken.scopes.clear()).firing
        more = more.join(older.filter(~pl.col("closed")), on="administration", how="semi")
        # Where many are at work together, give up resting them.
        resting = still | dict(older.select("administration", "touched").rows())
        return Rest(resting, pl.concat([firing, more], how="diagonal"), max(2 * RECENT, 4 * woken))


@dataclass(frozen=True)
class Judgement:
    head: Head  # it is at least this new
    results: Results  # without the alerts that have cleared, and the administrations at rest
    rest: Rest


class Board:
    def __init__(
        self, ledger: Ledger, lag: Callable[[], Awaitable[int | None]], feed_trouble: Callable[[], str] = str
    ) -> None:
        self.ledger = ledger
        self.latest: Judgement | None = None
        self.lag: int | None = None
        self.checked = 0.0  # when the results were last known to match the store
        self._ask_lag, self._feed_trouble = lag, feed_trouble
        self._failures = 0
        self._whole: tuple[Judgement, Results] | None = None
        self._window: tuple[Head, pl.DataFrame] | None = None

    def timers(self) -> list[Task]:
        return [
            every(0.05, lambda: asyncio.to_thread(self._judge_aloud), share=lambda: 0.02 if self._behind else 0.5),
            every(1, lambda: asyncio.to_thread(self._roll), share=lambda: 0.01 if self._behind else 0.02),
            every(1, self._measure_lag),
        ]

    def judge(self) -> Results:
        asked, last, store, programme = time.time(), self.latest, self.ledger.store, self.ledger.programme
        window, head = (self._window or self._roll())[1], self.ledger.head()
        if last is None or head != last.head:
            rest = (last.rest if last else Rest()).updated(self.ledger)
            taken = snapshot.take(store, programme, history=False, without=rest.touched.keys())
            last = Judgement(head, Results(store, programme, taken, window), rest)
        elif last.results.window is not window:
            last = replace(last, results=replace(last.results, window=window))
        self.latest, self.checked = last, asked
        return last.results

    def whole(self) -> Results:
        """With the administrations at rest too."""
        if (last := self.latest) is None:
            raise UnavailableError("no figures yet: the store has not answered")
        if not last.rest.touched:
            return last.results
        if self._whole is None or self._whole[0] is not last:
            taken = snapshot.take(self.ledger.store, self.ledger.programme, history=False)
            self._whole = last, replace(last.results, snapshot=taken)
        return self._whole[1]

    def trouble(self) -> str:
        """Why the results may be out of date, if they may."""
        if self.latest is None or time.time() - self.checked > STALE_SECONDS:
            return "Redis is not answering, or refuses a command"
        return self._feed_trouble()

    @property
    def _behind(self) -> bool:
        """In a backlog the figures are old anyway, and the time is better spent on catching up."""
        return self.lag is None or self.lag > BACKLOG

    def _judge_aloud(self) -> None:
        """The feed reports an outage. A lasting failure that it does not share would go unsaid."""
        try:
            self.judge()
            self._failures = 0
        except UnavailableError as error:
            self._failures = 0 if self._feed_trouble() else self._failures + 1
            if self._failures == _LASTING:
                log.warning("%s; so there are no fresh figures", error)

    def _roll(self) -> tuple[Head, pl.DataFrame]:
        head = self.ledger.head()
        if self._window is None or self._window[0] != head:
            self._window = head, snapshot.rolling(self.ledger.store, self.ledger.programme, head)
        return self._window

    async def _measure_lag(self) -> None:
        self.lag = await self._ask_lag()
