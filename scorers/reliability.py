"""Reliability of a set of cases, and correlations."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scorers.categories import Floats
from scorers.regression import Sums

MOST_SETS = 50
_RARE = 0.1


class Alpha(NamedTuple):
    value: float | None
    n: int
    note: str | None = None


def alpha(scores: Floats) -> Alpha:
    """Coefficient alpha of candidates by cases, on complete rows: k / (k - 1) × (1 - Σ var(case) / var(total)).

    >>> alpha(np.array([[1, 3], [2, 1], [3, 2.0]]))
    Alpha(value=-2.0, n=3, note='the cases have a negative covariance, so they do not measure one thing')
    """
    complete = scores[~np.isnan(scores).any(1)]
    n, k = complete.shape
    if n < 2 or k < 2:
        return Alpha(None, n, "needs two candidates with scores on the same two or more cases")
    parts, total = complete.var(0, ddof=1).sum(), complete.sum(1).var(ddof=1)
    if total <= 1e-12 * parts or not np.ptp(complete, axis=0).any():
        return Alpha(None, n, "the total scores do not vary")
    value = min(float(k / (k - 1) * (1 - parts / total)), 1.0)
    return Alpha(
        value, n, "the cases have a negative covariance, so they do not measure one thing" if value < 0 else None
    )


def correlation(x: Floats, y: Floats) -> float | None:
    """Pearson's r over complete pairs. Undefined with fewer than three, or where either side is constant."""
    both = ~np.isnan(x + y)
    if both.sum() < 3:
        return None
    sums = Sums.of(x[both], y[both], np.ones((1, both.sum()), bool))
    return float(sums.correlations[0, 0, 1].clip(-1, 1)) if sums.sd.all() else None


def disattenuated(r: float | None, reliability: float | None, criterion_reliability: float) -> float | None:
    """r / sqrt(the product of the reliabilities). Undefined unless they are positive; it can exceed 1."""
    if r is None or reliability is None or reliability <= 0:
        return None
    return r / math.sqrt(reliability * criterion_reliability)


def case_sets(taken: Iterable[frozenset[str]]) -> list[list[str]]:
    """The sets of cases that candidates have in common, from each candidate's cases.

    A part of a set is that set with scores missing, and a rare combination is no set.
    """
    common = Counter(cases for cases in taken if len(cases) > 1).most_common(MOST_SETS)
    usual = [cases for cases, n in common if n >= max(2, _RARE * common[0][1])]
    return sorted(sorted(cases) for cases in usual if not any(cases < other for other in usual))
