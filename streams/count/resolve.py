"""From the reads of a response to the scores that count. A voided read is as if never sent."""

from typing import NamedTuple

from streams.compiled import Row, Rows, compiled, record
from streams.count.names import compare
from streams.count.reads import MIXED, NEVER, NONE, VOID, Events, Spellings, is_independent, outranks
from streams.count.table import LOWER
from streams.count.wide import WIDE, add_product
from streams.events.schema import ADJUDICATOR, EXPERT, HUMAN, MACHINE

# An item's scale in units, the ends at which an engine's score is cut, and its thresholds.
# `weight` is what one of its points counts for among other items'.
ITEM = record(low="i8", high="i8", step="i8", least="i8", most="i8", apart="i8", bias="f8", reads="i8", weight="f8")

RESOLVED = record(
    response="i4",
    administration="i4",
    item_number="i4",
    candidate="i4",
    exists="?",  # it has a read that is not void, and is not seeded
    seeded="?",
    time="i8",  # of its H1
    earliest="i8",  # of its independent reads
    h1="i8",
    h2="i8",
    machine="i8",
    adjudicator="i8",
    expert="i8",
    h1_rater="i4",
    h2_rater="i4",
    first_h1="i4",
    engine="i4",
    h1_code="i4",
    machine_code="i4",
    human_void="?",
    machine_void="?",
    truncated="?",
    rescored="?",
    reads="i8",  # the independent scores: their count, sum and sum of squares
    total="i8",
    squares=WIDE,
    groups_start="i4",  # in the array of members that comes with these rows
    groups_stop="i4",
)


class Groups(NamedTuple):
    """The distinct sets of groups that events have named."""

    ends: Rows  # of each set in `members`
    members: Rows  # a group's number, or below zero to clear the dimension of that number
    dimensions: Rows  # of each group
    # Work space, by dimension: the event that names it so far, and the place of what it named.
    claims: Rows
    places: Rows


class Context(NamedTuple):
    filed: Events
    spellings: Spellings
    groups: Groups
    items: Rows
    engine_ranks: Rows  # the lowest counts


@compiled
def resolve(context: Context, responses: Rows, resolved: Rows, members: Rows) -> bool:
    """Fill in a zeroed row for each of some responses. Returns False if `members` is too short."""
    used = 0
    for i in range(len(responses)):
        response, row = context.filed.responses.rows[responses[i]], resolved[i]
        row.response, row.item_number = responses[i], response.key & LOWER
        row.administration = context.spellings.ids.table.rows[response.key >> 32].owner
        row.h1 = row.h2 = row.machine = row.adjudicator = row.expert = NONE
        row.earliest = NEVER
        if not response.expert:  # a seeded response can have any number of reads, and none of them matters here
            _seat(context, response, row)
        if response.expert:
            row.seeded, row.expert = True, context.filed.reads.rows[response.expert].score
            row.exists = False
        elif row.exists:
            if used + len(context.groups.claims) > len(members):
                return False
            used = _name(context, response, row, members, used)
    return True


