"""The weighting study's cross-validation, written the usual way in scikit-learn."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler

from tests.support.plain_scoring import worth


def betas(x, y):
    """NaN for a category that does not vary."""
    fitted = LinearRegression().fit(StandardScaler().fit_transform(x), (y - y.mean()) / y.std())
    return np.where(x.std(0) > 0, fitted.coef_, np.nan)


def focused(x, size, rng):
    labels = KMeans(10, n_init=1, random_state=rng.integers(2**31)).fit_predict(StandardScaler().fit_transform(x))
    turns = np.empty(len(x))
    for label in np.unique(labels):
        turns[labels == label] = rng.permutation((labels == label).sum())
    return np.argsort(turns + rng.random(len(x)))[:size]


def correlations(cases, features, strategies):
    """`cases` is a list of counts, ratings and folds. Gives each strategy's correlation for each case."""
    found, rng = {name: [] for name in strategies}, np.random.default_rng(0)
    whole, stratified = [betas(x, y) for x, y, _ in cases], np.array([worth(name) for name in features])
    for number, (x, y, folds) in enumerate(cases):
        scores = {"stratified": x @ stratified, "unit": x @ np.sign(stratified)}
        scores |= {name: np.empty(len(y)) for name in ("regression", "small-sample", "mean-regression")}
        for fold in np.unique(folds):
            held, seen, rated = folds == fold, x[folds != fold], y[folds != fold]
            scores["regression"][held] = LinearRegression().fit(seen, rated).predict(x[held])
            if "small-sample" in strategies:
                drawn = focused(seen, 90, rng)
                scores["small-sample"][held] = LinearRegression().fit(seen[drawn], rated[drawn]).predict(x[held])
            each = np.ma.masked_invalid([*whole[:number], betas(seen, rated), *whole[number + 1 :]])
            mean, sd = each.mean(0).filled(0), seen.std(0, ddof=1)
            scores["mean-regression"][held] = (x[held] - seen.mean(0)) / np.where(sd > 0, sd, np.inf) @ mean
        for name in strategies:
            found[name].append(np.corrcoef(scores[name], y)[0, 1])
    return found


def cases_of(table, comparison, features):
    """A table's cases, with the folds that Raterwatch used."""
    rows = table.select(features).hstack(comparison.scores.select("case", "rating", "fold")).drop_nulls("fold")
    parts = rows.sort("case", maintain_order=True).partition_by("case")
    return [(p.select(features).to_numpy().astype(float), p["rating"].to_numpy(), p["fold"].to_numpy()) for p in parts]
