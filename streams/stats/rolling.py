"""Sums over the latest members of a set that gains and loses members in any order."""

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]


def latest_sums(
    rank: Integers, sign: Integers, value: Integers, start: Integers, stop: Integers, size: int
) -> Integers:
    """For each slice start:stop of a log of changes, the sum of the `size` highest-ranked members it leaves.

    Change i adds (sign 1) or removes (sign -1) the member `rank[i]`, worth `value[i]`. A running sum
    will not do, since a late or corrected read lands inside the window or moves its edge. So all the
    slices descend a wavelet matrix together, one bit of the rank at a time.

    >>> rank, sign, value = np.array([[0, 2, 1, 2], [1, 1, 1, -1], [1, 100, 10, 100]])
    >>> latest_sums(rank, sign, value, np.zeros(4, int), np.arange(1, 5), size=2)
    array([  1, 101, 110,  11])
    """
    worth = sign * value
    total, wanted = np.zeros_like(start), np.full_like(start, size)
    for bit in reversed(range(int(rank.max(initial=0)).bit_length())):
        high = (rank >> bit) & 1
        order = np.argsort(high.astype(np.int8), kind="stable")
        rank, sign, worth = rank[order], sign[order], worth[order]
        highs, counts, sums = _running(high), _running(sign), _running(worth)
        lows = len(rank) - highs[-1]
        first, last = lows + highs[start], lows + highs[stop]
        count = counts[last] - counts[first]
        fits = count <= wanted  # then take the upper half whole, and look for the rest in the lower
        total += fits * (sums[last] - sums[first])
        wanted -= fits * count
        start, stop = np.where(fits, start - highs[start], first), np.where(fits, stop - highs[stop], last)
    sums = _running(worth)
    return total + (wanted > 0) * (sums[stop] - sums[start])


def _running(values: Integers) -> Integers:
    return np.concatenate(([0], np.cumsum(values)))
