"""The `pooled` strategy: a prior for each weight, learnt from the other cases (empirical Bayes)."""

from dataclasses import dataclass

import numpy as np

from scorers.categories import Floats
from scorers.regression import Lines, Sums, ratio

_EM_ROUNDS, _OWN_ROUNDS, _SWEEPS = 20, 5, 200
_DEGREES = 3  # of the t distribution, whose tails let a weight that is plainly unusual stay so


@dataclass(frozen=True)
class Prior:
    """For each feature, the mean and variance of its weight over cases. A variance of 0 means nothing is known."""

    mean: Floats
    variance: Floats


def learn(others: Sums, worth: Floats) -> Prior:
    """By expectation-maximization. The vague prior counts as one more case, which steadies a pool of few."""
    has, vague = others.varies, _vague(others, worth)
    cases = has.sum(0)
    start = Prior(*(ratio((each * has).sum(0), cases) for each in (vague.mean, vague.variance)))
    prior, noise = start, _first_noise(others)
    for _ in range(_EM_ROUNDS):
        weights, doubt, noise = _update(others, prior, noise)
        mean = ((weights * has).sum(0) + start.mean) / (cases + 1)
        spread = (weights - mean) ** 2 + doubt
        prior = Prior(mean, ((spread * has).sum(0) + start.variance) / (cases + 1))
    return prior


def shrink(sums: Sums, taught: Prior | None, worth: Floats) -> Lines:
    """The most probable weights among those whose signs agree with the rubric."""
    prior = _vague(sums, worth)
    if taught is not None:
        known = taught.variance > 0
        prior = Prior(np.where(known, taught.mean, prior.mean), np.where(known, taught.variance, prior.variance))
    usual, noise = prior.variance, _first_noise(sums)
    for _ in range(_OWN_ROUNDS):
        weights, doubt, noise = _update(sums, prior, noise)
        spread = (weights - prior.mean) ** 2 + doubt
        prior = Prior(prior.mean, (_DEGREES * usual + spread) / (_DEGREES + 1) * (usual > 0))
    precision, pull = _posterior(sums, prior, noise)
    low, high = np.where(worth > 0, 0, -np.inf), np.where(worth < 0, 0, np.inf)
    weights = np.linalg.solve(precision, pull[..., None])[..., 0].clip(low, high)
    for _ in range(_SWEEPS):  # coordinate descent
        before = weights.copy()
        for j in range(len(worth)):
            step = (pull[:, j] - np.vecdot(precision[:, j], weights)) / precision[:, j, j]
            weights[:, j] = (weights[:, j] + step).clip(low[j], high[j])
        if np.abs(weights - before).max() <= 1e-7 * np.abs(weights).max():
            break
    return Lines.through_means(sums, weights * sums.seen)


def _vague(sums: Sums, worth: Floats) -> Prior:
    """Stratified weights, sized to explain half the ratings' variance, give or take half. 0 for other features."""
    sd, rating_sd = sums.sd[:, :-1], sums.sd[:, -1:]
    step = ratio(rating_sd, np.sqrt(2 * ((worth * sd) ** 2).sum(1, keepdims=True)))
    return Prior(step * worth, np.where(worth != 0, step * (1 + np.abs(worth)) / 2, ratio(rating_sd, 2 * sd)) ** 2)


def _first_noise(sums: Sums) -> Floats:
    variance = sums.sd[:, -1] ** 2
    return np.where(variance > 0, variance / 3, 1)


def _posterior(sums: Sums, prior: Prior, noise: Floats) -> tuple[Floats, Floats]:
    """The precision of the weights, and that times their mean."""
    inverse = 1 / np.where(prior.variance > 0, prior.variance, 1)
    data = sums.products / noise[:, None, None]
    return inverse[..., None] * np.eye(inverse.shape[-1]) + data[:, :-1, :-1], inverse * prior.mean + data[:, :-1, -1]


def _update(sums: Sums, prior: Prior, noise: Floats) -> tuple[Floats, Floats, Floats]:
    """The posterior mean and variance of each weight, and a better estimate of the ratings' noise variance."""
    precision, pull = _posterior(sums, prior, noise)
    covariance = np.linalg.inv(precision).astype(float, copy=False)
    weights = (covariance @ pull[..., None])[..., 0]
    xx, xy, yy = sums.products[:, :-1, :-1], sums.products[:, :-1, -1], sums.products[:, -1, -1]
    residual = yy - np.vecdot(weights, 2 * xy - (xx @ weights[..., None])[..., 0])
    # One record's worth of the first guess keeps a perfect fit from driving the noise to 0.
    noise = (residual + (xx * covariance).sum((1, 2)) + _first_noise(sums)) / sums.n
    return weights, covariance.diagonal(axis1=1, axis2=2), noise
