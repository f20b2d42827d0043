"""The sums of the scopes under their names: in all, in the rolling window, and interval by interval."""

from collections.abc import Iterator, Set
from contextlib import AbstractContextManager

import numpy as np
import polars as pl

from streams.compiled import Rows
from streams.count.counter import Counter
from streams.count.frames import as_frame, as_rows
from streams.count.reads import NONE
from streams.count.resolve import RESOLVED
from streams.count.sums import Sums
from streams.count.vocabulary import Vocabulary
from streams.events.groups import IS
from streams.figures import scopes
from streams.figures.scopes import AGAINST_ENGINE, ALL, CANDIDATE_SUMS, ENGINE, H2, RULE_SUMS, SCOPE, SUMS
from streams.monitor.replica import Replica

PART = 100_000  # responses resolved at a time, under the lock
_SCORES = ("candidate", "exists", "time", "h1", "h2", "machine", "reads", "total", "squares")

col = pl.col
Lock = AbstractContextManager[object]


def named(sums: Sums, names: Vocabulary, administrations: Rows | None = None) -> pl.DataFrame:
    rows = names.named(sums.frame(administrations), administration=names.administrations, item=names.items)
    parts = names.groups.all().str.split_exact(IS, 1).struct.unnest().fill_null(ALL)[rows["group"]]
    against = pl.when(against_h2=1).then(pl.lit(H2)).otherwise(pl.lit(ENGINE))
    return rows.with_columns(against=against, dimension=parts[:, 0], group=parts[:, 1]).select(*SCOPE, "moment", *SUMS)


def totals(replica: Replica, without: Set[str] = frozenset()) -> pl.DataFrame:
    """The administrations in `without` count only towards the sums over all."""
    with replica.lock:
        versions = {name: version for name, version in replica.versions().items() if name in without}
        if versions != replica.at_rest[0]:  # they are most of a season, and seldom change
            replica.at_rest = versions, scopes.over_all_administrations(_of(replica, without, among=True))
        return _with_overall([_of(replica, without, among=False), replica.at_rest[1]])


def _of(replica: Replica, administrations: Set[str], among: bool) -> pl.DataFrame:
    """The sums, open and archived, of some administrations or of all the others."""
    wanted, names = col("administration").is_in(administrations) == among, replica.counter.names
    marked = names.administrations.all().to_frame("administration").select(wanted).to_series().to_numpy()
    archived = replica.archive.sums.filter(wanted) if replica.archive.sums.width else pl.DataFrame()
    return scopes.stack([named(replica.counter.sums, names, marked).drop("moment"), archived])


def rolling(replica: Replica, clock: int) -> pl.DataFrame:
    """Of the responses whose H1 was read within the window. Its edge moves with every event, so nothing is kept."""
    sums, counter = Sums(), replica.counter
    with replica.lock:
        edge = window_edge(replica, clock)
        timeline = replica.detector.updated_timeline()
        reads = timeline.order[timeline.place_of(edge + 1) :]
        responses = np.unique(counter.filed.reads.rows["response"][reads[reads > 0]])
        if replica.archive.recent.height:
            resolved, members = _from_archive(replica.archive.recent.filter(col("time") > edge), counter.names)
            sums.add(resolved, members, counter.names.scales())
    for resolved, members, scales in _resolved(counter, responses, replica.lock):
        sums.add(resolved[_is_paired(resolved) & (resolved["time"] > edge)], members, scales)
    with replica.lock:
        return _with_overall([named(sums, counter.names).drop("moment")])


def window_edge(replica: Replica, clock: int) -> int:
    """An event that is stamped ahead of the clock does not move it."""
    return (newest(replica, clock) or clock) - replica.config.rolling_microseconds


def newest(replica: Replica, clock: int) -> int | None:
    times = replica.counter.newest(clock), replica.archive.summary.newest
    return max((time for time in times if time is not None), default=None)


