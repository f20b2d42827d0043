"""The feature table, from which a model's features are chosen."""

import numpy as np
import polars as pl

from scorers.regression import Sums
from scorers.table import Table

col = pl.col


def describe(table: Table) -> pl.DataFrame:
    """For each case and feature: mean, SD, skew, correlation with the rating, and with each other feature.

    A case with ratings is described on its rated records. Skew is the third standardized moment.
    """
    parts, count = [], len(table.features)
    for case in table.cases:
        x, y = (case.rated.x, case.rated.y) if case.teaches else (case.x, np.zeros(len(case.y)))
        sums = Sums.of(x, y, np.ones((1, len(y)), bool))
        varies = sums.sd[0] > 0
        r = np.where(varies & varies[:, None], sums.correlations[0].clip(-1, 1), np.nan)
        others = np.where(np.eye(count, dtype=bool), np.nan, r[:-1, :-1])
        closest = np.nan_to_num(np.abs(others), nan=-1).argmax(1)
        between = pl.DataFrame(r[:-1, :-1], list(table.features), orient="row").fill_nan(None)
        columns = {
            "case": case.name,
            "feature": table.features,
            "n": len(y),
            "mean": sums.mean[0, :-1],
            "sd": sums.sd[0, :-1],
            "skew": np.where(varies[:-1], pl.DataFrame(x, orient="row").select(pl.all().skew()).to_numpy()[0], np.nan),
            "r": r[:-1, -1],
            "closest": [table.features[j] for j in closest],
            "closest_r": others[np.arange(count), closest],
        }
        parts.append(pl.DataFrame(columns).fill_nan(None).with_columns(correlations=between.to_struct()))
    return pl.concat(parts).with_columns(closest=pl.when(col("closest_r").is_not_null()).then("closest"))
