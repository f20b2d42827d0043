"""The many-facet Rasch model, with partial credit, fitted by joint likelihood.

    P(score k) ∝ exp(k × (ability - severity) + easiness of k on the item)

The last term stands for the usual item + item × step. A score that nobody gave on an item has no chance there.
Wright and Masters, Rating Scale Analysis, 1982; Linacre, Many-Facet Rasch Measurement, 1989.
"""

import math
from typing import NamedTuple

import numpy as np

from streams.compiled import Rows, compiled, record

OBSERVATION = record(candidate="i4", item_number="i4", rater="i4", level="i4")  # each numbered from 0
_RATER = record(n="f8", residual="f8", information="f8", squares="f8", standardized="f8")
_PRIOR = 0.02  # the precision of a weak prior, which keeps a measure finite where every score is at one end
_TOLERANCE, _MOST_ROUNDS, _MEMORY = 2e-4, 200, 6
_SAMPLE, _GRID = 5000, 25  # the responses and the severities on which fair averages are worked out


class Measures(NamedTuple):
    """Of each rater. One who is linked to nobody is in subset 0, and has no measures."""

    severity: Rows
    severity_se: Rows
    infit: Rows
    outfit: Rows
    fair_average: Rows
    subset: Rows


class _Model(NamedTuple):
    ability: Rows
    severity: Rows
    easiness: Rows  # by item and level


class _Sums(NamedTuple):
    raters: Rows
    expected: Rows  # how often each level of each item would be given
    chances: Rows  # work space


def measure(seen: Rows, points: Rows) -> Measures:
    """From OBSERVATION rows in the order of their candidates. `points` has the score of each level of each item."""
    subset = subsets(seen)
    model, sums = _fit(seen, points.shape)
    found, linked = sums.raters, subset > 0
    centred = model.severity - (np.bincount(subset, model.severity) / np.bincount(subset).clip(1))[subset]
    # Each ability is fitted on few scores, which spreads the severities by about L / (L - 1).
    shrink = 1 - len(model.ability) / len(seen)
    figures = (
        centred * shrink,
        np.sqrt((1 - 1 / np.bincount(subset)[subset]) / (found["information"] * _others_share(seen) + _PRIOR)),
        found["squares"] / found["information"].clip(1e-9),
        found["standardized"] / found["n"].clip(1),
        _fair_averages(seen, model, points),
    )
    return Measures(*(np.where(linked, values, np.nan) for values in figures), subset)  # type: ignore[call-arg]


def _others_share(seen: Rows) -> Rows:
    """For each rater, the mean share of their candidates' scores that others gave. Only those tell of severity."""
    units, counts = np.unique(seen["candidate"].astype(np.int64) << 32 | seen["rater"], return_counts=True)
    share, raters = 1 - counts / np.bincount(seen["candidate"])[units >> 32], units & 2**32 - 1
    return np.asarray(np.bincount(raters, share * counts) / np.bincount(raters, counts))


def subsets(seen: Rows) -> Rows:
    """Raters compare if they are linked both by candidates and by items. The largest subset is number 1."""
    raters = int(seen["rater"].max()) + 1
    links = [_components(seen["rater"], seen[facet], raters) for facet in ("candidate", "item_number")]
    _, which, sizes = np.unique(links[0] * raters + links[1], return_inverse=True, return_counts=True)
    numbers = np.argsort(np.argsort(-sizes, kind="stable")) + 1
    return np.where(sizes > 1, numbers, 0)[which]


def _components(raters: Rows, others: Rows, count: int) -> Rows:
    parents = np.arange(count + int(others.max()) + 1)
    _join(parents, raters.astype(np.int64), others.astype(np.int64) + count)
    return parents[:count]