@compiled
def _seat(context: Context, response: Row, row: Row) -> None:
    """Find the read in each seat. `human` reads fill those that h1 and h2 leave empty, earliest first."""
    reads, ranks = context.filed.reads.rows, context.engine_ranks
    machine = first_h1 = h1 = h2 = first_human = second_human = adjudicator = expert = 0
    number = response.last_read
    while number:
        read = reads[number]
        if is_independent(read.role):
            row.earliest = min(row.earliest, read.first_time)
        if read.code == VOID:
            row.human_void |= is_independent(read.role)
            row.machine_void |= read.role == MACHINE
            number = read.previous
            continue
        row.exists = True
        if is_independent(read.role) and read.score != NONE:
            row.reads += 1
            row.total += read.score
            add_product(row.squares, read.score, read.score)
        if read.role == MACHINE:
            if not machine or ranks[read.rater] < ranks[reads[machine].rater]:
                machine = number
        elif read.role == 1:
            first_h1, h1 = _earlier(context, first_h1, number), _later(context, h1, number)
        elif read.role == 2:
            h2 = _later(context, h2, number)
        elif read.role == HUMAN:
            displaced = first_human and _later(context, first_human, number)
            first_human = _earlier(context, first_human, number)
            second_human = _earlier(context, second_human, displaced)
        elif read.role == ADJUDICATOR:
            adjudicator = _later(context, adjudicator, number)
        elif read.role == EXPERT:
            expert = _later(context, expert, number)
        number = read.previous

    response.machine, response.expert, response.first_h1 = machine, expert, first_h1
    response.shared, response.groups = row.reads > 1, 0
    row.rescored, row.first_h1 = h1 != first_h1, first_h1
    h2 = h2 or (first_human if h1 else second_human)
    h1 = h1 or first_human
    if h1:
        row.h1, row.h1_code, row.h1_rater = reads[h1].score, reads[h1].code, reads[h1].rater
        row.time = reads[h1].first_time
    if h2:
        row.h2, row.h2_rater = reads[h2].score, reads[h2].rater
    if adjudicator:
        row.adjudicator = reads[adjudicator].score
    if machine:
        row.machine = truncate(reads[machine].score, context.items[row.item_number])
        row.machine_code, row.engine = reads[machine].code, reads[machine].rater
        row.truncated = row.machine != reads[machine].score


@compiled
def truncate(score: int, item: Row) -> int:
    return score if score == NONE else min(max(score, item.least), item.most)


@compiled
def _later(context: Context, one: int, other: int) -> int:
    """Of two reads, either of which may be none. Raters' names order the reads of one instant."""
    if not one or not other:
        return one + other
    first, second = context.filed.reads.rows[one], context.filed.reads.rows[other]
    if first.first_time != second.first_time:
        return one if first.first_time > second.first_time else other
    return one if compare(context.spellings.raters, first.rater, second.rater) > 0 else other


@compiled
def _earlier(context: Context, one: int, other: int) -> int:
    if not one or not other:
        return one + other
    return one if _later(context, one, other) == other else other


@compiled
def _event(filed: Events, number: int) -> Row:
    """A read's winning event or, for a number below zero, an event that lost."""
    return filed.reads.rows[number] if number > 0 else filed.losers.rows[-number]


@compiled
def _name(context: Context, response: Row, row: Row, members: Rows, used: int) -> int:
    """Take the candidate, and each dimension, from the highest event that names one.

    The groups are written to `members` from `used` on. Returns where they end.
    """
    filed, groups, naming, stop = context.filed, context.groups, 0, used
    for last in (response.last_read + 0, -response.last_loser):
        number = last + 0
        while number:
            event = _event(filed, number)
            read = event if number > 0 else filed.reads.rows[event.response]
            if read.code != VOID:
                if event.candidate and (not naming or outranks(context.spellings, event, _event(filed, naming))):
                    naming = number
                if event.groups:
                    response.groups = event.groups if response.groups == 0 or response.groups == event.groups else MIXED
                    stop = _claim(context, number, members, stop)
            number = event.previous if number > 0 else -event.previous
    row.candidate = response.candidate = _event(filed, naming).candidate if naming else response.key >> 32

    row.groups_start = used
    for member in members[used:stop]:
        groups.claims[groups.dimensions[member] if member > 0 else -member] = 0
        if member > 0:
            members[used] = member
            used += 1
    row.groups_stop = used
    return used


@compiled
def _claim(context: Context, number: int, members: Rows, stop: int) -> int:
    """Let one event name its dimensions, unless a higher one has. Returns the new end of `members`."""
    groups, event = context.groups, _event(context.filed, number)
    for member in groups.members[groups.ends[event.groups - 1] : groups.ends[event.groups]]:
        dimension = groups.dimensions[member] if member > 0 else -member
        if not groups.claims[dimension]:
            groups.places[dimension] = stop
            stop += 1
        elif not outranks(context.spellings, event, _event(context.filed, groups.claims[dimension])):
            continue
        groups.claims[dimension] = number
        members[groups.places[dimension]] = member
    return stop
