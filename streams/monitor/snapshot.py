"""The figures and alerts of a replica, as of one commit."""

from collections.abc import Set
from dataclasses import dataclass, replace

import polars as pl

from streams.compiled import Row
from streams.figures import compute
from streams.figures.scopes import AGAINST_ENGINE, COVERAGE, OVERALL
from streams.monitor import grounds, history, raters, tallies
from streams.monitor.replica import Replica
from streams.rules import episodes
from streams.rules.catalogue import ON_SCOPES
from streams.rules.episodes import FIRING, SUBJECT
from streams.store.head import Head

col = pl.col


@dataclass(frozen=True)
class Snapshot:
    head: Head
    now: int  # the time of the latest human read, at which the present verdicts are dated
    duplicates: int
    closed: list[str]  # administrations
    engines: list[str]  # in the order in which they count
    scopes: pl.DataFrame  # the figures of every scope
    points: pl.DataFrame  # those of administrations and groups, with their Shewhart limits
    raters: pl.DataFrame
    rater_items: pl.DataFrame
    lines: pl.DataFrame  # of each rater's peers
    alerts: pl.DataFrame
    programme: Row  # the detector's counts of what it has judged
    # The three tables of `grounds`.
    grounds: pl.DataFrame
    rater_grounds: pl.DataFrame
    rater_groups: pl.DataFrame

    @property
    def counts(self) -> dict[str, int]:
        overall = self.scopes.filter(OVERALL & AGAINST_ENGINE).select(*COVERAGE, "truncated", "rescored", paired="n")
        feed = {"events": self.head.events, "duplicates": self.duplicates, "rejected": self.head.rejected}
        return feed | overall.sum().row(0, named=True)


def take(replica: Replica, clock: int) -> Snapshot:
    """With the whole history of alerts."""
    with replica.lock:
        return with_history(replica, present(replica, clock), None, clock)


def present(
    replica: Replica, clock: int, fired: pl.DataFrame | None = None, without: Set[str] = frozenset()
) -> Snapshot:
    """With only the alerts that fire now. Those on scopes are dated now, unless they are among `fired`.

    The administrations in `without` lose their own figures and alerts, and `mean_administration_qwk` omits them.
    """
    config, names, summary = replica.config, replica.counter.names, replica.archive.summary
    with replica.lock:
        head, duplicates = replica.head, replica.counter.duplicates + summary.duplicates
        judged, sums = replica.detector.now(clock, summary.latest), tallies.totals(replica, without)
        items, lines = raters.on_items(judged.state, names, config), raters.lines(judged.state, names)
        figures = raters.figures(judged.state, items, lines, names, config)
        of_raters, engines = raters.firing(judged.state, names), list(replica.counter.engines_since())
        evidence = (
            grounds.of_raters(judged.state, names, lines, config),
            grounds.of_each_rater(judged.state, names),
            grounds.of_groups(judged.state, names),
        )
    scopes = compute.of_scopes(sums, config)
    points = compute.with_limits(scopes, config)
    of_scopes = _up_to_now(episodes.none() if fired is None else fired, scopes, points, replica, judged.latest)
    alerts = _dated(pl.concat([of_raters, of_scopes.filter(FIRING)]), clock)
    tables = scopes, points, figures, items, lines, alerts
    programme = judged.state["programme"][0]
    return Snapshot(head, judged.latest, duplicates, summary.closed, engines, *tables, programme, *evidence)


def with_history(replica: Replica, taken: Snapshot, of_scopes: pl.DataFrame | None, clock: int) -> Snapshot:
    """Add the alerts that have cleared. `of_scopes` is the result of `history.of_scopes`, if that is at hand."""
    on_scopes, names = col("rule").is_in(ON_SCOPES), replica.counter.names
    with replica.lock:
        judged = replica.detector.now(clock, replica.archive.summary.latest)
        of_raters = raters.as_episodes(judged.episodes, names), raters.firing(judged.state, names)
    earlier = history.of_scopes(replica, taken.now) if of_scopes is None else of_scopes
    of_scopes = _up_to_now(earlier, taken.scopes, taken.points, replica, taken.now)
    alerts = pl.concat([replica.archive.alerts.filter(~on_scopes), *of_raters, of_scopes])
    return replace(taken, alerts=_dated(alerts, clock))


def rolling(replica: Replica, clock: int) -> pl.DataFrame:
    """The figures of every scope over the rolling window. This costs in step with the window's responses."""
    return compute.of_scopes(tallies.rolling(replica, clock), replica.config)


def _up_to_now(
    earlier: pl.DataFrame, scopes: pl.DataFrame, points: pl.DataFrame, replica: Replica, now: int
) -> pl.DataFrame:
    config = replica.config
    verdicts = episodes.verdicts(scopes, config, charted=False), episodes.verdicts(points, config, charted=True)
    return episodes.up_to_now(earlier.filter(col("rule").is_in(ON_SCOPES)), pl.concat(verdicts), now)


def _dated(alerts: pl.DataFrame, clock: int) -> pl.DataFrame:
    """In order, and with no date past the clock."""
    alerts = alerts.with_columns(col("raised", "cleared", "onset").clip(upper_bound=clock))
    return alerts.sort("raised", *SUBJECT, "cleared", "direction", "n", "value", nulls_last=True)
