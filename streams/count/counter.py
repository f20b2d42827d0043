"""The events of the open administrations, in memory, and the sums that they come to."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from streams.compiled import Rows, compiled
from streams.config import Config
from streams.count.reads import EVENT, NEVER, NONE, VOID, Events, file_events, locate, newest_time
from streams.count.resolve import RESOLVED, Context, resolve
from streams.count.sums import Sums
from streams.count.vocabulary import Vocabulary
from streams.events.block import Block
from streams.events.schema import HUMAN, MACHINE
from streams.scale import LARGEST_SCORE, UNIT

_PART = 100_000  # responses resolved at a time
_ASIDE = 5000
_SUMMER = ThreadPoolExecutor(1, "sums")


class _Columns(NamedTuple):
    role: Rows
    time: Rows
    revision: Rows
    score: Rows
    seconds: Rows
    rater: Rows
    code: Rows
    groups: Rows
    candidate: Rows


class Counter:
    """Each block takes back what its responses counted for, files its events, and adds what they count for now.

    So the sums depend only on the set of events.
    """

    def __init__(self, config: Config, engines_since: dict[str, int] | None = None) -> None:
        """`engines_since` has the first time of each engine in events that are no longer kept."""
        self.config, self.names = config, Vocabulary(config)
        self.filed = Events.none()
        self._sums, self._summing = Sums(), list[Future[None]]()
        self.duplicates = 0
        self.changed_from = NEVER  # the earliest time of a read that must be judged again
        self._earlier_engines = engines_since or {}
        self._since = np.zeros(0, np.int64)  # of each engine
        self._ranks = np.zeros(0, np.int32)

    @property
    def sums(self) -> Sums:
        self._wait(0)
        return self._sums

    def add(self, block: Block) -> Rows:
        """Count a block. Returns the numbers of the administrations of its responses."""
        events, ids, items = self._number(block)
        self.filed, touched = self.filed.with_room(block.size), np.zeros(block.size, np.int32)
        touched = touched[: locate(self.filed.responses, ids, items, events, touched)]

        before, members = self.resolve(touched)
        self._sum(before, members, -1)
        since = self._engines_since()
        duplicates, earliest, stale = file_events(self.filed, self.names.spellings(), events, since)
        self.duplicates += duplicates
        if self._rank_engines(stale):
            self._count_afresh()
            return np.arange(len(self.names.administrations))
        after, members = self.resolve(touched)
        self._sum(after, members, 1)
        self.changed_from = min(self.changed_from, earliest, _earliest_touched(self.filed.responses.rows, after))
        return after["administration"]

    def resolve(self, responses: Rows) -> tuple[Rows, Rows]:
        """The RESOLVED rows of some responses, and the members of their groups."""
        names = self.names
        context = Context(self.filed, names.spellings(), names.sets(), names.scales(), self._ranks)
        length = len(responses) * min(len(names.dimensions), 4) + len(names.dimensions)
        while True:
            resolved, members = np.zeros(len(responses), RESOLVED), np.zeros(length, np.int32)
            if resolve(context, responses, resolved, members):
                return resolved, members
            length *= 4

    def resolve_all(self) -> Iterator[tuple[Rows, Rows]]:
        """Every response, in parts. There is always a first part."""
        count = int(self.filed.responses.size[0])
        for start in range(1, max(count, 2), _PART):
            yield self.resolve(np.arange(start, min(start + _PART, count), dtype=np.int32))

    def administrations(self) -> Rows:
        """The number of each response's administration, at the response's own."""
        return np.asarray(self.names.ids.texts.table.used["owner"][self.filed.responses.used["key"] >> 32])

    def read_times(self) -> Rows:
        """Of the independent reads that are not void."""
        reads = self.filed.reads.used
        independent = (reads["role"] > MACHINE) & (reads["role"] <= HUMAN)
        return np.extract(independent & (reads["code"] != VOID), reads["first_time"])

    def newest(self, clock: int) -> int | None:
        """The time of the latest event that is neither void nor ahead of the clock."""
        newest = newest_time(self.filed, clock)
        return None if newest == NONE else int(newest)

    def engines_since(self) -> dict[str, int]:
        """The time of each engine's first score, in the order in which they count."""
        since = dict(zip(self.names.engines.all(), self._engines_since().tolist(), strict=True))
        at_work = self._earlier_engines | {name: time for name, time in since.items() if time != NEVER}
        return dict(sorted(at_work.items(), key=lambda each: (each[0] != self.config.engine, each[1], each[0])))

    def _sum(self, resolved: Rows, members: Rows, sign: int) -> None:
        """Many rows are summed aside, while the next block is filed."""
        if len(resolved) < _ASIDE:
            self.sums.add(resolved, members, self.names.scales(), sign)
        else:
            self._wait(2)
            self._summing.append(_SUMMER.submit(self._sums.add, resolved, members, self.names.scales(), sign))

    def _wait(self, most: int) -> None:
        while len(self._summing) > most:
            self._summing.pop(0).result()

    def _number(self, block: Block) -> tuple[Rows, Rows, Rows]:
        """The block as EVENT rows, with the id and the item of each."""
        names, size, columns = self.names, block.size, block.columns
        events, role = np.zeros(size, EVENT), block.numbers("role")
        administrations = names.administrations.number_joined(columns["administration"], size)
        within = administrations, names.seeds()
        raters = names.raters.number_joined(columns["rater"], size, only=role != MACHINE)
        engines = names.engines.number_joined(columns["rater"], size, only=role == MACHINE)
        codes = names.codes.number_joined(columns["code"], size)
        groups = names.group_sets.number_joined(columns["groups"], size)
        candidates = names.ids.number_joined(columns["candidate"], size, *within)
        time, revision, score, seconds = map(block.numbers, ("time", "revision", "score", "seconds"))
        _fill(events, _Columns(role, time, revision, score, seconds, raters + engines, codes, groups, candidates))
        ids = names.ids.number_joined(columns["response"], size, *within)
        return events, ids, names.items.number_joined(columns["item"], size)

    def _engines_since(self) -> Rows:
        if len(self._since) < len(self.names.engines):
            new = [self._earlier_engines.get(name, NEVER) for name in self.names.engines.all()[len(self._since) :]]
            self._since = np.append(self._since, new)
        return self._since

    def _rank_engines(self, stale: bool) -> bool:
        """The engine of the settings counts, and then the one that has been at work longest.

        Returns whether engines that had ranks have changed places.
        """
        if stale:
            self._since = self._since[:0]
            reads = self.filed.reads.used[1:]
            scores = (reads["role"] == MACHINE) & (reads["code"] != VOID)
            np.minimum.at(self._engines_since(), reads["rater"][scores], reads["first_time"][scores])
        ranked = {name: rank for rank, name in enumerate(self.engines_since())}
        before = self._ranks
        self._ranks = np.array([ranked.get(name, -1) for name in self.names.engines.all()], np.int32)
        both = np.flatnonzero((before >= 0) & (self._ranks[: len(before)] >= 0))
        return not np.array_equal(np.argsort(before[both]), np.argsort(self._ranks[both]))

    def _count_afresh(self) -> None:
        self._sums, self.changed_from = Sums(), NONE
        self.filed.responses.used["touched"] = False
        for resolved, members in self.resolve_all():
            self._sum(resolved, members, 1)


@compiled
def _fill(events: Rows, columns: _Columns) -> None:
    for i in range(len(events)):
        event, score, seconds = events[i], columns.score[i], columns.seconds[i]
        event.role, event.time, event.revision = columns.role[i], columns.time[i], columns.revision[i]
        event.score = (
            NONE if np.isnan(score) else np.int64(np.rint(min(max(score, -LARGEST_SCORE), LARGEST_SCORE) * UNIT))
        )
        event.seconds = -1 if np.isnan(seconds) else seconds
        event.rater, event.code = columns.rater[i], columns.code[i]
        event.groups, event.candidate = columns.groups[i], columns.candidate[i]


@compiled
def _earliest_touched(responses: Rows, resolved: Rows) -> int:
    """The time of the first read of any response that is marked, since each read is judged by the others too."""
    earliest = NEVER
    for row in resolved:
        if responses[row.response].touched:
            responses[row.response].touched = False
            earliest = min(earliest, row.earliest)
    return earliest
