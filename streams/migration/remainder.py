"""The archive of a migrated state: what format 1 had counted, less what its stored events account for."""

import numpy as np
import polars as pl
from msgspec.structs import replace

from streams.config import Config
from streams.count.reads import NONE
from streams.events.groups import AND
from streams.events.schema import ADJUDICATOR, ERASED, MACHINE, RESPONSE
from streams.figures import scopes
from streams.figures.scopes import AGAINST_ENGINE, ALL, COUNTS, RULE_SUMS, SCOPE, SUMS
from streams.migration import resumption
from streams.migration.format1 import Stored
from streams.monitor import history, tallies
from streams.monitor.replica import Replica
from streams.rules.catalogue import ON_SCOPES
from streams.store.archive import Archive, Summary

col = pl.col
_NOT_KEPT = dict.fromkeys(("truncated", "rescored", "unadjudicated"), 0)


def as_counted(events: pl.DataFrame, config: Config) -> pl.DataFrame:
    """Whole responses, changed so that today's counter makes of them what format 1 did.

    There a void was a code like any other, the later engine counted, and a rescore was in its rater's figures.
    """
    made, role = col("time").min().over(*RESPONSE, "role", "rater"), col("role")
    named = (role == MACHINE) & col("rater").eq_missing(config.engine)
    events = events.with_columns(made=made, named=named)
    counts = col("rater") == col("rater").sort_by("named", "made", "rater").last().over(*RESPONSE, "role")
    displaced = pl.when(role == MACHINE).then(ADJUDICATOR).when(role == 1).then(99).otherwise(role)
    return events.with_columns(
        col("code").replace("void", "voided"), role=pl.when(counts).then(role).otherwise(displaced).cast(pl.Int8)
    )


def archive(stored: Stored, recounted: Replica, summary: Summary) -> Archive:
    """`recounted` has the stored events `as_counted`."""
    if not summary.closed and not summary.erased:
        return Archive(summary)
    interval, newest = recounted.interval, stored.head["newest"] or 0
    horizon = (newest - 1) // interval * interval
    sums, freed = _sums(stored, recounted, summary), stored.tails().filter(col("place").str.contains(ERASED))
    own_steps = sums.filter(col("dimension") == ALL).select(*SCOPE, *RULE_SUMS)
    of_groups = sums.filter(AGAINST_ENGINE, col("dimension") != ALL, item=ALL).select(*SCOPE, *scopes.CANDIDATE_SUMS)
    steps = pl.concat([own_steps, scopes.over_all_administrations(of_groups)], how="diagonal")

    # The closed reads are gone, so the alerts that may rest on them are kept as they are.
    alerts, latest, silent_until = stored.alerts(), max(freed["time"], default=None), NONE
    if summary.closed:
        first_open = int(recounted.counter.read_times().min(initial=newest + 1))
        # Erased candidates' reads are among the freed, and may be the latest of them.
        erased = sums.filter(scopes.ADMINISTRATION, col("administration").is_in(list(summary.erased)))[
            "true_reads"
        ].sum()
        silent_until = max(first_open - 1, *freed["time"].sort(descending=True)[int(erased) : int(erased) + 1], NONE)
        summary = replace(summary, horizon=horizon)
    of_scopes = alerts.filter(col("rule").is_in(ON_SCOPES) & history.settled(summary.closed) & bool(summary.closed))
    early = alerts.filter(~col("rule").is_in(ON_SCOPES) & (pl.min_horizontal("onset", "raised") <= silent_until))
    over = (col("cleared") <= silent_until).fill_null(False)

    names = recounted.counter.names
    detector = resumption.state(stored, recounted, early.filter(~over), silent_until)
    reads = freed.sort("time", maintain_order=True)
    reads = reads.select("time", score="diff", rater=names.raters.number(reads["rater"]), window_only=True, place=0)
    kinds = {kind: getattr(names, kind).all()[1:].to_list() for kind in ("items", "engines")}
    return Archive(
        replace(summary, latest=latest, newest=latest, raters=resumption.rater_names(stored, names), **kinds),
        sums,
        steps.with_columns(moment=pl.lit(horizon + interval, pl.Int64)),
        _recent(stored, summary),
        reads,
        pl.concat([of_scopes, early.filter(over)]),
        detector,
    )


def _sums(stored: Stored, recounted: Replica, summary: Summary) -> pl.DataFrame:
    kept = col("administration").is_in([*summary.closed, *summary.erased]) | scopes.GROUP_ITEM
    old = stored.by_administration("scopes").with_columns(
        true_squares=col("true_within") + col("true_between"), **_NOT_KEPT
    )
    counted = tallies.named(recounted.counter.sums, recounted.counter.names)
    counted = counted.with_columns(col(SUMS) * -1).with_columns(**_NOT_KEPT)
    rest = scopes.add(part.filter(kept).select(*SCOPE, col(SUMS).cast(pl.Int128)) for part in (old, counted))
    return rest.filter(col("responses") + col("n") > 0).with_columns(col(COUNTS).cast(pl.Int64))


def _recent(stored: Stored, summary: Summary) -> pl.DataFrame:
    """Format 1 logged changes to the rolling window, under the start of each candidate's digest."""
    erased = [f"{name} {digest[:14]}" for name, digests in summary.erased.items() for digest in digests]
    who = col("administration") + " " + col("candidate")
    rows = stored.window().filter(col("administration").is_in(summary.closed) | who.is_in(erased))
    rows = rows.group_by(pl.exclude("sign")).agg(col("sign").sum()).filter(col("sign") > 0)
    rows = rows[np.repeat(np.arange(rows.height), rows["sign"].to_numpy())]
    return rows.select(
        "administration",
        "item",
        who.rank("dense").cast(pl.Int32).alias("candidate"),
        pl.lit(True).alias("exists"),
        "time",
        col("h1", "h2", "machine").fill_null(NONE),
        "reads",
        "total",
        "squares",
        col("groups").str.split(AND).list.filter(pl.element() != ""),
    )
