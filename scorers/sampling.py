"""Choosing the records that experts rate: k-means on standardized counts, then a draw from every cluster."""

import zlib

import numpy as np
from numpy.typing import NDArray

from scorers.categories import Floats, Mask
from scorers.regression import Sums, ratio

CLUSTERS = 10
_ROUNDS = 10  # later rounds move few records, and a draw needs no more

Labels = NDArray[np.intp]
Points = NDArray[np.float32]


def generator(seed: int, case: str, purpose: str) -> np.random.Generator:
    """A case's draws do not depend on which other cases the table has."""
    return np.random.default_rng([seed, zlib.crc32(f"{purpose} {case}".encode())])


def focus(x: Floats, pools: Mask, size: int, rng: np.random.Generator) -> Mask:
    """`size` records of each pool. Nothing outside a pool bears on its draw."""
    return pools if pools.sum(1).max() <= size else draw(cluster(x, pools, min(CLUSTERS, size), rng), pools, size, rng)


def cluster(x: Floats, pools: Mask, clusters: int, rng: np.random.Generator) -> Labels:
    """Lloyd's algorithm from a k-means++ start, on every pool at once."""
    sums = Sums.of(x, np.zeros(len(x)), pools)
    z = (x - sums.mean[:, None, :-1]).astype(np.float32)
    z *= ratio(np.ones(1), sums.sd[:, None, :-1]).astype(np.float32)
    z[~pools] = 0
    centres = _start(z, pools, clusters, rng)
    for _ in range(_ROUNDS):
        distances = centres @ z.mT  # less each record's own squared length, and halved
        np.subtract((centres**2).sum(2, keepdims=True) / 2, distances, out=distances)
        members = ((distances == distances.min(1, keepdims=True)) & pools[:, None]).astype(np.float32)
        sizes = members.sum(2, keepdims=True)
        centres = np.where(sizes > 0, members @ z / np.maximum(sizes, 1), centres)
    return np.where(pools, distances.argmin(1), -1)


def _start(z: Points, pools: Mask, clusters: int, rng: np.random.Generator) -> Points:
    """Each next centre is a record, drawn with odds of its squared distance from the nearest centre so far."""
    lengths, centres = np.einsum("snp,snp->sn", z, z), []
    odds, nearest = pools.astype(float), np.full(pools.shape, np.inf)
    for _ in range(clusters):
        running = odds.cumsum(1)
        chosen = (running > rng.random((len(z), 1)) * running[:, -1:]).argmax(1)
        centres.append(centre := z[np.arange(len(z)), chosen])
        nearest = np.minimum(nearest, lengths - 2 * (z @ centre[..., None])[..., 0] + (centre**2).sum(1, keepdims=True))
        odds = nearest.clip(1e-12) * pools
    return np.stack(centres, 1)


def draw(labels: Labels, pools: Mask, size: int, rng: np.random.Generator) -> Mask:
    """A random record from every cluster, so that rare patterns have a place, and the rest by the clusters' sizes."""
    luck = rng.random(labels.shape)
    order = (labels + luck).argsort(1)
    ranked, places = np.take_along_axis(labels, order, 1), np.arange(labels.shape[1])
    turns = np.empty(labels.shape)
    starts = np.maximum.accumulate(np.where(np.diff(ranked, prepend=-2) != 0, places, 0), 1)
    np.put_along_axis(turns, order, places - starts, 1)
    cells = labels + 1 + (labels.max() + 2) * np.arange(len(labels))[:, None]
    queue = np.where(turns == 0, luck - 1, (turns + luck) / np.bincount(cells.ravel())[cells])
    chosen = np.zeros(labels.shape, bool)
    np.put_along_axis(chosen, np.where(pools, queue, np.inf).argsort(1)[:, :size], True, 1)
    return chosen & pools
