"""What a rater's peers have lately given on the same item, for the same engine score.

Here d is a human's score less the engine's, and m is the engine's score above the low end of the scale.
"""

import math

from streams.compiled import Row, Rows, compiled

RUN = 25  # the most reads in a row by one rater that count as a peer's
TURN = 4  # reads by others that earn a rater one more


@compiled
def add_to_line(sums: Row, d: float, m: float, sign: int) -> None:
    sums.n += sign
    sums.d += sign * d
    sums.m += sign * m
    sums.dd += sign * d * d
    sums.mm += sign * m * m
    sums.md += sign * m * d


@compiled
def fit(sums: Row, least_slope: float) -> tuple[float, float]:
    """The least-squares slope of d on m, and the SD about that line. It needs three reads.

    One read's variance is added to the scatter of m, so that a constant engine gives no slope.
    """
    n = sums.n
    dd, mm, md = sums.dd - sums.d**2 / n, sums.mm - sums.m**2 / n, sums.md - sums.m * sums.d / n
    slope = max(md / max(mm + dd / n, 1e-3), least_slope)
    return slope, math.sqrt(max(dd - slope * md, 0) / (n - 2))


@compiled
def counts_as_peer(pool: Row, member: Row) -> bool:
    """Whether this read helps to set the norm. Raters take turns, so that no busy rater becomes the norm."""
    by_others = pool.reads - member.last_seen
    pool.reads += 1
    member.last_seen = pool.reads
    member.turns_taken = max(member.turns_taken - by_others / TURN, 0)
    if member.turns_taken + 1 > RUN:
        return False
    member.turns_taken += 1
    return True


@compiled
def gap(pool: Row, member: Row, d: float, m: float) -> tuple[float, float]:
    """A read's distance from the line through the pool's recent reads, and the SD about that line.

    The line's level leaves out the rater's own reads. Above zero is lenient.
    """
    sums = pool.recent
    slope, sd = fit(sums, -math.inf)
    level = (sums.d - member.recent_d - slope * (sums.m - member.recent_m)) / (sums.n - member.recent_n)
    return d - level - slope * m, sd


@compiled
def remember(pool: Row, recent: Rows, members: Rows, member: int, d: float, m: float) -> None:
    """Put a read in the place of the pool's oldest."""
    entry = recent[pool.next_place]
    pool.next_place = (pool.next_place + 1) % len(recent)
    _count(pool, members, entry, -1)
    entry.member, entry.d, entry.m = member, d, m
    _count(pool, members, entry, 1)


@compiled
def forget(pool: Row, recent: Rows, members: Rows) -> None:
    for place in range(len(recent)):
        _count(pool, members, recent[place], -1)
        recent[place].member = 0


@compiled
def _count(pool: Row, members: Rows, entry: Row, sign: int) -> None:
    if entry.member:
        member, d, m = members[entry.member], float(entry.d), float(entry.m)
        add_to_line(pool.recent, d, m, sign)
        pool.raters -= member.recent_n > 0
        member.recent_n += sign
        pool.raters += member.recent_n > 0
        member.recent_d += sign * d
        member.recent_m += sign * m
