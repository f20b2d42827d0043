"""The likely cause of each firing alert: the rater, the item or the engine."""

import polars as pl

from raterwatch.figures import POOLED_ITEM
from streams.monitor import figures
from streams.monitor.programme import Programme
from streams.monitor.snapshot import Snapshot
from streams.monitor.tallies import ENGINE, H2

col = pl.col
RATER, ITEM, ENGINE_CAUSE = pl.lit("rater"), pl.lit("item"), pl.lit("engine")


def explain(taken: Snapshot, programme: Programme) -> pl.DataFrame:
    """The alerts with `cause`, and for a rater's bias `shared`: the gap that all raters have on those items."""
    engine = taken.scopes.filter(against=ENGINE)
    offsets = engine.filter(POOLED_ITEM).select("item", shared="mean_diff")
    reads = taken.rater_items.filter(col("n") > 0).select("rater", "item", "n").join(offsets, on="item")
    # In integers, so that the sum does not depend on its order.
    weighted = ((col("shared") * 1e9).round().cast(pl.Int128) * col("n")).sum().cast(pl.Float64) / col("n").sum() / 1e9
    shared = pl.concat([reads.drop("n"), reads.group_by("rater").agg(item=pl.lit(""), shared=weighted)])
    humans = taken.scopes.filter(figures.ITEM, against=H2).select("administration", "item", humans_r="r")
    overall = engine.filter(figures.OVERALL)["mean_diff"].sum()

    rule, value, on_item = col("rule"), col("value"), col("item") != ""
    widespread = pl.when(on_item & (overall / col("shared") < 0.5)).then(ITEM).otherwise(ENGINE_CAUSE)
    # A rater is the likely cause only if most of their gap is left once the shared gap is taken out.
    of_bias = pl.when(col("shared") / value > 0.5).then(widespread).otherwise(RATER)
    cause = (
        pl.when(rule.is_in(["rater_bias", "rater_item_bias"]))
        .then(of_bias)
        .when(rule.str.starts_with("rater") | (rule == "h1_h2_smd"))
        .then(RATER)
        .when(rule.is_in(["qwk", "correlation"]))
        .then(pl.when(col("humans_r") < programme.threshold("correlation")).then(ITEM).otherwise(ENGINE_CAUSE))
        .when(
            on_item & ~((rule != "engine_shift") & (col("administration_gap") / col("item_gap") > 0.5)).fill_null(False)
        )
        .then(ITEM)
        .otherwise(ENGINE_CAUSE)
    )
    gaps = engine.filter(figures.ITEM).select("administration", "item", item_gap="mean_diff")
    gaps = gaps.join(
        engine.filter(figures.ADMINISTRATION).select("administration", administration_gap="mean_diff"),
        on="administration",
    )
    alerts = taken.alerts
    for part, key in (
        (shared, ["rater", "item"]),
        (humans, ["administration", "item"]),
        (gaps, ["administration", "item"]),
    ):
        alerts = alerts.join(part, on=key, how="left", maintain_order="left")
    firing = col("cleared").is_null()
    return alerts.select(
        *taken.alerts.columns,
        cause=pl.when(firing).then(cause),
        shared=pl.when(firing & rule.str.ends_with("bias")).then("shared"),
    )
