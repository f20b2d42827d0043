"""The six weighting strategies. A fit is one training part of a case, and cross-validation is many."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scorers import pooling, sampling
from scorers.categories import Floats, Mask, worth
from scorers.model import Strategy
from scorers.regression import Lines, Sums, least_squares, ratio
from streams.errors import InputError

SMALL_SAMPLE, POOLED_SAMPLE = 90, 45
FEWEST_RATINGS = 3
A_PRIORI = ("stratified", "unit")
CASE_SPECIFIC = ("regression", "small-sample", "pooled")  # their scores are on the rating scale


@dataclass(frozen=True)
class Case:
    name: str
    rows: np.typing.NDArray[np.intp]  # where its records are in the table
    x: Floats
    y: Floats  # NaN for a record without a rating

    @cached_property
    def rated(self) -> "Case":
        has = ~np.isnan(self.y)
        return Case(self.name, self.rows[has], self.x[has], self.y[has])

    @property
    def teaches(self) -> bool:
        y = self.rated.y
        return len(y) >= FEWEST_RATINGS and bool(y.min() < y.max())


def fixed_weights(strategy: Strategy, features: Sequence[str]) -> Floats:
    stratified = worth(features)
    if not stratified.all():
        raise InputError(
            f"{strategy} weights are for categories, and {features[int(abs(stratified).argmin())]!r} is not one"
        )
    return stratified if strategy == "stratified" else np.sign(stratified)


def check_draw(size: int | None, seed: int) -> None:
    if seed < 0 or (size is not None and size < FEWEST_RATINGS):
        raise InputError(f"the seed cannot be negative, and a sample needs at least {FEWEST_RATINGS} records")


class Weigher:
    """One strategy over a table's cases. `size` caps the ratings that it takes from each."""

    def __init__(self, strategy: Strategy, cases: Sequence[Case], features: Sequence[str], size: int | None, seed: int):
        check_draw(size, seed)
        self.strategy, self._features, self._size, self._seed = strategy, features, size, seed
        self._teachers = {case.name: case.rated for case in cases if case.teaches}

    def can_weigh(self, case: Case) -> bool:
        if self.strategy in CASE_SPECIFIC:
            return case.teaches
        return self.strategy in A_PRIORI or bool(self._teachers)

    def whole(self, case: Case) -> tuple[Lines, Sums]:
        """Weights from all of a case's ratings, or for a case without ratings, from its counts alone."""
        basis = case.rated if case.teaches else Case(case.name, case.rows, case.x, np.zeros(len(case.y)))
        return self.weigh(basis, np.ones((1, len(basis.y)), bool))

    def weigh(self, case: Case, training: Mask) -> tuple[Lines, Sums]:
        """Weights from each training part, and the sums of the sample that they rest on.

        They draw on that part and on the other cases, never on the rest of this case.
        """
        sums = self._sample(case, training)
        if self.strategy in A_PRIORI:
            weights = np.tile(fixed_weights(self.strategy, self._features), (len(training), 1))
            return Lines(np.zeros(len(training)), weights), sums
        if self.strategy == "mean-regression":
            return self._averaged(case.name, sums), sums
        if self.strategy == "pooled":
            others = [each for name, each in self._taught.items() if name != case.name]
            prior = pooling.learn(Sums.stack(others), worth(self._features)) if others else None
            return pooling.shrink(sums, prior, worth(self._features)), sums
        return least_squares(sums), sums

    def _sample(self, case: Case, training: Mask) -> Sums:
        if self._size is not None:
            training = sampling.focus(case.x, training, self._size, sampling.generator(self._seed, case.name, "sample"))
        return Sums.of(case.x, case.y, training)

    @cached_property
    def _taught(self) -> dict[str, Sums]:
        return {name: self._sample(case, np.ones((1, len(case.y)), bool)) for name, case in self._teachers.items()}

    @cached_property
    def _betas(self) -> tuple[Floats, Mask]:
        everything = Sums.stack(list(self._taught.values()))
        return everything.betas(), everything.varies

    def _averaged(self, name: str, sums: Sums) -> Lines:
        (betas, has), others = self._betas, np.array([other != name for other in self._teachers])
        own = sums.varies & (sums.sd[:, -1:] > 0)
        mean = ratio(betas[others].sum(0) + sums.betas(), has[others].sum(0) + own)
        weights = ratio(mean, sums.sd[:, :-1])
        return Lines(-(weights * sums.mean[:, :-1]).sum(1), weights)
