"""Judging the timeline, and going back to a checkpoint when a read arrives late or is corrected.

So the alerts are a function of the set of events, and the history and the present have one path.
"""

from dataclasses import dataclass

import numpy as np

from streams.compiled import Rows
from streams.count.counter import Counter
from streams.count.reads import NEVER
from streams.count.table import Pile
from streams.count.vocabulary import Vocabulary
from streams.detect import habits
from streams.detect.episodes import EPISODE
from streams.detect.judge import MOST_EPISODES, judge
from streams.detect.state import Checkpoint, Settings, State
from streams.detect.timeline import Timeline

_PART = 2**16  # reads gathered at a time
LEAST_SPACING = 2**11  # reads between checkpoints
_BYTES_A_READ = 128  # a larger state has its checkpoints further apart, so that copying it stays cheap


@dataclass(frozen=True)
class Judged:
    """The state after the last read, and the episodes that have cleared."""

    state: Checkpoint
    episodes: Rows
    latest: int = 0  # of `now`: the time of the last read that is not ahead of the clock


class Detector:
    def __init__(self, counter: Counter, timeline: Timeline, start: State) -> None:
        """`start` is the state after the reads that are no longer kept."""
        self._counter, self.timeline = counter, timeline
        self._settings = Settings.of(counter.config)
        self._state = start
        self._log = Pile.of(EPISODE)
        self._checkpoints = {0: (self._state.checkpoint(), 1)}  # by place, each with the length of the log
        self._done = 0

    def now(self, clock: int, archived: int | None) -> Judged:
        """Habits are also judged now. That is not remembered, or the history would depend on when someone looked.

        `archived` is the time of the latest read that is no longer kept.
        """
        judged = self.until(NEVER)
        times = [time for time in (self._latest(self.timeline.place_of(clock + 1)), archived) if time is not None]
        latest = max(times, default=clock)
        raters = judged.state["raters"]
        log = Pile.of(EPISODE).with_room(raters["habit_alerts"].size)
        habits.judge_all(log, raters, judged.state["programme"][0], self._settings, latest)
        return Judged(judged.state, np.concatenate([judged.episodes, log.used[1:]]), latest)

    def until(self, time: int) -> Judged:
        """As of the reads before a time."""
        stop = self.updated_timeline().place_of(time)
        self._go_back(stop)
        while self._done < stop:
            self._advance(stop)
        self._state = _with_room(self._state, self._counter.names)
        return Judged(self._state.checkpoint(), self._log.used[1:].copy())

    def updated_timeline(self) -> Timeline:
        """With every read that has been counted. What has been judged is undone from the first that has changed."""
        changed_from, self._counter.changed_from = self._counter.changed_from, NEVER
        self._go_back(self.timeline.update(changed_from))
        return self.timeline

    def _go_back(self, place: int) -> None:
        if place < self._done:
            self._checkpoints = {at: kept for at, kept in self._checkpoints.items() if at <= place}
            self._done = max(self._checkpoints)
            checkpoint, self._log.size[0] = self._checkpoints[self._done]
            self._state = State.restored(checkpoint)

    def _advance(self, end: int) -> None:
        """Judge up to the next place at which a checkpoint may be due."""
        spacing = self._spacing()
        step = spacing
        while step < _PART and 4 * step <= end - self._done:
            step *= 2
        stop = min(end, (self._done // step + 1) * step)
        reads = self.timeline.with_groups(self.timeline.order[self._done : stop])
        self._state, self._log = judge_all(self._state, self._log, *reads, self._counter.names, self._settings)
        self._done = stop
        if stop % spacing == 0 and _worth_keeping(stop, end):
            self._checkpoints = {at: kept for at, kept in self._checkpoints.items() if _worth_keeping(at, end)}
            self._checkpoints[stop] = self._state.checkpoint(), int(self._log.size[0])

    def _spacing(self) -> int:
        size = sum(part.nbytes if isinstance(part, np.ndarray) else part.used.nbytes for part in self._state)
        return max(LEAST_SPACING, 1 << (size // _BYTES_A_READ).bit_length() >> 1)

    def _latest(self, stop: int) -> int | None:
        """The time of the last read that is not void."""
        for end in range(stop, 0, -64):
            reads = self.timeline.alone(self.timeline.order[max(end - 64, 0) : end])
            if not reads["void"].all():
                return int(reads["time"][~reads["void"]][-1])
        return None


def judge_all(
    state: State, log: Pile, reads: Rows, members: Rows, names: Vocabulary, settings: Settings
) -> tuple[State, Pile]:
    """As `judge`, with the tables grown as they fill."""
    while len(reads):
        state, log = _with_room(state, names), log.with_room(MOST_EPISODES)
        reads = reads[judge(state, log, reads, members, names.scales(), settings) :]
    return state, log


def _with_room(state: State, names: Vocabulary) -> State:
    return state.with_room(len(names.raters), len(names.items), len(names.engines), len(names.groups))


def _worth_keeping(place: int, end: int) -> bool:
    """Checkpoints thin out with age. They stay few, and going back costs a few times its distance at most."""
    return place == 0 or end - place < 2 * (place & -place)
