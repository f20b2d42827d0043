"""The likely cause of each firing alert, and whether a graver alert mutes it."""

import polars as pl

from raterwatch.findings import blame
from streams.config import Config
from streams.figures import scopes
from streams.figures.moments import ratio
from streams.figures.scopes import ALL, ENGINE, H2
from streams.monitor.snapshot import Snapshot
from streams.rules.catalogue import RULES
from streams.rules.episodes import FIRING
from streams.scale import UNIT

col = pl.col
# `about` names the group or the co-reader, where that is the cause. `shared` is the part of a bias that peers have.
EXPLAINED = pl.Schema({"cause": pl.String, "about": pl.String, "shared": pl.Float64, "muted": pl.Boolean})
MAY_BE_RATER = ["rater", "rater or engine", "rater or co-reader", "too early to tell"]
_TARGETED = 0.75  # an SMD between first and second raters so wide that second reads seem picked for their first score
_GAPS = ["shewhart_administration", "mean_diff", "smd"]


def explain(taken: Snapshot, config: Config) -> pl.DataFrame:
    """The alerts, with the columns of EXPLAINED for those that fire."""
    alerts = taken.alerts.with_row_index("number")
    firing = alerts.filter(FIRING)
    firing = firing.with_columns(muted=_muted(firing))
    of_raters = _of_raters(firing.filter(col("rater") != ALL), taken, config)
    of_scopes = _of_scopes(firing.filter(rater=ALL), of_raters.filter(cause="rater"), taken, config)
    found = pl.concat(part.select("number", *EXPLAINED).cast(EXPLAINED) for part in (of_raters, of_scopes))
    return alerts.join(found, on="number", how="left", maintain_order="left").drop("number")


def _muted(firing: pl.DataFrame) -> pl.Expr:
    """As Alertmanager's inhibitions, which come from the same catalogue."""
    muted = pl.lit(False)
    for (name,), rows in firing.filter(col("rule").is_in([name for name in RULES if RULES[name].mutes])).group_by(
        "rule"
    ):
        covered = col("item").is_in([ALL, *rows["item"]]) | (ALL in rows["item"])
        muted |= col("rule").is_in(RULES[str(name)].mutes) & covered
    return muted


def _of_raters(alerts: pl.DataFrame, taken: Snapshot, config: Config) -> pl.DataFrame:
    paged = alerts.filter(rule="rater_drift").select("rater", "direction", paged=True)
    pull = col("group_pull").abs()
    groups = taken.rater_groups.with_columns(col("own_group").any().over("rater"))
    groups = groups.filter(pull == pull.max().over("rater")).unique("rater", keep="first", maintain_order=True)
    window = col("rolling_n").sum() - col("rolling_n")
    others = ((col("rolling_bias") * col("rolling_n")).sum() - col("rolling_bias") * col("rolling_n")) / window
    cases = alerts
    for part, key in (
        (taken.grounds, ["rater", "item"]),
        (taken.rater_grounds, ["rater"]),
        (_usual_habits(taken), ["rater"]),
        (paged, ["rater", "direction"]),
        (groups.drop("group_gap").rename({"dimension": "in_dimension", "group": "in_group"}), ["rater"]),
        (taken.raters.select("rater", others_rolling=pl.when(window > 0).then(others)), ["rater"]),
    ):
        cases = cases.join(part, on=key, how="left", maintain_order="left")
    cases = cases.with_columns(
        weight=config.weight("bias"),
        seats_differ=taken.alerts.filter(FIRING, col("value").abs() > _TARGETED, rule="h1_h2_smd").height > 0,
        overall=taken.scopes.filter(scopes.OVERALL, against=ENGINE)["mean_diff"].sum(),
        shifted=taken.alerts.filter(FIRING, rule="engine_shift", item=ALL).height > 0,
    )
    found = [blame.cause(blame.Case(**row), config) for row in cases.iter_rows(named=True)]
    cause = col("cause")
    return cases.with_columns(cause=pl.Series(found, dtype=pl.String)).with_columns(
        about=pl.when(cause.is_in(["group", "team"]) & ~(col("seats_differ") & (col("rule") == "rater_coread_bias")))
        .then(pl.concat_str("in_dimension", "in_group", separator=" "))
        .when(rule="raters_differ")
        .then("differs_from")
        .when(cause.str.ends_with("co-reader"))
        .then("coreader"),
        shared=pl.when(col("rule").is_in(["rater_bias", "rater_item_bias"])).then("shared"),
    )


def _usual_habits(taken: Snapshot) -> pl.DataFrame:
    """The ratios of the middle rater. For one who keeps to an item, that is among those who do the same."""
    mainly = taken.rater_items.filter(col("reads") > 0.8 * col("reads").sum().over("rater"), col("item").n_unique() > 1)
    raters = taken.raters.join(mainly.select("rater", main_item="item"), on="rater", how="left")
    ratios = col("noise_ratio", "spread_ratio", "pace_ratio")
    usual = pl.when(ratios.count() > 2).then(ratios.median()).otherwise(1).over("main_item")
    return raters.select("rater", "main_item", usual.name.prefix("usual_"))


def _of_scopes(alerts: pl.DataFrame, blamed: pl.DataFrame, taken: Snapshot, config: Config) -> pl.DataFrame:
    engine = taken.scopes.filter(against=ENGINE)
    humans = taken.scopes.filter(scopes.ITEM, against=H2).select("administration", "item", humans_r="r")
    gaps = engine.filter(scopes.ITEM).select("administration", "item", item_gap="mean_diff")
    whole = engine.filter(scopes.ADMINISTRATION).select("administration", administration_gap="mean_diff")
    for part, key in (
        (humans, ["administration", "item"]),
        (gaps, ["administration", "item"]),
        (whole, ["administration"]),
        (_pull(taken, blamed.filter(col("direction") != "")["rater"]), ["item"]),
        (
            taken.rater_groups.select("dimension", "group", "team", "group_gap").unique(["dimension", "group"]),
            ["dimension", "group"],
        ),
    ):
        alerts = alerts.join(part, on=key, how="left", maintain_order="left")
    rule, on_item = col("rule"), col("item") != ALL
    widespread = ((rule != "engine_shift") & (col("administration_gap") / col("item_gap") > 0.5)).fill_null(False)
    causes = (
        ((rule == "engine_scale") | col("muted"), "engine"),
        (rule == "h1_h2_smd", "team"),
        (col("team") & (col("group_gap") / col("value") > 0.5), "team"),
        (rule.is_in(_GAPS) & (col("pull") / pl.coalesce("item_gap", "administration_gap") > 0.5), "flagged raters"),
        (rule.is_in(["qwk", "correlation"]) & (col("humans_r") < config.threshold("correlation")), "item"),
        (~rule.is_in(["qwk", "correlation"]) & on_item & ~widespread | (rule == "h1_h2_qwk"), "item"),
    )
    cause = pl.coalesce(*(pl.when(where).then(pl.lit(name)) for where, name in causes), pl.lit("engine"))
    return alerts.with_columns(cause=cause, about=None, shared=None)


def _pull(taken: Snapshot, blamed: pl.Series) -> pl.DataFrame:
    """How far the raters who are to blame for a gap move that of each item, and of all."""
    diff, n, fair = col("diff"), col("n"), ~col("rater").is_in(blamed.implode())
    pull = (ratio(diff.sum(), n.sum()) - ratio((diff * fair).sum(), (n * fair).sum())) / UNIT
    reads = taken.rater_items
    return pl.concat([reads.group_by("item").agg(pull=pull), reads.select(item=pl.lit(ALL), pull=pull)])
