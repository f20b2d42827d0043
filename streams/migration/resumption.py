"""The detector's state for the reads that format 1 had counted and no longer stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from streams.compiled import Row, Rows
from streams.count.frames import as_frame, as_rows
from streams.count.reads import NEVER
from streams.count.vocabulary import Vocabulary
from streams.detect.episodes import HARSH, LENIENT, RATER_ERRATIC, RULES, UNSIGNED
from streams.detect.state import HABIT_SUMS, MEMBER, MEMBER_SUMS, POOL, RATER_ITEM, RATER_SUMS, Checkpoint, State
from streams.migration.format1 import Stored
from streams.monitor import raters
from streams.monitor.replica import Replica

_SIGNS = {"lenient": LENIENT, "harsh": HARSH, "": UNSIGNED}

col = pl.col


def state(stored: Stored, recounted: Replica, standing: pl.DataFrame, silent_until: int) -> Checkpoint:
    """`standing` has the alerts that fire at the time from which reads are judged again."""
    config, names = recounted.config, recounted.counter.names
    counted = recounted.detector.until(NEVER).state
    on_items = _less(stored.table("rater-items"), raters.on_items(counted, names, config), RATER_SUMS, names)
    lines = _less(stored.table("lines"), raters.lines(counted, names), MEMBER_SUMS, names)
    pools = lines.group_by("engine", "item", maintain_order=True).agg(reads=col("n").sum()).with_row_index("pool", 1)
    pools = pools.join(_numbered(stored.baselines(), names), on=["engine", "item"], how="left", maintain_order="left")
    pools = pools.fill_null(0).with_columns(col("n").clip(upper_bound=config.engine_shift.baseline_reads))
    habits = _numbered(stored.table("habits"), names)

    blank = State.blank(config).with_room(len(names.raters), len(names.items), len(names.engines)).checkpoint()
    found = blank | {
        "rater_items": _table(on_items, "rater", "item", RATER_ITEM),
        "members": _table(
            lines.join(pools, on=["engine", "item"], suffix="_pool"), "rater", "pool", MEMBER, MEMBER_SUMS
        ),
        "pools": _table(pools, "engine", "item", POOL, ["half"]),
    }
    found["programme"]["silent_until"] = silent_until
    found["engines"]["pools"] = np.bincount(pools["engine"].to_numpy(), minlength=len(names.engines))
    if silent_until > -NEVER:  # otherwise the stored reads draw the baselines again
        found["pools"]["baseline"][1:] = as_rows(pools, POOL["baseline"])
    _add_habits(found, habits, counted)
    later = np.bincount(_paired_after(recounted, silent_until), minlength=len(names.raters))
    for alert in _numbered(standing, names).iter_rows(named=True):
        _resume(found, alert, pools, recounted, later[alert["rater"]])
    return found


def rater_names(stored: Stored, names: Vocabulary) -> list[str]:
    names.raters.number(stored.table("names").filter(kind="rater")["name"])
    return names.raters.all()[1:].to_list()


def _numbered(rows: pl.DataFrame, names: Vocabulary) -> pl.DataFrame:
    kinds = {"rater": names.raters, "item": names.items, "engine": names.engines}
    return rows.with_columns(**{name: kinds[name].number(rows[name]) for name in kinds if name in rows.columns})


def _less(old: pl.DataFrame, counted: pl.DataFrame, sums: Sequence[str], names: Vocabulary) -> pl.DataFrame:
    keys = [name for name in old.columns if name not in sums]
    rows = pl.concat([old, counted.select(*keys, col(sums) * -1)], how="vertical_relaxed")
    return _numbered(rows.group_by(keys).sum().sort(keys), names)


def _table(rows: pl.DataFrame, upper: str, lower: str, dtype: Any, fields: Sequence[str] = RATER_SUMS) -> Rows:
    key = col(upper).cast(pl.Int64) * 2**32 + col(lower)
    return np.concatenate([np.zeros(1, dtype), as_rows(rows.select(*fields, key=key), dtype)])


def _add_habits(found: Checkpoint, old: pl.DataFrame, counted: Checkpoint) -> None:
    """In format 1, the rater with no name held everyone's sums."""
    old, own = old.filter(col("rater") > 0), counted["raters"]
    sums = as_frame(own["habits"]).with_columns(reads=own["reads"]).with_row_index("rater")
    rows = pl.concat([old, sums.with_columns(-pl.exclude("rater")).select(old.columns)], how="vertical_relaxed")
    rows = rows.group_by("rater").sum().filter(col("reads") > 0)
    numbers = rows["rater"].to_numpy()
    found["raters"]["reads"][numbers] = rows["reads"].to_numpy()
    for name in HABIT_SUMS:
        found["raters"]["habits"][name][numbers] = rows[name].to_numpy()
        found["programme"]["habits"][name] = found["raters"]["habits"][name].sum()


def _paired_after(recounted: Replica, time: int) -> Rows:
    """The rater of each read that will be judged again."""
    timeline = recounted.detector.timeline
    reads = recounted.counter.filed.reads.rows
    return np.asarray(reads["rater"][timeline.order[timeline.place_of(time + 1) :]])


def _resume(found: Checkpoint, alert: dict[str, Any], pools: pl.DataFrame, recounted: Replica, later: int) -> None:
    """Make an alert stand, with its test at the limit. `later` reads of its rater are still to be added."""
    config, rater, sign = recounted.config, found["raters"][alert["rater"]], _SIGNS[alert["direction"]]
    side = int(sign == HARSH)
    match alert["rule"]:
        case "rater_drift":
            standing = rater.drift_alert
            _at_limit(rater.drift[side], config.drift.limit, alert, max(alert["n"] - later, 1))
        case "engine_shift":
            shift = found["shift_alerts"][alert["item"]]
            covered = pools.filter(item=alert["item"]) if alert["item"] else pools
            busiest = covered.sort("reads", "pool").row(-1, named=True)
            pool: Row = found["pools"][busiest["pool"]]
            standing, shift.engine = shift.alert, busiest["engine"]
            if alert["item"]:
                _at_limit(pool.shift[side], config.engine_shift.item_limit, alert, alert["n"])
            for half in () if alert["item"] else found["engines"][shift.engine].halves:
                _at_limit(half.shift[side], config.engine_shift.limit, alert, max(alert["n"] // 2, 1))
        case "rater_bias":
            standing = rater.bias_alert
        case "rater_item_bias":
            cells = found["rater_items"]
            standing = cells[np.argmax(cells["key"] == alert["rater"] << 32 | alert["item"])].alert
        case rule:
            standing = rater.habit_alerts[RULES.index(rule) - RATER_ERRATIC]
    standing.sign, standing.raised, standing.onset = sign, alert["raised"], alert["onset"] or 0
    standing.value, standing.n = alert["value"], alert["n"]


def _at_limit(climb: Row, limit: float, alert: dict[str, Any], reads: int) -> None:
    climb.height, climb.firing, climb.onset = limit, True, alert["onset"]
    climb.gap, climb.reads = alert["value"] * reads, reads
