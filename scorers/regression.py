"""Least squares on many samples of one case at once. The first axis of every array is the sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from scorers.categories import Floats, Mask

_SINGULAR = 1e-12  # of the largest eigenvalue of the correlations


def ratio(above: Floats, below: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return np.divide(above, below, out=np.zeros(np.broadcast_shapes(above.shape, below.shape)), where=below != 0)


@dataclass(frozen=True)
class Sums:
    """Means, and sums of products of deviations. The rating is the last column."""

    n: Floats
    mean: Floats
    products: Floats

    @classmethod
    def of(cls, x: Floats, y: Floats, samples: Mask) -> Self:
        values, n = np.column_stack([x, y]), samples.sum(1).astype(float)
        mean = samples @ values / n[:, None]
        deviations = values - mean[:, None]
        deviations[~samples] = 0
        products = deviations.mT @ deviations
        # The mean of a constant is not exact, and what is left of it must not pass for variation.
        varies = products.diagonal(axis1=1, axis2=2) > 1e-24 * n[:, None] * mean**2
        return cls(n, mean, products * (varies[:, :, None] & varies[:, None]))

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("n", "mean", "products")))

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.products.diagonal(axis1=1, axis2=2) / np.maximum(self.n - 1, 1)[:, None])

    @property
    def varies(self) -> Mask:
        return self.sd[:, :-1] > 0

    @property
    def seen(self) -> Mask:
        return np.asarray(self.varies | (self.mean[:, :-1] != 0))

    @property
    def correlations(self) -> Floats:
        """0 for a column that does not vary."""
        root = np.sqrt(self.products.diagonal(axis1=1, axis2=2))
        return ratio(self.products, root[:, :, None] * root[:, None])

    def betas(self) -> Floats:
        """Standardized least-squares weights. Collinear features get the smallest weights that fit."""
        r = self.correlations
        inverse = np.linalg.pinv(r[:, :-1, :-1], _SINGULAR, hermitian=True)
        return np.where(self.varies, (inverse @ r[:, :-1, -1:])[..., 0], 0)


@dataclass(frozen=True)
class Lines:
    """A weighted sum for each sample."""

    intercept: Floats
    weights: Floats

    @classmethod
    def through_means(cls, sums: Sums, weights: Floats) -> Self:
        return cls(sums.mean[:, -1] - (weights * sums.mean[:, :-1]).sum(1), weights)

    def scores(self, x: Floats) -> Floats:
        return np.asarray(self.intercept[:, None] + self.weights @ x.T)


def least_squares(sums: Sums) -> Lines:
    sd = sums.sd
    return Lines.through_means(sums, sums.betas() * ratio(sd[:, -1:], sd[:, :-1]))
