"""Filing events: each under its response, and the winner of each read in the read's own row.

A response is an id in an administration, and an item. A read is a response, a role and a rater.
What is filed depends only on the set of events, so repeats and late events need no code elsewhere.
"""

from typing import NamedTuple

import numpy as np

from streams.compiled import Row, Rows, compiled, record
from streams.count.names import Texts, compare
from streams.count.table import LOWER, Pile, Table, enter, pair_key, push
from streams.events.schema import EXPERT, HUMAN, MACHINE

NONE = -(2**63)  # in place of a score
NEVER = 2**63 - 1  # in place of a time
MIXED = -1  # in place of a set of groups, where events have named several
VOID = 1  # the number of the code "void"

EVENT = record(
    response="i4",  # of an event that lost: its read
    time="i8",
    first_time="i8",  # of a read: the time of its earliest event, which is when it was made
    score="i8",  # in units
    revision="i4",
    rater="i4",
    code="i4",
    candidate="i4",
    groups="i4",
    seconds="f4",  # below zero if there are none
    previous="i4",  # the response's row before this one
    role="i1",
)

RESPONSE = record(
    key="i8",  # its id, and then its item
    last_read="i4",
    last_loser="i4",
    # What its raters' reads are judged by. `resolve` fills these in.
    machine="i4",
    expert="i4",
    first_h1="i4",
    candidate="i4",
    groups="i4",  # their set, or MIXED
    shared="?",  # it has two or more independent scores
    reads="i1",  # counted as far as _CROWD
    touched="?",
)
_PLACE = record(key="i8", number="i4")
_CROWD = 8  # a response with so many reads has them in an index, so that finding one takes no longer


class Events(NamedTuple):
    responses: Table
    reads: Pile  # the event that wins in each read
    losers: Pile  # the other distinct events
    crowded: Table  # the places of reads, by response, rater and role
    contents: Table  # the places of losers, by their read and a hash of their content

    @classmethod
    def none(cls) -> "Events":
        return cls(Table.of(RESPONSE), Pile.of(EVENT), Pile.of(EVENT), Table.of(_PLACE), Table.of(_PLACE))

    def with_room(self, events: int) -> "Events":
        return Events(
            self.responses.with_room(events),
            self.reads.with_room(events),
            self.losers.with_room(2 * events),
            self.crowded.with_room(_CROWD * min(events, int(self.responses.size[0])) + events),
            self.contents.with_room(2 * events),
        )


class Spellings(NamedTuple):
    """The texts that break ties."""

    ids: Texts
    raters: Texts
    engines: Texts
    codes: Texts
    group_sets: Texts


@compiled
def is_independent(role: int) -> bool:
    return MACHINE < role <= HUMAN


@compiled
def locate(responses: Table, ids: Rows, items: Rows, events: Rows, touched: Rows) -> int:
    """Give each event the number of its response, and list the distinct responses. Returns how many they are."""
    count = 0
    for i in range(len(events)):
        number = events[i].response = enter(responses, pair_key(ids[i], items[i]))
        if not responses.rows[number].touched:
            responses.rows[number].touched = True
            touched[count] = number
            count += 1
    for number in touched[:count]:
        responses.rows[number].touched = False
    return count


@compiled
def file_events(filed: Events, spellings: Spellings, events: Rows, engines_since: Rows) -> tuple[int, int, bool]:
    """File located events, and keep the time of each engine's earliest read in `engines_since`.

    A response that may have changed is marked as `touched`.
    Returns the number of duplicates, the earliest time of a human's read that has changed, and whether
    a void has made `engines_since` wrong.
    """
    duplicates, earliest, stale = 0, NEVER, False
    for i in range(len(events)):
        event = events[i]
        response = filed.responses.rows[event.response]
        number = _find_read(filed, response, event)
        if number:
            repeated, changed = _contest(filed, spellings, number, event)
            duplicates += repeated
            if not changed:
                response.touched |= not _same_content(event, filed.reads.rows[number])  # a loser can name a group
                continue
        else:
            number = _new_read(filed, response, event)
        response.touched = True
        read = filed.reads.rows[number]
        if is_independent(read.role):
            earliest = min(earliest, read.first_time)
        elif read.role == EXPERT:
            response.expert = 0  # so that `resolve` looks again
        elif read.role == MACHINE and read.code != VOID:
            engines_since[read.rater] = min(engines_since[read.rater], read.first_time)
        elif read.role == MACHINE and read.first_time <= engines_since[read.rater]:
            stale = True
    return duplicates, earliest, stale


@compiled
def _place(filed: Events, event: Row) -> Row:
    key = pair_key(event.response, np.int64(event.rater) << 7 | event.role)
    return filed.crowded.rows[enter(filed.crowded, key)]