@compiled
def _root(parents: Rows, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@compiled
def _join(parents: Rows, ones: Rows, others: Rows) -> None:
    for i in range(len(ones)):
        one, other = _root(parents, ones[i]), _root(parents, others[i])
        parents[max(one, other)] = min(one, other)
    for node in range(len(parents)):
        parents[node] = _root(parents, node)


def _fit(seen: Rows, shape: tuple[int, ...]) -> tuple[_Model, _Sums]:
    """Newton steps on one facet after another, sped up by Anderson's extrapolation."""
    given = np.zeros(shape)
    np.add.at(given, (seen["item_number"], seen["level"]), 1)
    candidates, raters, used = int(seen["candidate"].max()) + 1, int(seen["rater"].max()) + 1, given > 0
    ends = np.cumsum(np.bincount(seen["candidate"]))

    def unpack(values: Rows) -> _Model:
        easiness = np.full(shape, -np.inf)
        easiness[used] = values[candidates + raters :]
        return _Model(values[:candidates].copy(), values[candidates : candidates + raters].copy(), easiness)

    def improve(values: Rows) -> tuple[Rows, _Sums]:
        model, sums = unpack(values), _Sums(np.zeros(raters, _RATER), np.zeros(shape), np.zeros(shape[1]))
        _improve_abilities(seen, ends, model.ability, np.exp(-model.severity), np.exp(model.easiness), sums)
        slope, curve = -sums.raters["residual"] - _PRIOR * model.severity, sums.raters["information"] + _PRIOR
        severity = model.severity + 0.7 * (slope / curve).clip(-1, 1)  # the easiness moves at the same time
        easiness = model.easiness[used] + np.log(given[used] / sums.expected[used].clip(1e-9)).clip(-1, 1)
        return np.concatenate([model.ability, severity, easiness]), sums

    values = np.concatenate([np.zeros(candidates + raters), np.log(given[used])])
    results: list[Rows] = []
    steps: list[Rows] = []
    for _ in range(_MOST_ROUNDS):
        improved, sums = improve(values)
        step = improved - values
        if np.ptp(step[candidates : candidates + raters]) < _TOLERANCE and np.std(step[:candidates]) < 5 * _TOLERANCE:
            break
        kept = 0 if np.abs(step).max() > 0.5 else _MEMORY  # far from the answer, extrapolation overshoots
        results, steps = [*results, improved][-kept - 1 :], [*steps, step][-kept - 1 :]
        changes = np.diff(steps, axis=0)
        mix = np.linalg.lstsq(changes @ changes.T, changes @ step, rcond=1e-10)[0] if len(changes) else np.zeros(0)
        values = improved - (mix @ np.diff(results, axis=0)).clip(-1, 1)
    return unpack(improved), sums


@compiled
def _moments(odds: float, easiness: Rows, chances: Rows) -> tuple[float, float]:
    """Fill in the chance of each level, for `odds` of exp(ability - severity). Returns the mean and the variance."""
    power, total, first, second = 1.0, 1e-300, 0.0, 0.0
    for level in range(len(easiness)):
        chances[level] = term = power * easiness[level]
        total, first, second = total + term, first + term * level, second + term * level * level
        power *= odds
    share = 1 / total
    for level in range(len(easiness)):
        chances[level] *= share
    return first * share, max(second * share - (first * share) ** 2, 1e-9)


@compiled
def _improve_abilities(seen: Rows, ends: Rows, ability: Rows, leniency: Rows, easiness: Rows, sums: _Sums) -> None:
    """One Newton step for each candidate, and then their scores' part in the sums. The other facets are as odds."""
    start = 0
    for candidate in range(len(ends)):
        own, start = seen[start : ends[candidate]], ends[candidate]
        slope, curve, odds = -_PRIOR * ability[candidate], _PRIOR, math.exp(ability[candidate])
        for read in own:
            mean, variance = _moments(odds * leniency[read.rater], easiness[read.item_number], sums.chances)
            slope, curve = slope + read.level - mean, curve + variance
        ability[candidate] += min(max(slope / curve, -1), 1)
        odds = math.exp(ability[candidate])
        for read in own:
            mean, variance = _moments(odds * leniency[read.rater], easiness[read.item_number], sums.chances)
            rater, residual = sums.raters[read.rater], read.level - mean
            rater.n += 1
            rater.residual += residual
            rater.information += variance
            rater.squares += residual**2
            rater.standardized += residual**2 / variance
            for level in range(len(sums.chances)):
                sums.expected[read.item_number, level] += sums.chances[level]


def _fair_averages(seen: Rows, model: _Model, points: Rows) -> Rows:
    sample = seen[np.linspace(0, len(seen) - 1, min(len(seen), _SAMPLE)).astype(int)]
    ability, items, levels = model.ability[sample["candidate"]], sample["item_number"], np.arange(points.shape[1])

    def average(severity: float) -> float:
        logits = np.outer(ability - severity, levels) + model.easiness[items]
        chances = np.exp(logits - logits.max(axis=1, keepdims=True))
        return float(((chances * points[items]).sum(axis=1) / chances.sum(axis=1)).mean())

    grid = np.linspace(model.severity.min(), model.severity.max(), _GRID)
    return np.asarray(np.interp(model.severity, grid, list(map(average, grid))))