def steps(counter: Counter, interval: int, lock: Lock) -> Iterator[pl.DataFrame]:
    """What each interval adds to the sums that rules read, a few whole administrations at a time.

    A response counts from the time of its H1. A group's steps are over all those administrations.
    """
    with lock:
        owners = counter.administrations()[1:]
    ends = np.cumsum(np.bincount(owners, minlength=1))
    cuts = np.unique(ends[np.searchsorted(ends, np.arange(PART, ends[-1], PART))])
    for responses in np.split(np.argsort(owners, kind="stable").astype(np.int32) + 1, cuts[cuts < len(owners)]):
        sums = Sums(interval)
        for resolved, members, scales in _resolved(counter, _by_time(counter, responses, lock), lock):
            sums.add(resolved, members, scales)
        with lock:
            rows = named(sums, counter.names).select(*SCOPE, "moment", *RULE_SUMS)
        in_groups = rows.filter((col("dimension") != ALL) & AGAINST_ENGINE).select(*SCOPE, "moment", *CANDIDATE_SUMS)
        in_groups = scopes.over_all_administrations(in_groups, [*SCOPE, "moment"])
        yield pl.concat([rows.filter(dimension=ALL), in_groups], how="diagonal")


def _by_time(counter: Counter, responses: Rows, lock: Lock) -> Rows:
    """Those that a rule can read, in the order of their H1s. Each then moves its candidate's means in its turn."""
    times = [np.zeros(0, np.int64)]
    for resolved, _, _ in _resolved(counter, responses, lock):
        times.append(np.where(_is_paired(resolved) & (resolved["h1"] != NONE), resolved["time"], NONE))
    every = np.concatenate(times)
    return responses[np.argsort(every)[(every == NONE).sum() :]]


def recent(counter: Counter, edge: int) -> pl.DataFrame:
    """The responses in the rolling window, as the archive keeps them. A candidate is only a number."""
    parts, names = [], counter.names
    for resolved, members in counter.resolve_all():
        resolved = resolved[_is_paired(resolved) & (resolved["time"] > edge)]
        start, stop = resolved["groups_start"], resolved["groups_stop"]
        rows = as_frame(resolved, ("administration", "item_number", *_SCORES))
        texts = pl.lit(names.groups.all().gather(members[: stop.max(initial=0)]).implode())
        rows = rows.with_columns(start=start, stop=stop).with_columns(
            groups=texts.list.gather(pl.int_ranges("start", "stop"))
        )
        parts.append(names.named(rows.drop("start", "stop"), administration=names.administrations, item=names.items))
    return pl.concat(parts)


def _from_archive(rows: pl.DataFrame, names: Vocabulary) -> tuple[Rows, Rows]:
    stop = col("groups").list.len().cum_sum()
    numbered = rows.with_columns(
        administration=names.administrations.number(rows["administration"]),
        item=names.items.number(rows["item"]),
        candidate=-1 - col("candidate"),  # apart from those of the counter
        groups_start=stop.shift(fill_value=0),
        groups_stop=stop,
    )
    return as_rows(numbered, RESOLVED), names.groups.number(rows["groups"].explode().drop_nulls())


def _resolved(counter: Counter, responses: Rows, lock: Lock) -> Iterator[tuple[Rows, Rows, Rows]]:
    for start in range(0, len(responses), PART):
        with lock:
            part = *counter.resolve(responses[start : start + PART]), counter.names.scales()
        yield part


def _is_paired(resolved: Rows) -> Rows:
    """Whether a human's score has an engine's or a second human's beside it."""
    return np.asarray((resolved["reads"] > 0) & ((resolved["machine"] != NONE) | (resolved["h2"] != NONE)))


def _with_overall(parts: list[pl.DataFrame]) -> pl.DataFrame:
    sums = scopes.stack(parts)
    return pl.concat([scopes.add([sums.filter(col("administration") != ALL)]), scopes.over_all_administrations(sums)])
