"""What the engine makes of a group, as other raters' reads show it.

A rater whose queue holds a group that the engine scores low would otherwise look lenient, and a cohort
with more of that group would look like a shift of the engine.
"""

import math

from streams.compiled import Row, Rows, compiled
from streams.count.table import Table, enter, pair_key

_CHANCE = 2.0  # standard errors of a group's offset that count for nothing
_DOUBT = 3.0  # standard errors of it that are added to the allowance of a rater who has the group to themselves
_PRIOR = 5  # as if a new group had had so many reads by peers


@compiled
def _sums(groups: Table, rater_groups: Table, read: Row, group: int) -> tuple[Row, Row]:
    number = enter(groups, pair_key(read.engine, group))
    return groups.rows[number], rater_groups.rows[enter(rater_groups, pair_key(read.rater, number))]


@compiled
def allow_for(groups: Table, rater_groups: Table, read: Row, members: Rows) -> tuple[float, float]:
    """The largest offset among a read's groups, in the programme's points. And the most to add to its allowance."""
    offset = doubt = 0.0
    for group in members[read.groups_start : read.groups_stop]:
        if group < 0:
            continue
        everyone, own = _sums(groups, rater_groups, read, group)
        n, z = everyone.n - own.n, everyone.z - own.z
        if n and z**2 > _CHANCE**2 * n:
            shrunk = (everyone.gap - own.gap) / n * (1 - _CHANCE**2 * n / z**2)
            offset = shrunk if abs(shrunk) > abs(offset) else offset
        share = own.n / (everyone.n + _PRIOR)
        doubt = max(doubt, _DOUBT * share**2 / math.sqrt(n + _PRIOR))
    return offset, doubt


@compiled
def remember(groups: Table, rater_groups: Table, read: Row, members: Rows, z: float, sd: float) -> None:
    for group in members[read.groups_start : read.groups_stop]:
        if group < 0:
            continue
        for sums in _sums(groups, rater_groups, read, group):
            sums.n += 1
            sums.z += z
            sums.gap += z * sd
