"""The history of the rules on administrations, items and groups: their verdicts at the end of each interval.

It is worked out afresh from today's scores, so it does not depend on when they arrived.
"""

import polars as pl

from streams.figures import compute, scopes
from streams.figures.scopes import ADMINISTRATION, AGAINST_ENGINE, ALL, CANDIDATE_SUMS, SCOPE, SUMS
from streams.monitor import tallies
from streams.monitor.replica import Replica
from streams.rules import episodes
from streams.rules.catalogue import ON_SCOPES
from streams.runs import running, starts

col = pl.col


def of_scopes(replica: Replica, now: int) -> pl.DataFrame:
    """The episodes as of the last interval that ended before `now`."""
    config, archive = replica.config, replica.archive
    archived, found, points, in_groups = archive.steps, [], [], []

    def judge(steps: pl.DataFrame) -> None:
        steps = steps.filter(col("moment") < now)
        in_groups.append(steps.filter(administration=ALL).select(*SCOPE, "moment", *CANDIDATE_SUMS))
        figures = compute.judged(_cumulative(steps.filter(col("administration") != ALL)), config)
        found.append(episodes.verdicts(_unsettled(figures, replica), config, charted=False))
        points.append(figures.filter(AGAINST_ENGINE & ADMINISTRATION))

    for steps in tallies.steps(replica.counter, replica.interval, replica.lock):
        if archived.height:  # erased candidates' steps go with the rest of their administration
            theirs = col("administration").is_in(steps["administration"].unique().implode())
            steps, archived = pl.concat([steps, archived.filter(theirs)], how="diagonal"), archived.filter(~theirs)
        judge(steps)
    if archived.height:
        judge(archived)

    points.append(compute.points(_cumulative(pl.concat(in_groups))))
    charts = compute.with_limits(pl.concat(points, how="diagonal"), config).sort(*SCOPE, "moment")
    found.append(episodes.verdicts(_unsettled(charts, replica), config, charted=True))
    return episodes.extend(archive.alerts.filter(col("rule").is_in(ON_SCOPES)), pl.concat(found))


def settled(closed: list[str]) -> pl.Expr:
    """The scopes whose history the archive has, up to its horizon."""
    return col("administration").is_in([ALL, *closed])


def _unsettled(rows: pl.DataFrame, replica: Replica) -> pl.DataFrame:
    summary = replica.archive.summary
    if summary.horizon is None:
        return rows
    return rows.filter(~settled(summary.closed) | (col("moment") > summary.horizon))


def _cumulative(steps: pl.DataFrame) -> pl.DataFrame:
    rows = scopes.add([steps], [*SCOPE, "moment"]).sort(*SCOPE, "moment").with_columns(start=starts(*SCOPE))
    return running(rows, *(name for name in SUMS if name in rows.columns))
