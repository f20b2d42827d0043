"""A script that cross-validates the five strategies on a table, with pandas and scikit-learn."""

import sys

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from scorers.categories import WEIGHTED
from tests.support import sklearn_weights

FIVE = ["regression", "small-sample", "mean-regression", "stratified", "unit"]


def compare(path):
    rng, cases = np.random.default_rng(0), []
    for _, rows in pd.read_csv(path).groupby("case"):
        ratings = rows.filter(like="rating_").mean(axis=1).to_numpy()
        cases.append((rows[list(WEIGHTED)].to_numpy(float), ratings, rng.permutation(len(rows)) // 10))
    with threadpool_limits(1):  # on arrays this small, its threads only slow it down
        return sklearn_weights.correlations(cases, WEIGHTED, FIVE)


if __name__ == "__main__":
    print({name: np.median(rs) for name, rs in compare(sys.argv[1]).items()})
