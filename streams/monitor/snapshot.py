"""The read side: the figures and alerts of a store, as of one commit."""

from collections.abc import Set
from dataclasses import dataclass, replace
from itertools import chain, islice

import polars as pl

from streams.monitor import episodes, figures, habits, peers, rules, window
from streams.monitor.programme import Programme
from streams.monitor.state import (
    ADMINISTRATIONS,
    FIRING,
    HABITS,
    HISTORY,
    LINES,
    RATER_ITEMS,
    RATER_SUMS,
    RATERS,
    SCOPES,
    SUBJECT,
    Head,
    read_head,
)
from streams.monitor.tallies import ALL, ENGINE, SCOPE
from streams.stats.moments import ratio
from streams.store.interface import Store
from streams.store.table import Table

_HISTORY = [HISTORY.shard(rule) for rule in rules.RULES]

col = pl.col


@dataclass(frozen=True)
class Snapshot:
    head: Head
    closed: list[str]  # administrations
    scopes: pl.DataFrame  # the figures of every scope
    points: pl.DataFrame  # those of administrations and groups, with their Shewhart limits
    raters: pl.DataFrame
    rater_items: pl.DataFrame
    lines: pl.DataFrame  # of each rater's peers
    alerts: pl.DataFrame

    @property
    def counts(self) -> dict[str, int]:
        overall = self.scopes.filter(figures.OVERALL & (col("against") == ENGINE))
        totals = overall.select(*figures.COVERAGE, paired="n").sum().row(0, named=True)
        return {
            "events": self.head.events,
            "duplicates": self.head.duplicates,
            "rejected": self.head.rejected,
            **totals,
        }


def take(store: Store, programme: Programme, history: bool = True, without: Set[str] = frozenset()) -> Snapshot:
    """Judge the stored tallies by today's thresholds. Without `history`, long-cleared alerts are left out.

    The administrations in `without` lose their own figures and alerts, and `mean_administration_qwk` omits them.
    """
    tables = ADMINISTRATIONS, RATERS, RATER_ITEMS, HABITS, LINES
    logs = _HISTORY if history else []
    administrations, names = ADMINISTRATIONS.load(store), None
    while names != (names := {ALL, *administrations["administration"]} - without):  # again, if one has just appeared
        shards = [table.shard(name) for table in (SCOPES, FIRING) for name in names]
        stored, values = store.snapshot([*(table.name for table in tables), *shards], logs)
        head, parts = read_head(stored, programme), iter(values)
        administrations, windows, items, sums, lines = map(Table.unpack, tables, parts)
    tallies, firing = (table.unpack(chain.from_iterable(islice(parts, len(names)))) for table in (SCOPES, FIRING))
    now = pl.lit(head.newest or 0, pl.Int64).alias("moment")

    scopes = _figures(tallies, programme)
    manners = habits.present(sums)
    verdicts = [
        rules.habits(manners.with_columns(now), programme),
        rules.rater_bias(windows.with_columns(now), programme),
        rules.rater_item_bias(items.with_columns(now), programme),
        rules.scopes(scopes, programme),
    ]
    cleared = HISTORY.unpack_logs(parts)
    tested = col("rule").is_in(rules.SEQUENTIAL)  # only a new read can change these
    fixed = episodes.present(firing.filter(~tested), pl.concat(verdicts), head.newest)
    alerts = pl.concat([cleared, firing.filter(tested), fixed])

    items = items.filter(col("reads") + col("seeded_n") > 0)
    raters = items.group_by("rater").agg(col(RATER_SUMS).sum()).join(windows.drop("n"), on="rater", how="left")
    lines = peers.fitted(lines)
    for part in peers.steady_gaps(lines), manners.select("rater", *habits.FIGURES):
        raters = raters.join(part, on="rater", how="left")
    raters = raters.with_columns(
        col("rolling_n").fill_null(0),
        bias=figures.bias("diff", "n"),
        rolling_bias=figures.bias("rolling_diff", "rolling_n"),
        seeded_exact=ratio(col("seeded_exact"), col("seeded_n")),
        seeded_bias=figures.bias("seeded_diff", "seeded_n"),
    )
    return Snapshot(
        head,
        sorted(administrations.filter("closed")["administration"]),
        scopes,
        figures.shewhart_points(scopes, programme),
        raters.sort("rater"),
        items.with_columns(bias=figures.bias("diff", "n")).sort("rater", "item"),
        lines,
        alerts.sort("raised", *SUBJECT, "cleared", "direction", "n", nulls_last=True),
    )


def with_history(store: Store, taken: Snapshot) -> Snapshot:
    """Add the cleared alerts to a snapshot that was taken without them."""
    cleared = HISTORY.unpack_logs(store.snapshot(logs=_HISTORY)[1])
    return replace(taken, alerts=pl.concat([cleared, taken.alerts.filter(col("cleared").is_null())]).sort("raised"))


def rolling(store: Store, programme: Programme, head: Head) -> pl.DataFrame:
    """The figures of every scope over the rolling window. This costs in step with the window's responses."""
    return _figures(window.tally(store, head, programme), programme)


def _figures(tallies: pl.DataFrame, programme: Programme) -> pl.DataFrame:
    present = tallies.filter(col("responses") + col("n") > 0)
    return figures.of_scopes(present.sort(SCOPE), programme)
