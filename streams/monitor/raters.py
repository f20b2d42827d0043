"""The detector's state as tables: the raters' figures, and the alerts of the rules that it judges."""

import numpy as np
import polars as pl

from streams.compiled import Rows
from streams.config import Config
from streams.count.frames import as_frame
from streams.count.table import LOWER
from streams.count.vocabulary import Vocabulary
from streams.detect import episodes as detected
from streams.detect.episodes import (
    ENGINE_SHIFT,
    EPISODE,
    RATER_BIAS,
    RATER_COREAD_BIAS,
    RATER_DRIFT,
    RATER_ERRATIC,
    RATER_ITEM_BIAS,
    RATERS_DIFFER,
)
from streams.detect.state import HABIT_FIGURES, MEMBER_SUMS, RATER_SUMS, Checkpoint
from streams.figures import peers
from streams.figures.catalogue import FIGURES, OF_RATER
from streams.figures.scopes import ALL
from streams.rules import episodes

DIRECTIONS = {detected.LENIENT: "lenient", detected.HARSH: "harsh", detected.UNSIGNED: ""}

col = pl.col


def on_items(state: Checkpoint, names: Vocabulary, config: Config) -> pl.DataFrame:
    rows = state["rater_items"][1:]
    sums = as_frame(rows, RATER_SUMS).with_columns(rater=rows["key"] >> 32, item=rows["key"] & LOWER)
    sums = names.named(sums, rater=names.raters, item=names.items).filter(col("reads", "coded", "seeded_n").pipe(_any))
    return sums.with_columns(FIGURES["bias"].expression(config)).sort("rater", "item")


def lines(state: Checkpoint, names: Vocabulary) -> pl.DataFrame:
    """The sums of each rater, engine and item, beside the line that their peers draw."""
    rows = state["members"][1:]
    pools = state["pools"]["key"][rows["key"] & LOWER]
    sums = as_frame(rows, MEMBER_SUMS).with_columns(rater=rows["key"] >> 32, engine=pools >> 32, item=pools & LOWER)
    return peers.fitted(names.named(sums, rater=names.raters, engine=names.engines, item=names.items))


def figures(
    state: Checkpoint, items: pl.DataFrame, fitted: pl.DataFrame, names: Vocabulary, config: Config
) -> pl.DataFrame:
    """From the tables of `on_items` and `lines`. A rater whose reads are all void is left out."""
    rows = state["raters"]
    own = as_frame(rows, ("rolling_diff", *HABIT_FIGURES)).fill_nan(None)
    own = own.hstack(as_frame(rows["coreads"])).with_columns(
        rater=names.raters.all()[: len(rows)], rolling_n=np.minimum(rows["window_n"], config.rolling_reads)
    )
    sums = items.group_by("rater").agg(col(RATER_SUMS).sum()).filter(col("reads", "seeded_n").pipe(_any))
    sums = sums.join(own, on="rater").join(peers.steady_gaps(fitted), on="rater", how="left")
    return sums.select("rater", *(figure.expression(config) for figure in OF_RATER)).sort("rater")


def firing(state: Checkpoint, names: Vocabulary) -> pl.DataFrame:
    raters, cells, shared, shifts = (state[name] for name in ("raters", "rater_items", "coreads", "shift_alerts"))
    everyone = np.arange(len(raters))
    standing = [
        _standing(RATER_DRIFT, raters["drift_alert"], everyone, 0),
        _standing(ENGINE_SHIFT, shifts["alert"], 0, np.arange(len(shifts))),
        _standing(RATER_BIAS, raters["bias_alert"], everyone, 0),
        _standing(RATER_ITEM_BIAS, cells["alert"], cells["key"] >> 32, cells["key"] & LOWER),
        _standing(RATER_COREAD_BIAS, shared["alert"], shared["key"] >> 32, shared["key"] & LOWER),
        _standing(RATERS_DIFFER, raters["pair_alert"], everyone, 0),
        *(_standing(RATER_ERRATIC + i, alerts, everyone, 0) for i, alerts in enumerate(raters["habit_alerts"].T)),
    ]
    return as_episodes(np.concatenate(standing), names).with_columns(cleared=pl.lit(None, pl.Int64))


def as_episodes(rows: Rows, names: Vocabulary) -> pl.DataFrame:
    """EPISODE records as a table."""
    table = as_frame(rows, ("rule", "rater", "item_number", "cleared")).hstack(as_frame(rows["alert"]))
    table = names.named(table, rater=names.raters, item=names.items).with_columns(
        **dict.fromkeys(("administration", "dimension", "group"), pl.lit(ALL)),
        rule=pl.Series(detected.RULES).gather(table["rule"]),
        direction=col("sign").replace_strict(DIRECTIONS, return_dtype=pl.String),
        onset=pl.when(col("rule").is_in([RATER_DRIFT, ENGINE_SHIFT, RATERS_DIFFER])).then("onset"),
    )
    return table.select(*episodes.EPISODE)


def _standing(rule: int, alerts: Rows, rater: Rows | int, item: Rows | int) -> Rows:
    fires = alerts["sign"] != 0
    rows = np.zeros(fires.sum(), EPISODE)
    rows["rule"], rows["alert"] = rule, alerts[fires]
    rows["rater"], rows["item_number"] = (np.broadcast_to(numbers, fires.shape)[fires] for numbers in (rater, item))
    return rows


def _any(counts: pl.Expr) -> pl.Expr:
    return pl.any_horizontal(counts > 0)
