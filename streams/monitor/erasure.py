"""Finding a person in the stored state, and taking their id out of it."""

from collections.abc import Iterator, Sequence

import polars as pl
from msgspec.structs import replace

from streams.monitor import habits, pairing, raters, rules, series, state
from streams.monitor.events import ERASED, RESPONSE
from streams.monitor.orders import IDS, Order, among, digest
from streams.monitor.runs import starts
from streams.monitor.state import ADMINISTRATIONS, CANDIDATES, EVENTS, Head, stored_events
from streams.monitor.tallies import ALL, CANDIDATE
from streams.store.interface import Store, Writes
from streams.store.pages import Pages
from streams.store.table import Table

_STEP = 100_000  # events read in one commit, unless one administration has more

col = pl.col


def find_candidates(
    store: Store, ids: Sequence[str], administrations: Sequence[str]
) -> Iterator[tuple[Order, set[str]]]:
    """An order for each administration that has some of the candidates, and which of them it has."""
    for administration in administrations:
        events, _ = _responses(store, administration, col("candidate").is_in(ids) | col("response").is_in(ids))
        named = set(events["candidate"]) & set(ids)
        unnamed = set(_owned(events).filter(candidate="")["response"]) & set(ids) - named
        if named or unnamed:
            names = [digest("candidate", name) for name in named | unnamed] + [
                digest("unnamed", name) for name in unnamed
            ]
            order = Order("candidate", tuple(names), administration)
            yield replace(order, names=_with_responses(order, _theirs(events, order))), named | unnamed


def free_candidates(store: Store, writes: Writes, order: Order) -> None:
    """Their responses' digests stay, since a repeat of an event would now count twice."""
    known = ADMINISTRATIONS.read(store, pl.DataFrame({"administration": [order.within or ""]})).filter(~col("closed"))
    if known.is_empty():
        return
    administration, named = known["administration"].item(), order.names_one("candidate")
    events, _ = _responses(store, administration, pl.any_horizontal(check.wrong for check in order.refusals()))
    theirs = _theirs(events, order)
    erased = {*known["erased"].item().split(), *_with_responses(order, theirs)}
    ADMINISTRATIONS.write(writes, known.with_columns(erased=pl.lit(" ".join(sorted(erased)))))

    # The rest were once said to be theirs, and then corrected.
    others = events.join(theirs, on=RESPONSE, how="anti", maintain_order="left")
    (pages := Pages(store, EVENTS)).take(events.select(RESPONSE).unique())
    pages.put(writes, others.with_columns(candidate=pl.when(~named).then("candidate").otherwise(pl.lit(""))))
    (pages := Pages(store, CANDIDATES)).take(
        theirs.with_columns(candidate=pairing.CANDIDATE).filter(named).select(CANDIDATE).unique()
    )
    pages.put(writes)

    freed = series.PLACE_RESPONSE.is_in(theirs.select(series.RESPONSE_PLACE).to_series().implode())
    _drop_rows(store, writes, state.SERIES, series.logs([administration], events["rater"].unique().to_list()), freed)
    raters.free_reads(store, writes, freed)


def disguise_raters(store: Store, writes: Writes, order: Order, administrations: Sequence[str]) -> str:
    """Leave their scores in the first few administrations, under stand-ins. Returns the last of those."""
    named, parts, read = order.names_one("rater"), [], 0
    for administration in administrations:
        events, count = _responses(store, administration, named)
        parts.append(events)
        if (read := read + count) > _STEP:
            break
    events = pl.concat(parts)
    names = events.filter(named)["rater"].unique().to_list()
    hidden = named | col("rater").str.contains(ERASED, literal=True)
    by_name = events.with_row_index().sort(*RESPONSE, "rater").with_columns(hidden=hidden, start=starts(*RESPONSE))
    (pages := Pages(store, EVENTS)).take(events.select(RESPONSE).unique())
    pages.put(writes, by_name.with_columns(series.stand_ins("rater")).sort("index"))
    logs = series.logs(events["administration"].unique().to_list(), names)
    _drop_rows(store, writes, state.SERIES, logs, col("rater").is_in(names))
    return administration


def forget_raters(store: Store, writes: Writes, order: Order, head: Head) -> Head:
    """Delete their own figures and alerts, now that no stored event can bring those back."""
    theirs = among("rater", order.names, col("rater"))
    names = state.NAMES.load(store).filter(kind="rater").with_columns(rater="name").filter(theirs)
    for table in state.RATER_ITEMS, state.LINES, state.FIRING:
        table.delete(writes, table.load(store, ALL).filter(theirs))
    for table in state.NAMES, state.RATERS, state.TAILS, state.DRIFTS:
        table.delete(writes, names)
    habits.forget(store, writes, theirs)
    _drop_rows(store, writes, state.HISTORY, list(map(state.HISTORY.shard, rules.RULES)), theirs)
    counts = head.names | {"rater": head.names.get("rater", 0) - names.height}
    return replace(head, names=counts, erased=sorted({*head.erased, *order.names}))


def _responses(store: Store, administration: str, wanted: pl.Expr) -> tuple[pl.DataFrame, int]:
    """All the events of each response that has a wanted one; and how many events were read."""
    parts, read = [], 0
    for events in stored_events(store, [administration]):
        parts.append(events.join(events.filter(wanted), on=RESPONSE, how="semi", maintain_order="left"))
        read += events.height
    return pl.concat(parts), read


def _owned(events: pl.DataFrame) -> pl.DataFrame:
    """Each response, with the candidate who counts. Events are stored lowest priority first."""
    return events.group_by(RESPONSE).agg(col("candidate").replace("", None).drop_nulls().last().fill_null(""))


def _theirs(events: pl.DataFrame, order: Order) -> pl.DataFrame:
    return _owned(events).filter(pl.any_horizontal(check.wrong for check in order.refusals()))


def _with_responses(order: Order, responses: pl.DataFrame) -> tuple[str, ...]:
    return tuple(
        sorted({*order.names, *(digest("response", name) for name in responses.select(IDS["response"])[:, 0])})
    )


def _drop_rows(store: Store, writes: Writes, table: Table, logs: list[str], unwanted: pl.Expr) -> None:
    for name, chunks in zip(logs, store.snapshot(logs=logs)[1], strict=True):
        if (kept := (rows := table.unpack_logs([chunks])).filter(~unwanted)).height < rows.height:
            table.replace_log(writes, name, kept)
