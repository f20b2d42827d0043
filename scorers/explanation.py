"""Why a record got its score, line by line. The lines' `points` add up to the score."""

import polars as pl

from scorers.categories import COUNTED
from scorers.records import Records
from scorers.scoring import Scored, Scorer

col = pl.col

LINE = {
    "record": pl.String,
    "case": pl.String,
    "model": pl.String,
    "minute": pl.Float64,
    "action": pl.String,
    "category": pl.String,  # or the feature
    "value": pl.Float64,
    "rule": pl.String,
    "generic": pl.Boolean,
    "deadline": pl.Float64,
    "outcome": pl.String,
    "points": pl.Float64,
}


def explain(scorer: Scorer, records: Records, scored: Scored) -> pl.DataFrame:
    """For each usable record: the intercept, then a line for each action or feature. Or the filter that caught it."""
    heads = (
        scored.results.with_row_index("row")
        .filter(col("problem").is_null())
        .select("row", "record", "case", "model", "code")
    )
    models = scorer.models.values()
    weights = pl.DataFrame(
        [(model.case, *term) for model in models for term in model.weights.items()],
        {"case": pl.String, "category": pl.String, "weight": pl.Float64},
        orient="row",
    )
    parts = [
        records.features.rename({"feature": "category"}).filter((col("value") != 0) | ~col("category").is_in(COUNTED))
    ]
    if (actions := scored.actions) is not None:
        ruled = actions.hstack(scorer.classifier.rules(actions["entry"]))
        parts.append(ruled.with_columns(col("category", "outcome").cast(pl.String), value=1.0))
    lines = (
        pl.concat(parts, how="diagonal")
        .join(heads, on="row", maintain_order="left")
        .join(weights, on=["case", "category"], how="left", maintain_order="left")
        .with_columns(points=pl.when(col("code").is_null()).then(col("value") * col("weight").fill_null(0) + 0.0))
    )
    intercepts = {model.case: model.intercept for model in models}
    first = heads.with_columns(
        category=pl.when(col("code").is_null()).then(pl.lit("intercept")).otherwise(pl.lit("filter")),
        outcome="code",
        points=pl.when(col("code").is_null()).then(col("case").replace_strict(intercepts, return_dtype=pl.Float64)),
    )
    filters = {
        f"{model.case}\0{code}": " or ".join(
            f"{r.feature} {r.test} {r.value:g}" for r in model.filters if r.code == code
        )
        for model in models
        for code in {rule.code for rule in model.filters}
    }
    first = first.with_columns(
        rule=(col("case") + "\0" + col("code")).replace_strict(filters, default=None, return_dtype=pl.String)
    )
    return (
        pl.concat([pl.DataFrame(schema=LINE), first, lines], how="diagonal")
        .sort("row", maintain_order=True)
        .select(*LINE)
    )
