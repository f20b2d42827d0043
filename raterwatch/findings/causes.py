"""The likely cause of each firing alert: the rater, the item or the engine."""

import polars as pl

from streams.config import Config
from streams.figures import scopes
from streams.figures.moments import ratio
from streams.figures.scopes import ENGINE, H2
from streams.monitor.snapshot import Snapshot
from streams.scale import UNIT

col = pl.col
RATER, ITEM, ENGINE_CAUSE = pl.lit("rater"), pl.lit("item"), pl.lit("engine")
FLAGGED = pl.lit("flagged raters")
_GAPS = ["shewhart_administration", "mean_diff", "smd"]
EITHER = pl.lit("rater or engine")  # nobody else has read the items


def explain(taken: Snapshot, config: Config) -> pl.DataFrame:
    """The alerts with `cause`, and for a rater's bias `shared`: the gap that the other raters have on those items."""
    engine = taken.scopes.filter(against=ENGINE)
    peers = {name: col(name).sum().over("item") - col(name) for name in ("n", "diff")}
    reads = taken.rater_items.filter(col("n") > 0).with_columns(shared=ratio(peers["diff"], peers["n"]).round())
    # In whole units, so that the sum does not depend on its order.
    weighted = ratio(
        (col("shared").cast(pl.Int128) * col("n")).sum(), col("n").filter(col("shared").is_not_null()).sum()
    )
    shared = pl.concat(
        [reads.select("rater", "item", "shared"), reads.group_by("rater").agg(item=pl.lit(""), shared=weighted)]
    )
    shared = shared.with_columns(col("shared") / UNIT)
    humans = taken.scopes.filter(scopes.ITEM, against=H2).select("administration", "item", humans_r="r")
    overall = engine.filter(scopes.OVERALL)["mean_diff"].sum()

    rule, value, on_item = col("rule"), col("value"), col("item") != ""
    widespread = pl.when(on_item & (overall / col("shared") < 0.5)).then(ITEM).otherwise(ENGINE_CAUSE)
    # A rater is the likely cause only if most of their gap is left once the shared gap is taken out.
    of_bias = pl.when(col("shared") / value > 0.5).then(widespread).otherwise(RATER)
    of_bias = pl.when(col("shared").is_null()).then(EITHER).otherwise(of_bias)
    cause = (
        pl.when(rule.is_in(["rater_bias", "rater_item_bias"]))
        .then(of_bias)
        .when(rule.str.starts_with("rater") | (rule == "h1_h2_smd"))
        .then(RATER)
        .when(rule.is_in(_GAPS) & (col("pull") / pl.coalesce("item_gap", "administration_gap") > 0.5))
        .then(FLAGGED)
        .when(rule.is_in(["qwk", "correlation"]))
        .then(pl.when(col("humans_r") < config.threshold("correlation")).then(ITEM).otherwise(ENGINE_CAUSE))
        .when(
            on_item & ~((rule != "engine_shift") & (col("administration_gap") / col("item_gap") > 0.5)).fill_null(False)
        )
        .then(ITEM)
        .otherwise(ENGINE_CAUSE)
    )
    gaps = engine.filter(scopes.ITEM).select("administration", "item", item_gap="mean_diff")
    whole = engine.filter(scopes.ADMINISTRATION).select("administration", administration_gap="mean_diff")
    alerts = taken.alerts
    for part, key in (
        (shared, ["rater", "item"]),
        (humans, ["administration", "item"]),
        (gaps, ["administration", "item"]),
        (whole, ["administration"]),
        (_pull(taken, config), ["item"]),
    ):
        alerts = alerts.join(part, on=key, how="left", maintain_order="left")
    firing = col("cleared").is_null()
    return alerts.select(
        *taken.alerts.columns,
        cause=pl.when(firing).then(cause),
        shared=pl.when(firing & rule.str.ends_with("bias")).then("shared"),
    )


def _pull(taken: Snapshot, config: Config) -> pl.DataFrame:
    """How far the raters who stand apart from their peers move the gap on each item, and on all."""
    limits = config.thresholds
    apart = taken.raters.filter((col("peer_gap").abs() >= limits.bias) & (col("n") > limits.reads))["rater"]
    fair = ~col("rater").is_in([*apart, *taken.alerts.filter(col("cleared").is_null(), rule="rater_drift")["rater"]])
    diff, n = col("diff"), col("n")
    pull = (ratio(diff.sum(), n.sum()) - ratio((diff * fair).sum(), (n * fair).sum())) / UNIT
    reads = taken.rater_items
    return pl.concat([reads.group_by("item").agg(pull=pull), reads.select(item=pl.lit(""), pull=pull)])
