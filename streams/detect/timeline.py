"""The humans' independent reads, in the order in which they were made."""

import numpy as np
import polars as pl

from streams.compiled import Rows, compiled
from streams.count.counter import Counter
from streams.count.frames import as_frame, as_rows
from streams.count.reads import MIXED, NONE, VOID, Events
from streams.count.resolve import truncate
from streams.count.table import LOWER
from streams.detect.pairing import add_coreaders, is_rescore
from streams.detect.state import READ
from streams.events.schema import HUMAN, MACHINE


class Timeline:
    """`order` holds the numbers of the counter's reads and, as -1, -2 and so on, those of the archive.

    The reads of one instant go by response, item, administration, role and rater. An archived read has no ids,
    so it has a `place` instead: how many of the others came before it in its instant.
    """

    def __init__(self, counter: Counter, archived: pl.DataFrame) -> None:
        self._counter, self._archived = counter, as_rows(archived, READ)
        self._places = archived.get_column("place", default=pl.Series(dtype=pl.Int64)).to_numpy()
        self._archived_groups = archived.get_column("groups", default=None)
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

    def alone(self, numbers: Rows) -> Rows:
        """READ rows, with today's winning scores. The counter's have no co-readers yet."""
        names, rows = self._counter.names, np.zeros(len(numbers), READ)
        _gather(numbers, self._counter.filed, names.ids.texts.table.rows, names.scales(), names.sets().ends, rows)
        rows[numbers < 0] = self._archived[-1 - numbers[numbers < 0]]
        rows["rater"] *= ~names.anonymous()[rows["rater"]]
        return rows

    def reads(self, numbers: Rows) -> Rows:
        """With their co-readers."""
        add_coreaders(self._counter, numbers, rows := self.alone(numbers))
        rows["partner"] *= ~self._counter.names.anonymous()[rows["partner"]]
        return rows

    def with_groups(self, numbers: Rows) -> tuple[Rows, Rows]:
        """READ rows, and the members of their groups. A member below zero is a dimension that has been cleared."""
        rows, own, sets = self.reads(numbers), numbers > 0, self._counter.names.sets()
        members, mixed = sets.members, own & (rows["groups_start"] == MIXED)
        if mixed.any():
            responses, places = np.unique(
                self._counter.filed.reads.rows["response"][numbers[mixed]], return_inverse=True
            )
            resolved, more = self._counter.resolve(responses)
            for edge in "groups_start", "groups_stop":
                rows[edge][mixed] = resolved[edge][places] + len(members)
            members = np.append(members, more)
        if self._archived_groups is not None and not own.all():
            groups = self._archived_groups.gather(-1 - numbers[~own])
            lengths = groups.list.len().to_numpy()
            rows["groups_stop"][~own] = stops = len(members) + lengths.cumsum()
            rows["groups_start"][~own] = stops - lengths
            members = np.append(members, groups.explode().drop_nulls().to_numpy())
        return rows, members

    def as_archived(self, numbers: Rows) -> pl.DataFrame:
        """Without their `place`."""
        rows, members = self.with_groups(numbers)
        groups = pl.lit(pl.Series(members).implode()).list.gather(pl.int_ranges("groups_start", "groups_stop"))
        return as_frame(rows).with_columns(groups=groups).drop("groups_start", "groups_stop")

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
def _gather(numbers: Rows, filed: Events, ids: Rows, scales: Rows, set_ends: Rows, rows: Rows) -> None:
    reads = filed.reads.rows
    for i in range(len(numbers)):
        if numbers[i] < 0:
            continue
        read, row = reads[numbers[i]], rows[i]
        response = filed.responses.rows[read.response]
        row.time, row.score, row.seconds = read.first_time, read.score, read.seconds
        row.item_number = response.key & LOWER
        row.seeded, row.coded, row.void = response.expert != 0, read.code != 0, read.code == VOID
        row.candidate = ids[response.key >> 32 if row.seeded else response.candidate].key % 2**30 + 1
        row.machine = row.expert = NONE
        if row.seeded:
            row.expert = reads[response.expert].score
        elif response.machine:
            row.machine = truncate(reads[response.machine].score, scales[row.item_number])
            row.engine, row.answered = reads[response.machine].rater, True
        if response.groups and not row.seeded:
            row.groups_start = MIXED if response.groups == MIXED else set_ends[response.groups - 1]
            row.groups_stop = set_ends[response.groups]
        row.shared = response.shared and not row.seeded
        row.rescore = not row.seeded and not row.void and is_rescore(response, read, numbers[i])
        row.rater = 0 if row.rescore else read.rater
