"""The additive sums behind every figure of an administration, an item or a group.

A *scope* is an administration, an item and a group, any of which may be number 0, for all. In each
scope H1 is tallied twice: against the engine, and against H2. The sums are whole numbers, so they do not
depend on order, and a correction takes back exactly what was added.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from streams.compiled import Row, Rows, compiled, record
from streams.count.frames import as_frame
from streams.count.reads import NONE
from streams.count.table import LOWER, Table, enter, has_room, pair_key
from streams.count.wide import WIDE, add_product, add_square_over, add_wide
from streams.figures.scopes import COUNTS, SUMS

_BITS = 20  # of each number in a scope's key
_SUMS = record(key="i8", **{name: "i8" if name in COUNTS else WIDE for name in SUMS})  # of a scope in an interval
_CANDIDATE = record(key="i8", n="i4", x="i8", y="i8")  # of a candidate in a scope


class Tables(NamedTuple):
    scopes: Table
    sums: Table
    candidates: Table


class Sums:
    """Sums over resolved responses. With an `interval`, there are sums for what each interval adds."""

    def __init__(self, interval: int = 0) -> None:
        self._interval = interval
        self._tables = Tables(Table.of(record(key="i8")), Table.of(_SUMS), Table.of(_CANDIDATE))

    def add(self, resolved: Rows, members: Rows, items: Rows, sign: int = 1) -> None:
        """Add the rows or, with a `sign` of -1, take them back."""
        done, most_groups = 0, (resolved["groups_stop"] - resolved["groups_start"]).max(initial=0)
        room = 4 * (int(most_groups) + 1)
        while done < len(resolved):
            self._tables = Tables(*(table.with_room(room) for table in self._tables))
            done += _add(self._tables, resolved[done:], members, items, sign, self._interval, room)

    def frame(self, administrations: Rows | None = None) -> pl.DataFrame:
        """A row for each scope and `moment`, which is the end of the interval. Scopes are in numbers.

        `administrations` marks those that are wanted.
        """
        rows = self._tables.sums.used[1:]
        scope = self._tables.scopes.used["key"][rows["key"] >> 32]
        if administrations is not None:
            wanted = administrations[scope >> 2 * _BITS & 2**_BITS - 1]
            rows, scope = rows[wanted], scope[wanted]
        parts = {name: scope >> _BITS * i & 2**_BITS - 1 for i, name in enumerate(("group", "item", "administration"))}
        moment = (rows["key"] & LOWER).astype(np.uint32).view(np.int32).astype(np.int64) * self._interval
        named = pl.DataFrame({"against_h2": scope >> 3 * _BITS, **parts, "moment": moment})
        return named.hstack(as_frame(rows, SUMS))


@compiled
def _add(tables: Tables, resolved: Rows, members: Rows, items: Rows, sign: int, interval: int, room: int) -> int:
    """Returns how many rows were added before a table was full."""
    for i in range(len(resolved)):
        if not (has_room(tables.scopes, room) and has_room(tables.sums, room) and has_room(tables.candidates, room)):
            return i
        row = resolved[i]
        if row.seeded or not (row.exists or row.human_void or row.machine_void):
            continue
        period = ((row.time - 1) // interval + 1) & LOWER if interval else 0
        for against_h2 in range(1 + (row.h1 != NONE and row.h2 != NONE)):
            item = items[row.item_number]
            _add_to_scope(tables, row, item, sign, period, against_h2, row.administration, row.item_number, 0)
            _add_to_scope(tables, row, item, sign, period, against_h2, row.administration, 0, 0)
            for group in members[row.groups_start : row.groups_stop]:
                _add_to_scope(tables, row, item, sign, period, against_h2, row.administration, 0, group)
                if not interval:  # no rule reads these, so they have no history
                    _add_to_scope(tables, row, item, sign, period, against_h2, 0, row.item_number, group)
    return len(resolved)


@compiled
def _add_to_scope(
    tables: Tables,
    row: Row,
    scale: Row,
    sign: int,
    period: int,
    against_h2: int,
    administration: int,
    item: int,
    group: int,
) -> None:
    key = ((against_h2 << _BITS | int(administration)) << _BITS | int(item)) << _BITS | int(group)
    scope = enter(tables.scopes, key)
    sums = tables.sums.rows[enter(tables.sums, pair_key(scope, period))]
    other = row.h2 if against_h2 else row.machine
    if row.h1 != NONE and other != NONE:
        _add_pair(sums, row.h1, other, scale, sign)
        if administration:  # a candidate belongs to one
            candidate = tables.candidates.rows[enter(tables.candidates, pair_key(row.candidate, scope))]
            _add_candidate(sums, candidate, -1)
            candidate.n += sign
            candidate.x += sign * row.h1
            candidate.y += sign * other
            _add_candidate(sums, candidate, 1)
    if not against_h2:
        _add_coverage(sums, row, scale, sign)
        if row.reads and row.machine != NONE:
            _add_true_score(sums, row, sign)


@compiled
def _add_pair(sums: Row, x: int, y: int, scale: Row, sign: int) -> None:
    """`p` is the scale point nearest to y, halves up."""
    p = scale.low + (y - scale.low + scale.step // 2) // scale.step * scale.step
    p = min(max(p, scale.low), scale.high)
    sums.n += sign
    sums.exact_n += sign * (x == p)
    sums.adjacent_n += sign * (abs(x - p) <= scale.step)
    add_product(sums.x, sign, x)
    add_product(sums.y, sign, y)
    add_product(sums.p, sign, p)
    add_product(sums.xx, sign * x, x)
    add_product(sums.yy, sign * y, y)
    add_product(sums.pp, sign * p, p)
    add_product(sums.xy, sign * x, y)
    add_product(sums.xp, sign * x, p)


@compiled
def _add_candidate(sums: Row, candidate: Row, sign: int) -> None:
    """A candidate counts by their two means, and as one cluster of differences."""
    n = np.int64(candidate.n)
    if n:
        x, y, difference = candidate.x // n, candidate.y // n, candidate.x - candidate.y
        sums.candidate_n += sign
        add_product(sums.candidate_x, sign, x)
        add_product(sums.candidate_y, sign, y)
        add_product(sums.candidate_xx, sign * x, x)
        add_product(sums.candidate_yy, sign * y, y)
        add_product(sums.candidate_xy, sign * x, y)
        sums.cluster_nn += sign * n * n
        add_product(sums.cluster_nd, sign * n, difference)  # type: ignore[arg-type]
        add_product(sums.cluster_dd, sign * difference, difference)


@compiled
def _add_true_score(sums: Row, row: Row, sign: int) -> None:
    """What PRMSE needs of all the independent reads."""
    sums.true_n += sign
    sums.true_reads += sign * row.reads
    sums.true_reads_squared += sign * row.reads * row.reads
    add_product(sums.true_total, sign, row.total)
    add_wide(sums.true_squares, row.squares, sign)
    add_square_over(sums.true_between, row.total, row.reads, sign)
    add_square_over(sums.true_miss, row.total - row.reads * row.machine, row.reads, sign)


@compiled
def _add_coverage(sums: Row, row: Row, scale: Row, sign: int) -> None:
    """A void counts as a code where no other read has taken its seat."""
    has_h1, has_machine = row.h1 != NONE or row.h1_code != 0, row.machine != NONE or row.machine_code != 0
    sums.responses += sign * row.exists
    sums.human_only += sign * (row.h1 != NONE and not has_machine)
    sums.machine_only += sign * (row.machine != NONE and not has_h1)
    sums.human_coded += sign * (row.h1_code != 0 or (row.human_void and not has_h1))
    sums.machine_coded += sign * (row.machine_code != 0 or (row.machine_void and not has_machine))
    sums.truncated += sign * row.truncated
    sums.rescored += sign * row.rescored
    if row.h1 != NONE and row.h2 != NONE and row.adjudicator == NONE:
        sums.unadjudicated += sign * (abs(row.h1 - row.h2) > scale.apart)
