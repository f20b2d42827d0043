"""Cross-validation: every rated record is scored by weights that never saw it."""

import numpy as np
from numpy.typing import NDArray

from scorers import sampling
from scorers.categories import Floats
from scorers.strategies import A_PRIORI, FEWEST_RATINGS, Case, Weigher

LEFT_OUT = 10
MOST_FOLDS = 100
_CELLS = 4_000_000  # folds × records × features held at once


def folds(case: Case, seed: int) -> NDArray[np.intp]:
    """The fold of each rated record: ten to a fold, or more where that would make over MOST_FOLDS."""
    n = len(case.rated.y)
    return sampling.generator(seed, case.name, "folds").permutation(n) // max(LEFT_OUT, -(-n // MOST_FOLDS))


def can_validate(case: Case) -> bool:
    return case.teaches and len(case.rated.y) >= LEFT_OUT + FEWEST_RATINGS


def scores(weigher: Weigher, case: Case, seed: int) -> Floats:
    """A score for each record. One without a rating takes the weights from all the ratings. NaN without weights."""
    found, rated = np.full(len(case.y), np.nan), ~np.isnan(case.y)
    if not weigher.can_weigh(case):
        return found
    fixed = weigher.strategy in A_PRIORI or not case.teaches
    if fixed or not rated.all():
        found = weigher.whole(case)[0].scores(case.x)[0]
    if not fixed:
        found[rated] = _held_out(weigher, case.rated, folds(case, seed)) if can_validate(case) else np.nan
    return found


def _held_out(weigher: Weigher, case: Case, fold: NDArray[np.intp]) -> Floats:
    held = fold == np.arange(fold.max() + 1)[:, None]
    found = np.zeros(len(fold))
    for part in np.array_split(held, min(len(held), len(held) * case.x.size // _CELLS + 1)):
        found += (weigher.weigh(case, ~part)[0].scores(case.x) * part).sum(0)
    return found
