"""For each read, the other raters who read the same response independently."""

import numpy as np

from streams.compiled import Row, Rows, compiled, record
from streams.count.counter import Counter
from streams.count.reads import NONE, Events, is_independent
from streams.count.table import LOWER

# `lot` puts a response's readers in an order that depends only on their names and the candidate's.
_READER = record(number="i4", response="i4", rater="i4", score="i8", step="i8", lot="i8")
_MIX = 0x2545F4914F6CDD1D


@compiled
def is_rescore(response: Row, read: Row, number: int) -> bool:
    """A rescore is picked for its gap, so it says nothing of its own rater, or of anyone else."""
    return bool(read.role == 1 and number != response.first_h1)


def add_coreaders(counter: Counter, numbers: Rows, rows: Rows) -> None:
    """Fill in the READ rows of these reads. The work is in step with the reads of their responses."""
    filed, names = counter.filed, counter.names
    wanted = np.flatnonzero((numbers > 0) & rows["shared"])
    responses = np.zeros(len(wanted), np.int32)
    found, count = _shared_responses(filed, numbers[wanted], responses)
    if not count:
        return
    readers = np.zeros(count, _READER)
    hashes = names.ids.texts.table.rows, names.raters.texts.table.rows
    _list_readers(filed, responses[:found], *hashes, names.scales(), readers)
    readers = readers[np.argsort(readers["lot"])]
    # Of two reads by one rater, only that in the lower seat counts.
    again = (np.diff(readers["response"]) == 0) & (np.diff(readers["rater"]) == 0) & (readers["rater"][1:] > 0)
    readers = readers[np.append(True, ~again)]

    wanted = wanted[np.argsort(numbers[wanted])]
    places = wanted[np.minimum(np.searchsorted(numbers[wanted], readers["number"]), len(wanted) - 1)]
    places[numbers[places] != readers["number"]] = -1
    _compare(readers, np.lexsort((readers["score"], readers["response"])), places, rows)


@compiled
def _counts(filed: Events, response: Row, number: int) -> bool:
    read = filed.reads.rows[number]
    return bool(is_independent(read.role) and read.score != NONE and not is_rescore(response, read, number))


@compiled
def _shared_responses(filed: Events, numbers: Rows, responses: Rows) -> tuple[int, int]:
    """List the distinct responses of some reads that have two or more. Returns how many they are, and their reads."""
    found = readers = 0
    for i in range(len(numbers)):
        response = filed.responses.rows[filed.reads.rows[numbers[i]].response]
        if response.touched:
            continue
        count, number = 0, response.last_read
        while number:
            count += _counts(filed, response, number)
            number = filed.reads.rows[number].previous
        if count > 1:
            response.touched, responses[found] = True, filed.reads.rows[numbers[i]].response
            found, readers = found + 1, readers + count
    for number in responses[:found]:
        filed.responses.rows[number].touched = False
    return found, readers


@compiled
def _list_readers(filed: Events, responses: Rows, ids: Rows, raters: Rows, scales: Rows, readers: Rows) -> None:
    count = 0
    for i in range(len(responses)):
        response = filed.responses.rows[responses[i]]
        number = response.last_read
        while number:
            read = filed.reads.rows[number]
            if _counts(filed, response, number):
                reader = readers[count]
                reader.number, reader.response, reader.rater, reader.score = number, i, read.rater, read.score
                reader.step = scales[response.key & LOWER].step
                hashed = (ids[response.candidate].key ^ raters[read.rater].key) * _MIX
                reader.lot = i << 38 | ((hashed ^ hashed >> 32) * _MIX >> 33 & 2**31 - 1) << 7 | np.int64(read.role)
                count += 1
            number = read.previous


@compiled
def _compare(readers: Rows, by_score: Rows, places: Rows, rows: Rows) -> None:
    """Each reader's partner is the next by lot. `places` has each one's row, or -1."""
    start = 0
    while start < len(readers):
        stop, total = start, 0
        while stop < len(readers) and readers[stop].response == readers[start].response:
            total += readers[stop].score
            stop += 1
        for i in range(start, stop):
            if places[i] >= 0 and stop - start > 1:
                row, score, step = rows[places[i]], readers[i].score, readers[i].step
                partner, ranked = readers[i + 1 if i + 1 < stop else start], by_score[start:stop]
                row.coreaders, row.coread_total = stop - start - 1, total - score
                row.partner, row.partner_score = partner.rater, partner.score
                row.higher = _under(readers, ranked, score)
                row.lower = len(ranked) - _under(readers, ranked, score + 1)
                row.adjacent = _under(readers, ranked, score + step + 1) - _under(readers, ranked, score - step) - 1
        start = stop


@compiled
def _under(readers: Rows, ranked: Rows, score: int) -> int:
    low, high = 0, len(ranked)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if readers[ranked[middle]].score < score else (low, middle)
    return low
