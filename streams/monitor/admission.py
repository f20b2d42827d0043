"""The refusals that depend on what is stored: closed administrations, erased ids, and too many distinct values."""

import polars as pl
from msgspec.structs import replace

from streams.monitor import groups
from streams.monitor.orders import RESPONSE_ID, among
from streams.monitor.programme import Programme
from streams.monitor.state import ADMINISTRATIONS, NAMES, Head
from streams.monitor.text import Check, problems
from streams.store.interface import Store, Writes

_CAUSES = {"administration": "is closed", "rater": "has been erased", "candidate": "has been erased"}

col = pl.col


def admit(
    store: Store, writes: Writes, events: pl.DataFrame, head: Head, programme: Programme, now: int
) -> tuple[pl.DataFrame, Head]:
    """The events, each with its `problem` if it is refused. The names of the others are entered."""
    known = ADMINISTRATIONS.read(store, events.select(col("administration").unique()))
    events = events.with_columns(problem=pl.lit(None, pl.String))
    events = events.with_columns(problem=problems(events, _orders(known, head)))
    new = _new_names(store, events.filter(col("problem").is_null()))
    if excess := _excess(new, head, programme):
        events = events.with_columns(problem=problems(events, excess))
        new = _new_names(store, events.filter(col("problem").is_null()))
    NAMES.write(writes, new)

    touched = events.select(col("administration").filter(col("problem").is_null()).unique())
    touched = touched.join(known, on="administration", how="left")
    ADMINISTRATIONS.write(writes, touched.with_columns(col("erased").fill_null(""), touched=now, closed=False))
    counts = {kind: head.names.get(kind, 0) + count for kind, count in new["kind"].value_counts().rows()}
    return events, replace(head, names=head.names | dict(sorted(counts.items())))


def _orders(known: pl.DataFrame, head: Head) -> list[Check]:
    checks = [
        Check(each.order.kind, each.order.covers() & each.precedes(), _CAUSES[each.order.kind]) for each in head.orders
    ]
    if closed := known.filter("closed")["administration"].to_list():
        checks.append(Check("administration", col("administration").is_in(closed), _CAUSES["administration"]))
    if head.erased:
        checks.append(Check("rater", among("rater", head.erased), _CAUSES["rater"]))
    for administration, erased in known.filter(col("erased") != "").select("administration", "erased").rows():
        here, digests = col("administration") == administration, erased.split()
        checks.append(
            Check("candidate", among("candidate", digests, pl.when(here).then("candidate")), _CAUSES["candidate"])
        )
        checks.append(
            Check(
                "response",
                among("response", digests, pl.when(here).then(RESPONSE_ID)),
                "is that of an erased candidate",
            )
        )
    return checks


def _new_names(store: Store, events: pl.DataFrame) -> pl.DataFrame:
    """Each `kind` and `name` that is not yet stored, in order of appearance."""
    distinct = {
        kind: events[kind].unique(maintain_order=True) for kind in ("rater", "item", "administration", "groups")
    }
    distinct["groups"] = distinct["groups"].str.split(groups.AND).explode().unique(maintain_order=True)
    names = pl.concat(
        pl.select(name=own).filter(col("name") != "").with_columns(kind=pl.lit(kind)) for kind, own in distinct.items()
    )
    names = names.with_row_index()
    return names.filter(~col("index").is_in(NAMES.read(store, names)["index"].implode()))


def _excess(new: pl.DataFrame, head: Head, programme: Programme) -> list[Check]:
    checks = []
    for (kind,), own in new.group_by("kind", maintain_order=True):
        setting = kind.removesuffix("s") + "s"
        limit = getattr(programme.limits, setting)
        if not (beyond := own["name"][max(0, limit - head.names.get(kind, 0)) :]).is_empty():
            among_them = pl.element().is_in(beyond.implode())
            wrong = col(kind).str.split(groups.AND).list.eval(among_them).list.any()
            checks.append(Check(kind, wrong, f"would be one more than {limit:,} distinct {setting} (limits.{setting})"))
    return checks
