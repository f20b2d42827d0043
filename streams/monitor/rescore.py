"""The responses that a flagged rater's alerts put in doubt."""

import numpy as np
import polars as pl

from streams.config import Config
from streams.count.frames import as_frame
from streams.count.reads import NONE
from streams.events.schema import HUMAN, MACHINE
from streams.figures import peers
from streams.monitor.replica import Replica
from streams.monitor.snapshot import Snapshot
from streams.scale import UNIT

col = pl.col


def reads_of(replica: Replica, taken: Snapshot, rater: str) -> pl.DataFrame:
    """A rater's paired reads in the open administrations, in time order, each with its `residual`."""
    names = replica.counter.names
    with replica.lock:
        filed, timeline = replica.counter.filed.reads.used, replica.detector.timeline
        numbers = np.flatnonzero(filed["rater"] == (names.raters.all().index_of(rater) or -1)).astype(np.int32)
        roles = filed["role"][numbers]
        numbers = timeline.in_order(numbers[(roles > MACHINE) & (roles <= HUMAN)])
        reads = timeline.reads(numbers)
        paired = (reads["rater"] > 0) & (reads["score"] != NONE) & (reads["machine"] != NONE)
        rows = as_frame(reads[paired], ("rater", "time", "score", "engine", "machine"))
        rows = names.named(rows, rater=names.raters, engine=names.engines).hstack(timeline.identify(numbers[paired]))
    shown = "rater", "time", "response", "item", "administration", col("score") / UNIT, "engine", col("machine") / UNIT
    return peers.with_residuals(taken.lines, rows.select(shown))


def rescore(replica: Replica, taken: Snapshot, rater: str) -> pl.DataFrame:
    """The rater's paired reads in doubt, with their `residual`, largest gap first. Empty if there are none.

    They are the reads of each spell of drift, even one that has cleared: a rater's recovery does not put right
    the scores. Unless a drift is firing, the reads behind each warning that is firing count too.
    """
    alerts = taken.alerts.filter(rater=rater)
    firing = alerts.filter(col("cleared").is_null())
    doubts = [
        (col("time") >= onset) & (pl.lit(True) if cleared is None else col("time") <= cleared)
        for onset, cleared in alerts.filter(rule="rater_drift").select("onset", "cleared").rows()
    ]
    if "rater_drift" not in firing["rule"]:
        doubts += [_behind(rule, item, replica.config) for rule, item in firing.select("rule", "item").rows()]
    reads = reads_of(replica, taken, rater).filter(pl.any_horizontal(False, *doubts))
    gap = pl.coalesce("residual", col("score") - col("machine")).abs()
    return reads.sort(gap, descending=True, maintain_order=True)


def _behind(rule: str, item: str, config: Config) -> pl.Expr:
    if rule == "rater_bias":
        return pl.int_range(pl.len(), 0, -1) <= config.rolling_reads
    return col("item") == item if item else pl.lit(True)
