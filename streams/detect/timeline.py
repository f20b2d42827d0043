"""The humans' independent reads, in the order in which they were made."""

import numpy as np
import polars as pl

from streams.compiled import Rows, compiled
from streams.count.counter import Counter
from streams.count.reads import NONE, VOID, Events
from streams.count.resolve import truncate
from streams.count.table import LOWER
from streams.detect.state import READ
from streams.events.schema import HUMAN, MACHINE


class Timeline:
    """`order` holds the numbers of the counter's reads and, as -1, -2 and so on, those of the archive.

    The reads of one instant go by response, item, administration, role and rater. An archived read has no ids,
    so it has a `place` instead: how many of the others came before it in its instant.
    """

    def __init__(self, counter: Counter, archived: Rows, places: Rows) -> None:
        self._counter, self._archived, self._places = counter, archived, places
        self._order = np.zeros(0, np.int32)
        self._length = 0
        self._unlisted = 1  # the first of the counter's reads that is not yet here
        self._waiting = -np.arange(1, len(archived) + 1, dtype=np.int32)

    @property
    def order(self) -> Rows:
        return self._order[: self._length]

    def update(self, changed_from: int) -> int:
        """Sort again from a time on, with the new reads. Returns the place of the first that may have changed."""
        reads = self._counter.filed.reads.used
        roles = reads["role"][self._unlisted :]
        new = np.flatnonzero((roles > MACHINE) & (roles <= HUMAN)).astype(np.int32) + self._unlisted
        start = self.place_of(changed_from)
        tail = np.concatenate([self.order[start:], self._waiting, new])
        self._unlisted, self._waiting, self._length = len(reads), self._waiting[:0], start + len(tail)
        if self._length > len(self._order):
            self._order = np.concatenate([self._order[:start], np.zeros(len(tail) + start // 8, np.int32)])
        self._order[start : self._length] = self.in_order(tail)
        return start

    def place_of(self, time: int) -> int:
        """How many reads come before a time."""
        return _first_from(self.order, self._counter.filed.reads.rows, self._archived, time)

    def times(self, numbers: Rows) -> Rows:
        times = np.zeros(len(numbers), np.int64)
        _times(numbers, self._counter.filed.reads.rows, self._archived, times)
        return times

    def reads(self, numbers: Rows) -> Rows:
        """READ rows, with today's winning scores."""
        names, rows = self._counter.names, np.zeros(len(numbers), READ)
        _gather(numbers, self._counter.filed, names.ids.texts.table.rows, names.scales(), rows)
        rows[numbers < 0] = self._archived[-1 - numbers[numbers < 0]]
        rows["rater"] *= ~names.anonymous()[rows["rater"]]
        return rows

    def identify(self, numbers: Rows) -> pl.DataFrame:
        """The `response`, `item` and `administration` of some of the counter's reads."""
        names, filed = self._counter.names, self._counter.filed
        keys = filed.responses.rows["key"][filed.reads.rows["response"][numbers]]
        owners = names.ids.texts.table.rows["owner"][keys >> 32]
        found = pl.DataFrame({"response": names.ids.text(keys >> 32), "item": keys & LOWER, "administration": owners})
        return names.named(found, item=names.items, administration=names.administrations)

    def in_order(self, numbers: Rows) -> Rows:
        times = self.times(numbers)
        by_time = np.argsort(times, kind="stable")
        numbers, times = numbers[by_time], times[by_time]
        same = times[1:] == times[:-1]
        if same.any():  # comparing text is slow, so only ties do
            tied = np.append(same, False) | np.append(False, same)
            numbers[tied] = self._untied(numbers[tied], times[tied])
        return numbers

    def _untied(self, numbers: Rows, times: Rows) -> Rows:
        own, reads = numbers > 0, self._counter.filed.reads.rows
        ties = self.identify(numbers[own]).with_columns(
            number=numbers[own],
            time=times[own],
            role=reads["role"][numbers[own]],
            rater=self._counter.names.raters.all().gather(reads["rater"][numbers[own]]),
        )
        ordered = ties.sort("time", "response", "item", "administration", "role", "rater")["number"].to_numpy()
        if own.all():
            return ordered
        archived = -np.sort(-numbers[~own])  # the archive is in order
        places = np.arange(len(ordered)) - np.searchsorted(times[own], times[own])
        places = np.append(places, self._places[-1 - archived] - 0.5)
        return np.append(ordered, archived)[np.lexsort((places, np.append(times[own], times[~own])))]


@compiled
def _time(number: int, reads: Rows, archived: Rows) -> int:
    return reads[number].first_time if number > 0 else archived[-1 - number].time  # type: ignore[no-any-return]


@compiled
def _times(numbers: Rows, reads: Rows, archived: Rows, times: Rows) -> None:
    for i in range(len(numbers)):
        times[i] = _time(numbers[i], reads, archived)


@compiled
def _first_from(order: Rows, reads: Rows, archived: Rows, time: int) -> int:
    """A binary search. Reads may have moved to earlier times, but to none before this one."""
    low, high = 0, len(order)
    while low < high:
        middle = (low + high) // 2
        if _time(order[middle], reads, archived) < time:
            low = middle + 1
        else:
            high = middle
    return low


@compiled
def _gather(numbers: Rows, filed: Events, ids: Rows, scales: Rows, rows: Rows) -> None:
    reads = filed.reads.rows
    for i in range(len(numbers)):
        if numbers[i] < 0:
            continue
        read, row = reads[numbers[i]], rows[i]
        response = filed.responses.rows[read.response]
        row.time, row.score, row.seconds, row.item_number = (
            read.first_time,
            read.score,
            read.seconds,
            response.key & LOWER,
        )
        row.seeded, row.coded, row.void = response.expert != 0, read.code != 0, read.code == VOID
        row.machine = row.expert = NONE
        if row.seeded:
            row.expert = reads[response.expert].score
        elif response.machine:
            row.machine = truncate(reads[response.machine].score, scales[row.item_number])
            row.engine = reads[response.machine].rater
            row.candidate = ids[response.candidate].key % 2**30 + 1
        # A rescore is picked for its gap, so it says nothing of its own rater.
        rescore = read.role == 1 and numbers[i] != response.first_h1 and not row.seeded and not row.void
        row.rater = 0 if rescore else read.rater