@compiled
def _find_read(filed: Events, response: Row, event: Row) -> int:
    """The number of the event's read, or 0."""
    if response.reads == _CROWD:
        return int(_place(filed, event).number)
    number = response.last_read
    while number and (filed.reads.rows[number].rater != event.rater or filed.reads.rows[number].role != event.role):
        number = filed.reads.rows[number].previous
    return int(number)


@compiled
def _new_read(filed: Events, response: Row, event: Row) -> int:
    number = push(filed.reads)
    read = filed.reads.rows[number]
    _copy_content(event, read)
    read.response, read.first_time = event.response, event.time
    read.previous, response.last_read = response.last_read, number
    if response.reads == _CROWD:
        _place(filed, read).number = number
        return number
    response.reads += 1
    earlier = number if response.reads == _CROWD else 0
    while earlier:
        _place(filed, filed.reads.rows[earlier]).number = earlier
        earlier = filed.reads.rows[earlier].previous
    return number


@compiled
def _contest(filed: Events, spellings: Spellings, number: int, event: Row) -> tuple[bool, bool]:
    """File one more event of a read. Returns whether it is a duplicate, and whether the read has changed.

    A duplicate differs from another event in its time at most: without a time of its own, an event that
    is sent twice has two.
    """
    read = filed.reads.rows[number]
    earlier = event.time < read.first_time
    read.first_time = min(read.first_time, event.time)
    if _same_content(event, read):
        later = event.time > read.time  # then it may now be the one that names the candidate or a group
        read.time = max(read.time, event.time)
        return True, earlier or later
    repeated = _keep_loser(filed, number, event)
    if outranks(spellings, event, read):
        _keep_loser(filed, number, read)
        _copy_content(event, read)
        return repeated, True
    return repeated, earlier


@compiled
def _keep_loser(filed: Events, read: int, event: Row) -> bool:
    """Keep an event for the candidate and groups that it names. Returns whether its like was there."""
    hashed = np.int64(event.revision)
    for part in (event.score % 1_000_003, np.int64(event.code), np.int64(event.candidate), np.int64(event.groups)):
        hashed = (hashed * 1_000_003 + part) & LOWER
    while True:
        place = filed.contents.rows[enter(filed.contents, pair_key(read, hashed))]  # type: ignore[arg-type]
        if not place.number:
            place.number = push(filed.losers)
            loser, response = filed.losers.rows[place.number], filed.responses.rows[event.response]
            _copy_content(event, loser)
            loser.response, loser.previous, response.last_loser = read, response.last_loser, place.number
            return False
        loser = filed.losers.rows[place.number]
        if _same_content(event, loser):
            loser.time = max(loser.time, event.time)
            return True
        hashed = (hashed + 1) & LOWER


@compiled
def _same_content(one: Row, other: Row) -> bool:
    return bool(
        one.revision == other.revision
        and one.score == other.score
        and one.code == other.code
        and one.candidate == other.candidate
        and one.groups == other.groups
        and one.seconds == other.seconds
    )


@compiled
def _copy_content(event: Row, to: Row) -> None:
    to.role, to.rater, to.revision, to.time = event.role, event.rater, event.revision, event.time
    to.score, to.code, to.seconds = event.score, event.code, event.seconds
    to.candidate, to.groups = event.candidate, event.groups


@compiled
def outranks(spellings: Spellings, one: Row, other: Row) -> bool:
    """The higher revision wins, then the later time, then the higher score. The rest only settles ties."""
    if one.revision != other.revision:
        return bool(one.revision > other.revision)
    if one.time != other.time:
        return bool(one.time > other.time)
    if one.score != other.score:
        return bool(one.score > other.score)
    if one.role != other.role:
        return bool(one.role > other.role)
    order = (
        compare(spellings.engines if one.role == MACHINE else spellings.raters, one.rater, other.rater)
        or compare(spellings.codes, one.code, other.code)
        or compare(spellings.ids, one.candidate, other.candidate)
        or compare(spellings.group_sets, one.groups, other.groups)
    )
    return bool(order > 0 if order else one.seconds > other.seconds)


@compiled
def newest_time(filed: Events, clock: int) -> int:
    newest = NONE
    for read in filed.reads.rows[1 : filed.reads.size[0]]:
        if read.code != VOID:
            newest = max(newest, read.time if read.time <= clock else NONE)
            newest = max(newest, read.first_time if read.first_time <= clock else NONE)
    for loser in filed.losers.rows[1 : filed.losers.size[0]]:
        if loser.time <= clock and filed.reads.rows[loser.response].code != VOID:
            newest = max(newest, loser.time)
    return newest
