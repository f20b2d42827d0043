"""Moving responses from the journal to the archive. Their sums stay, so the figures do; their ids go."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from streams.compiled import Rows
from streams.count.counter import Counter
from streams.count.reads import NEVER
from streams.figures import scopes
from streams.figures.scopes import SCOPE
from streams.monitor import history, raters, tallies
from streams.monitor.replica import Replica
from streams.rules.catalogue import ON_SCOPES
from streams.store.archive import Archive

col = pl.col


def archive(replica: Replica, leaving: Counter, responses: Rows, closed: Sequence[str], clock: int) -> Archive:
    """The replica's archive, with more in it.

    `leaving` has counted the events that go, and `responses` marks the same among the replica's.
    """
    old, names = replica.archive, replica.counter.names
    now = replica.detector.now(clock, old.summary.latest).latest
    reads, first_open = _reads(replica, responses)
    folded = replica.detector.until(first_open)
    newest = tallies.newest(replica, clock)
    closed = sorted({*old.summary.closed, *closed})

    # No open read comes before the horizon, so the history up to there is settled.
    horizon = (min(first_open, now) - 1) // replica.interval * replica.interval
    horizon = max(horizon, old.summary.horizon or horizon)
    of_scopes = history.of_scopes(replica, horizon + 1).filter(history.settled(closed))
    of_raters = old.alerts.filter(~col("rule").is_in(ON_SCOPES)), raters.as_episodes(folded.episodes, names)

    # What has left can no longer be adjudicated.
    sums = tallies.named(leaving.sums, leaving.names).drop("moment").with_columns(col("unadjudicated") * 0)
    summary = msgspec.structs.replace(
        old.summary,
        closed=closed,
        duplicates=old.summary.duplicates + leaving.duplicates,
        newest=_latest(old.summary.newest, leaving.newest(clock)),
        latest=_latest(old.summary.latest, _latest_read(leaving, clock)),
        engines_since=replica.counter.engines_since(),
        horizon=horizon,
        **{kind: getattr(names, kind).all()[1:].to_list() for kind in ("raters", "items", "engines", "groups")},
    )
    return replace(
        old,
        summary=summary,
        sums=scopes.add([old.sums, sums]),
        steps=_steps(old.steps, leaving, replica.interval, closed, horizon),
        recent=_recent(old.recent, leaving, (newest or clock) - replica.config.rolling_microseconds),
        reads=reads,
        alerts=pl.concat([*of_raters, of_scopes]),
        detector=folded.state,
    )


def _reads(replica: Replica, responses: Rows) -> tuple[pl.DataFrame, int]:
    """The archived reads that must stay in the timeline, and the time of the first read that stays open.

    Those before that time are folded into the detector's state.
    """
    timeline = replica.detector.updated_timeline()
    order, times = timeline.order, timeline.times(timeline.order)
    stays = (order > 0) & ~responses[replica.counter.filed.reads.rows["response"][np.maximum(order, 0)]]
    first_open = int(times.min(where=stays, initial=NEVER))
    before = np.cumsum(stays) - stays
    kept = ~stays & (times >= first_open)
    places = before[kept] - before[np.searchsorted(times, times[kept])]
    return timeline.as_archived(order[kept]).with_columns(place=places), first_open


def _steps(old: pl.DataFrame, leaving: Counter, interval: int, closed: list[str], horizon: int) -> pl.DataFrame:
    """The steps up to the horizon become one, wherever the history is settled."""
    steps = pl.concat([old, *tallies.steps(leaving, interval, nullcontext())], how="diagonal")
    moment = pl.when(history.settled(closed)).then(col("moment").clip(horizon)).otherwise("moment")
    return scopes.add([steps.with_columns(moment)], [*SCOPE, "moment"])


def _recent(old: pl.DataFrame, leaving: Counter, edge: int) -> pl.DataFrame:
    new = tallies.recent(leaving, edge).with_columns(col("candidate").rank("dense").cast(pl.Int32))
    if not old.height:
        return new
    old = old.filter(col("time") > edge).with_columns(col("candidate").rank("dense").cast(pl.Int32))
    return pl.concat([old, new.with_columns(col("candidate") + old.height)])


def _latest_read(leaving: Counter, clock: int) -> int | None:
    times = leaving.read_times()
    return int(times[times <= clock].max()) if (times <= clock).any() else None


def _latest(*times: int | None) -> int | None:
    return max((time for time in times if time is not None), default=None)
