"""The responses that a flagged rater's alerts put in doubt."""

import polars as pl

from streams.monitor import peers, series
from streams.monitor.programme import Programme
from streams.monitor.snapshot import Snapshot
from streams.store.interface import Store

col = pl.col


def rescore(store: Store, taken: Snapshot, programme: Programme, rater: str) -> pl.DataFrame:
    """The rater's paired reads in doubt, with their `residual`, largest gap first. Empty if there are none.

    They are the reads of each spell of drift, even one that has cleared: a rater's recovery does not mend
    the scores. Unless a drift is firing, the reads behind each warning that is firing count too.
    """
    alerts = taken.alerts.filter(rater=rater)
    firing = alerts.filter(col("cleared").is_null())
    doubts = [
        (col("time") >= onset) & (pl.lit(True) if cleared is None else col("time") <= cleared)
        for onset, cleared in alerts.filter(rule="rater_drift").select("onset", "cleared").rows()
    ]
    if "rater_drift" not in firing["rule"]:
        doubts += [_behind(rule, item, programme) for rule, item in firing.select("rule", "item").rows()]
    reads = peers.with_residuals(taken.lines, series.of(store, rater)).filter(pl.any_horizontal(False, *doubts))
    gap = pl.coalesce("residual", col("score") - col("machine")).abs()
    return reads.sort(gap, descending=True, maintain_order=True)


def _behind(rule: str, item: str, programme: Programme) -> pl.Expr:
    if rule == "rater_bias":
        return pl.int_range(pl.len(), 0, -1) <= programme.rolling_reads
    return col("item") == item if item else pl.lit(True)
