"""The latest figures of a live monitor. Timers refresh them, so that a scrape never waits."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import polars as pl

from raterwatch.findings.analysis import Analysis
from streams.count.reads import NEVER
from streams.errors import UnavailableError
from streams.kafka.app import Task, every
from streams.monitor import exported, history, published, severities, snapshot
from streams.monitor.ledger import Ledger, clock
from streams.monitor.replica import Replica
from streams.rules import episodes
from streams.rules.episodes import SUBJECT
from streams.store.head import Head

STALE_SECONDS = 30
BACKLOG = 50_000  # records
RECENT = 24  # administrations that are always judged
_LASTING = 60  # passes in a row

col = pl.col
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Past:
    """What a pass over every response has found. That is slow, so it is made seldom."""

    replica: Replica | None = None
    head: Head | None = None
    of_scopes: pl.DataFrame | None = None  # their alert history
    firing: pl.DataFrame = field(default_factory=episodes.none)
    # The older administrations, with their versions. Until one changes, its alerts need no judging.
    resting: dict[str, int] = field(default_factory=dict)
    explained: pl.DataFrame = field(default_factory=pl.DataFrame)  # those alerts, as users see them


@dataclass(frozen=True)
class Judgement:
    results: Analysis  # without the alerts that have cleared, and the administrations at rest
    past: Past
    resting: frozenset[str]

    @property
    def at_rest(self) -> pl.DataFrame:
        """The alerts of the open administrations that are at rest."""
        alerts = self.past.explained
        return alerts.filter(col("administration").is_in(self.resting)) if alerts.height else alerts


class SnapshotCache:
    def __init__(self, ledger: Ledger, lag: Callable[[], int | None], feed_trouble: Callable[[], str] = str) -> None:
        self.ledger, self.lag = ledger, lag
        self.latest: Judgement | None = None
        self.checked = 0.0  # when the results were last known to match the store
        self._feed_trouble = feed_trouble
        self._failures = 0
        self._past = Past()
        self._recorder: tuple[Replica, exported.Recorder] | None = None
        self._whole: tuple[Judgement, Analysis] | None = None
        self._window: tuple[Head, pl.DataFrame] | None = None
        self._published: Analysis | None = None
        self._rasch: tuple[Replica, float, pl.DataFrame] | None = None

    def timers(self) -> list[Task]:
        """In a backlog the figures are old anyway, and the time is better spent on catching up."""

        async def loaded() -> None:
            if self.latest is None:  # compiling, and counting the journal, come first
                await asyncio.to_thread(self._load)

        def timer(seconds: float, action: Callable[[], object], share: float, behind: float) -> Task:
            return every(seconds, lambda: asyncio.to_thread(action), lambda: behind if self._behind else share, loaded)

        return [
            timer(0.02, self._judge_aloud, share=0.7, behind=0.05),
            timer(0.1, self._keep_up, share=1, behind=0.15),
            timer(1, self._roll, share=0.02, behind=0.005),
            timer(1, self._publish, share=0.02, behind=0.005),
            timer(1, lambda: None if self._behind else self.review(), share=0.02, behind=1),
        ]

    def judge(self) -> Analysis:
        asked, last, replica = time.time(), self.latest, self.ledger.replica()
        window = (self._window or self._roll())[1]
        past = self._past if self._past.replica is replica else Past()
        same = last and last.results.replica is replica and last.past.head is past.head
        if not (last and same and last.results.snapshot.head == replica.head):
            last = self._judge(replica, past, window)
        elif last.results.window is not window:
            last = replace(last, results=replace(last.results, window=window))
        self.latest, self.checked = last, asked
        return last.results

    def review(self) -> None:
        """Work out the history of the scopes, mark what has been withdrawn, and put old administrations to rest."""
        replica, now = self.ledger.replica(), clock()
        if self._past.replica is replica and self._past.head == replica.head:
            return
        records, versions = exported.read(self.ledger.store), replica.versions()
        taken = snapshot.present(replica, now)
        of_scopes = history.of_scopes(replica, taken.now)
        taken = snapshot.with_history(replica, taken, of_scopes, now)
        chart = replica.config.shewhart
        pooled = chart.center == "mean" or chart.phases  # then a centre depends on every administration
        resting = {} if pooled else dict(sorted(versions.items(), key=lambda each: each[::-1])[:-RECENT])
        explained = Analysis(self.ledger.store, replica, taken, None).firing
        explained = explained.filter(col("administration").is_in(resting.keys() - taken.closed))
        self._past = Past(replica, taken.head, of_scopes, taken.alerts.filter(episodes.FIRING), resting, explained)
        self._recorder_of(replica).mark_withdrawn(taken.alerts, records, now)

    def whole(self) -> Analysis:
        """With the administrations at rest, and the alerts that have cleared."""
        if (last := self.latest) is None:
            raise UnavailableError("no figures yet: the store has not answered")
        if self._whole is None or self._whole[0] is not last:
            replica, now = last.results.replica, clock()
            taken = snapshot.present(replica, now) if last.resting else last.results.snapshot
            taken = snapshot.with_history(replica, taken, last.past.of_scopes, now)
            self._whole = last, replace(last.results, snapshot=taken, fit_rasch=self._fit_rasch)
        return self._whole[1]

    def trouble(self) -> str:
        """Why the results may be out of date, if they may."""
        if self.latest is None or time.time() - self.checked > STALE_SECONDS:
            return "Redis is not answering, or refuses a command"
        return self._feed_trouble()

    @property
    def _behind(self) -> bool:
        return (lag := self.lag()) is None or lag > BACKLOG

    def _judge(self, replica: Replica, past: Past, window: pl.DataFrame) -> Judgement:
        resting = frozenset(name for name, _ in past.resting.items() & replica.versions().items())
        recorder, at_rest = self._recorder_of(replica), col("administration").is_in(resting)
        fired = pl.concat([past.firing, recorder.firing], how="diagonal").filter(~at_rest)
        fired = fired.unique([*SUBJECT], keep="first", maintain_order=True).select(*episodes.EPISODE)
        taken = snapshot.present(replica, clock(), fired, resting)
        with suppress(UnavailableError):  # a full Redis must not hide an alert
            recorder.note(pl.concat([taken.alerts, past.firing.filter(at_rest)]), taken.now)
        return Judgement(Analysis(self.ledger.store, replica, taken, window), past, resting)

    def _fit_rasch(self, replica: Replica) -> pl.DataFrame:
        """A page that refreshes itself gets the last fit, so that fitting takes at most a twentieth of the time."""
        if self._rasch is None or self._rasch[0] is not replica or time.monotonic() > self._rasch[1]:
            began, measures = time.monotonic(), severities.of_raters(replica)
            self._rasch = replica, began + 20 * (time.monotonic() - began), measures
        return self._rasch[2]

    def _recorder_of(self, replica: Replica) -> exported.Recorder:
        if self._recorder is None or self._recorder[0] is not replica:
            self._recorder = replica, exported.Recorder(self.ledger.store, replica.generation)
        return self._recorder[1]

    def _judge_aloud(self) -> None:
        """The feed reports an outage. A lasting failure that it does not share would go unsaid."""
        try:
            self.judge()
            self._failures = 0
        except UnavailableError as error:
            self._failures = 0 if self._feed_trouble() else self._failures + 1
            if self._failures == _LASTING:
                log.warning("%s; so there are no fresh figures", error)

    def _load(self) -> None:
        with suppress(UnavailableError):  # the action meets it too
            self.ledger.replica()

    def _keep_up(self) -> None:
        """Judge a backlog's reads as they come, so that few are left when it ends."""
        if self._behind:
            with (replica := self.ledger.replica()).lock:
                replica.detector.until(NEVER)

    def _roll(self) -> tuple[Head, pl.DataFrame]:
        replica = self.ledger.replica()
        if self._window is None or self._window[0] != replica.head:
            self._window = replica.head, snapshot.rolling(replica, clock())
        return self._window

    def _publish(self) -> None:
        if self.latest and (results := self.latest.results) is not self._published:
            groups = results.groups.drop("mean_administration_qwk", "rolling_mean_administration_qwk")
            self._recorder_of(results.replica).commit(
                lambda writes: published.write(writes, results.snapshot.raters, groups)
            )
            self._published = results
