"""The refusals that depend on what is stored: closed administrations, erased ids, and too many distinct values."""

import polars as pl
from msgspec.structs import replace

from streams.monitor import groups
from streams.monitor.events import MACHINE
from streams.monitor.orders import IDS, Order
from streams.monitor.programme import Programme
from streams.monitor.state import ADMINISTRATIONS, NAMES, Head
from streams.monitor.text import HOUR, Check, problems
from streams.store.interface import Store, Writes

col = pl.col

# Each kind of name: its field, the setting that limits it, and its values.
_KINDS = {
    "rater": ("rater", "raters", IDS["rater"]),
    "engine": ("rater", "raters", pl.when(col("role") == MACHINE).then("rater")),
    "item": ("item", "items", col("item")),
    "administration": ("administration", "administrations", col("administration")),
    "group": ("groups", "groups", col("groups")),
}


def admit(
    store: Store, writes: Writes, events: pl.DataFrame, head: Head, programme: Programme, now: int
) -> tuple[pl.DataFrame, Head]:
    """The events, each with its `problem` if it is refused. The names of the others are entered."""
    known = ADMINISTRATIONS.read(store, events.select(col("administration").unique()))
    events = events.with_columns(problem=pl.lit(None, pl.String))
    events = events.with_columns(problem=problems(events, _refusals(known, head)))
    new = _new_names(store, events.filter(col("problem").is_null()))
    if excess := _excess(new, head, programme):
        events = events.with_columns(problem=problems(events, excess))
        new = _new_names(store, events.filter(col("problem").is_null()))
    NAMES.write(writes, new)

    head = replace(head, touched=now, active=head.active + min(max(now - head.touched, 0), 24 * HOUR))
    touched = events.select(col("administration").filter(col("problem").is_null()).unique())
    touched = touched.join(known, on="administration", how="left")
    ADMINISTRATIONS.write(
        writes, touched.with_columns(col("erased").fill_null(""), touched=now, active=head.active, closed=False)
    )
    counts = {kind: head.names.get(kind, 0) + count for kind, count in new["kind"].value_counts().rows()}
    return events, replace(head, names=head.names | dict(sorted(counts.items())))


def _refusals(known: pl.DataFrame, head: Head) -> list[Check]:
    """Those of the orders that have been carried out, and of those that are pending."""
    done = [
        Order("administration", tuple(known.filter("closed")["administration"])),
        Order("rater", tuple(head.erased)),
    ]
    for administration, erased in known.filter(col("erased") != "").select("administration", "erased").rows():
        done.append(Order("candidate", tuple(erased.split()), administration))
    pending = [check for each in head.orders for check in each.refusals()]
    return [check for order in done if order.names for check in order.refusals()] + pending


def _new_names(store: Store, events: pl.DataFrame) -> pl.DataFrame:
    """Each `kind` and `name` that is not yet stored, in order of appearance."""
    names = pl.concat(
        events.select(name=values.unique(maintain_order=True).str.split(groups.AND).explode(), kind=pl.lit(kind))
        for kind, (_, _, values) in _KINDS.items()
    )
    names = names.filter(col("name") != "").unique(maintain_order=True).with_row_index()
    return names.filter(~col("index").is_in(NAMES.read(store, names)["index"].implode()))


def _excess(new: pl.DataFrame, head: Head, programme: Programme) -> list[Check]:
    checks = []
    for kind, (field, setting, values) in _KINDS.items():
        limit = getattr(programme.limits, setting)
        if len(beyond := new.filter(kind=kind)["name"][max(0, limit - head.names.get(kind, 0)) :]):
            wrong = values.str.split(groups.AND).list.eval(pl.element().is_in(beyond.implode())).list.any()
            checks.append(Check(field, wrong, f"would be one more than {limit:,} distinct {kind}s (limits.{setting})"))
    return checks
