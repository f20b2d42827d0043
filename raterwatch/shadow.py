"""What would change if an engine that scores in shadow became the one that counts."""

from dataclasses import dataclass

import polars as pl
from msgspec.structs import replace

from streams.errors import InputError
from streams.monitor import figures, snapshot
from streams.monitor.events import MACHINE, RESPONSE
from streams.monitor.ledger import Ledger
from streams.monitor.programme import Programme
from streams.monitor.snapshot import Snapshot
from streams.monitor.state import SUBJECT, open_administrations, stored_events
from streams.monitor.tallies import ENGINE
from streams.store.interface import Store
from streams.store.memory import MemoryStore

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


def compare(store: Store, programme: Programme, engine: str, timed: bool = True) -> Comparison:
    """Replay the stored events twice in memory: with the current engine counting, and with `engine`.

    The current engine is the configured one, or else the other engine that has scored most.
    """
    events = pl.concat(stored_events(store, open_administrations(store)))
    scored = events.filter(role=MACHINE).unique([*RESPONSE, "rater"]).group_by("rater").len()
    counts = dict(scored.sort("len", "rater", descending=True).rows())
    if engine not in counts:
        known = ", ".join(map(repr, counts)) or "none"
        raise InputError(f"the engine {engine!r} has scored nothing. The engines that have: {known}")
    others = [name for name in counts if name != engine]
    if not others:
        raise InputError(f"{engine!r} is the only engine: there is nothing to compare it with")
    current = next((name for name in others if name == programme.engine), others[0])

    now, then = (_replay(events, replace(programme, engine=name), timed) for name in (current, engine))
    subjects = [_firing(now), _firing(then)]
    flags = _beside(subjects[0], subjects[1], SUBJECT).filter(col("direction").ne_missing(col("shadow_direction")))
    items = _scopes(now, then, flags, figures.ITEM, ("administration", "item"))
    groups = _scopes(now, then, flags, figures.GROUP, ("dimension", "group"))
    return Comparison(current, engine, counts[engine], items, groups, flags)


def _replay(events: pl.DataFrame, programme: Programme, timed: bool) -> Snapshot:
    """The engine that counts scores as early as any did, since the sequential tests take a read's first pairing."""
    machine = col("role") == MACHINE
    earliest = pl.when(machine).then("time").min().over(RESPONSE)
    first = machine & (col("rater") == programme.engine) & (col("time") == col("time").min().over(*RESPONSE, "rater"))
    events = events.with_columns(time=pl.when(first).then(earliest).otherwise("time"))
    ledger = Ledger(MemoryStore(), programme, timed)
    ledger.replay(events)
    return snapshot.take(ledger.store, programme, history=False)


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
