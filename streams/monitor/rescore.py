"""Raters' reads one by one, and those that their alerts put in doubt."""

from collections.abc import Collection

import numpy as np
import polars as pl

from streams.config import Config
from streams.count.frames import as_frame
from streams.count.reads import NEVER, NONE
from streams.events.schema import HUMAN, MACHINE
from streams.figures import peers
from streams.monitor.replica import Replica
from streams.monitor.snapshot import Snapshot
from streams.scale import UNIT

OUTSTANDING = "outstanding"
_SHOWN = ("rater", "time", "response", "item", "administration", "score", "engine", "machine")

col = pl.col


def reads_of(replica: Replica, taken: Snapshot, raters: Collection[str]) -> pl.DataFrame:
    """Some raters' scored reads in the open administrations, in time order.

    `residual` is the gap from what peers give beside the engine, or else from the co-readers or the expert.
    """
    counter, names = replica.counter, replica.counter.names
    with replica.lock:
        filed, timeline = counter.filed.reads.used, replica.detector.timeline
        theirs = np.append(names.raters.all().is_in(list(raters)).to_numpy(), False)
        numbers = (
            np.flatnonzero(theirs.take(filed["rater"], mode="clip")).astype(np.int32)
            if raters
            else np.zeros(0, np.int32)
        )
        roles = filed["role"][numbers]
        numbers = timeline.in_order(numbers[(roles > MACHINE) & (roles <= HUMAN)])
        reads = timeline.reads(numbers)
        scored = (reads["rater"] > 0) & (reads["score"] != NONE)
        reads, numbers = reads[scored], numbers[scored]
        resolved, _ = counter.resolve(filed["response"][numbers])
        rows = as_frame(
            reads, ("rater", "time", "score", "engine", "machine", "expert", "coreaders", "coread_total", "seeded")
        )
        rows = names.named(rows, rater=names.raters, engine=names.engines).hstack(timeline.identify(numbers))
        rows = rows.with_columns(
            candidate=names.ids.text(resolved["candidate"]).replace("", None),
            corrected=(filed["revision"][numbers] > 0) & np.isin(numbers, counter.filed.losers.used["response"]),
            adjudicated=resolved["adjudicator"] != NONE,
            rescored=resolved["rescored"].copy(),
        )
    done = (pl.when(status).then(pl.lit(status)) for status in ("adjudicated", "rescored", "corrected"))
    rows = rows.with_columns(col("score", "machine", "expert").replace(NONE, None) / UNIT).with_columns(
        engine=pl.when(col("machine").is_not_null()).then("engine"),
        coread=pl.when(col("coreaders") > 0).then(col("coread_total") / col("coreaders") / UNIT),
        status=pl.when(~col("seeded")).then(pl.coalesce(*done, pl.lit(OUTSTANDING))),
    )
    residual = pl.coalesce("residual", col("score") - col("coread"), col("score") - col("expert"))
    return peers.with_residuals(taken.lines, rows).select(*_SHOWN, residual, "coread", "expert", "candidate", "status")


def in_doubt(replica: Replica, taken: Snapshot, alerts: pl.DataFrame) -> pl.DataFrame:
    """The reads behind some alerts on raters, by rater, and largest gap first.

    Those of a spell of drift count even once it has cleared: a rater's recovery does not put right the scores.
    The reads behind a warning count while it fires, unless a drift is firing too.
    """
    drift, firing = col("rule") == "rater_drift", col("cleared").is_null()
    alerts = alerts.filter(drift | (firing & ~(drift & firing).any().over("rater")))
    reads = reads_of(replica, taken, alerts["rater"].unique().to_list()).drop_nulls("status").with_row_index("place")
    doubted = reads.filter(col("place").is_in(_behind(reads, alerts, replica.config).implode())).drop("place", "expert")
    gap = pl.coalesce("residual", col("score") - col("machine")).abs()
    return doubted.sort("rater", -gap, nulls_last=True, maintain_order=True)


def _behind(reads: pl.DataFrame, alerts: pl.DataFrame, config: Config) -> pl.Series:
    paired, rule = col("machine").is_not_null(), col("rule")
    reads = reads.select(
        "place",
        "rater",
        "item",
        "time",
        recent=paired & (paired.cum_sum(reverse=True).over("rater") <= config.rolling_reads),
    )
    on_items = reads.join(alerts, on=["rater", "item"], how="semi")
    in_spell = col("time").is_between(col("onset").fill_null(NONE), col("cleared").fill_null(NEVER))
    on_all = reads.join(alerts.filter(item=""), on="rater").filter(in_spell & (col("recent") | (rule != "rater_bias")))
    return pl.concat([on_items["place"], on_all["place"]])
