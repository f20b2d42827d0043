"""What would change if an engine that scores in shadow became the one that counts."""

from dataclasses import dataclass

import polars as pl
from msgspec.structs import replace

from streams.errors import InputError
from streams.events.schema import MACHINE
from streams.figures.scopes import ENGINE, GROUP, ITEM
from streams.monitor import snapshot
from streams.monitor.ledger import clock
from streams.monitor.replica import Replica
from streams.monitor.snapshot import Snapshot
from streams.rules.episodes import SUBJECT
from streams.store import journal
from streams.store.archive import Archive
from streams.store.interface import Store

_FIGURES = ("n", "mean_diff", "smd", "qwk", "r")

col = pl.col


@dataclass(frozen=True)
class Comparison:
    """In each frame, a column that begins `shadow_` is as it would be after the switch."""

    current: str
    engine: str
    scored: int  # responses that `engine` scored; the others would keep their scores
    items: pl.DataFrame  # every item of every administration, with the rules that it has `gained` and `lost`
    groups: pl.DataFrame  # likewise
    flags: pl.DataFrame  # the alerts that would start, stop or change direction, of any subject

    @property
    def raters(self) -> pl.DataFrame:
        return self.flags.filter(col("rater") != "").drop("administration", "dimension", "group")


def compare(store: Store, replica: Replica, engine: str) -> Comparison:
    """Count the open administrations twice more: with the current engine counting, and with `engine`."""
    with replica.lock:
        engines, reads = list(replica.counter.engines_since()), replica.counter.filed.reads.used
        number = replica.counter.names.engines.all().index_of(engine)
        scored = int(((reads["role"] == MACHINE) & (reads["rater"] == number))[1:].sum())
    if engine not in engines:
        known = ", ".join(map(repr, engines)) or "none"
        raise InputError(f"the engine {engine!r} has scored nothing. The engines that have: {known}")
    if (current := next((name for name in engines if name != engine), None)) is None:
        raise InputError(f"{engine!r} is the only engine: there is nothing to compare it with")

    now, then = (_recount(store, replica, name) for name in (current, engine))
    subjects = [_firing(now), _firing(then)]
    flags = _beside(subjects[0], subjects[1], SUBJECT).filter(col("direction").ne_missing(col("shadow_direction")))
    items = _scopes(now, then, flags, ITEM, ("administration", "item"))
    groups = _scopes(now, then, flags, GROUP, ("dimension", "group"))
    return Comparison(current, engine, scored, items, groups, flags)


def _recount(store: Store, like: Replica, engine: str) -> Snapshot:
    replica = Replica(replace(like.config, engine=engine), like.timed, Archive())
    for entry in journal.read(store):
        replica.count(entry.block())
    return snapshot.present(replica, clock())


def _firing(taken: Snapshot) -> pl.DataFrame:
    """`direction` is empty for a rule that has none, so after a join it is null only where the rule is quiet."""
    return taken.alerts.filter(col("cleared").is_null()).select(*SUBJECT, "direction", "value")


def _scopes(now: Snapshot, then: Snapshot, flags: pl.DataFrame, where: pl.Expr, keys: tuple[str, ...]) -> pl.DataFrame:
    sides = [taken.scopes.filter(where, against=ENGINE).select(*keys, *_FIGURES) for taken in (now, then)]
    changes = flags.group_by(keys).agg(
        gained=col("rule").filter(col("shadow_direction").is_not_null()),
        lost=col("rule").filter(col("direction").is_not_null()),
    )
    rows = _beside(sides[0], sides[1], keys).join(changes, on=keys, how="left", maintain_order="left")
    return rows.with_columns(col("gained", "lost").fill_null([]))


def _beside(now: pl.DataFrame, then: pl.DataFrame, keys: tuple[str, ...]) -> pl.DataFrame:
    shadow = then.select(*keys, pl.exclude(keys).name.prefix("shadow_"))
    return now.join(shadow, on=keys, how="full", coalesce=True).sort(keys)
