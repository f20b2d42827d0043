"""Carrying out orders. The sums stay, so the figures do; the responses and the ids go.

An erasure must read every open administration, so it goes a step at a time, between batches.
"""

from collections.abc import Callable, Sequence

import polars as pl
from msgspec.structs import replace

from streams.monitor import counting, pairing, rules, series, tallies, window
from streams.monitor.events import ERASED, MACHINE, RESPONSE
from streams.monitor.orders import RESPONSE_ID, Order, Pending, among, digest
from streams.monitor.programme import Programme
from streams.monitor.series import PLACE_PARTS, PLACE_SEPARATOR
from streams.monitor.state import (
    ADMINISTRATIONS,
    CANDIDATES,
    EVENTS,
    FIRING,
    HABITS,
    HISTORY,
    LINES,
    NAMES,
    RATER_ITEMS,
    RATERS,
    SERIES,
    TAILS,
    WINDOW,
    Head,
    open_administrations,
    stored_events,
)
from streams.store.interface import Store, Writes
from streams.store.pages import Pages
from streams.store.table import Table

_STEP = 100_000  # events read, unless one administration has more

col = pl.col


def step(store: Store, writes: Writes, head: Head, programme: Programme) -> Head | None:
    """Take the first order that is due one step further."""
    if (pending := next((each for each in head.orders if each.due), None)) is None:
        return None
    order, rest = pending.order, [each for each in head.orders if each is not pending]
    if order.kind == "administration":
        closures = [each for each in head.orders if each.due and each.order.kind == order.kind]
        _close(store, writes, [name for each in closures for name in each.order.names])
        return replace(head, orders=[each for each in rest if each not in closures])
    left = [name for name in open_administrations(store) if name > pending.swept and order.within in ("", name)]
    if not left:
        last = _forget_raters if order.kind == "rater" else _forget_candidates
        return replace(last(store, writes, head, order), orders=rest)
    found, swept = _search(store, order, left)
    if found.height and order.kind == "rater":
        head = _disguise(store, writes, found, order, head, programme)
    elif found.height:
        _remove(store, writes, found, order)
    return replace(head, orders=[*rest, Pending(order, pending.copies, swept)])


def _close(store: Store, writes: Writes, names: Sequence[str]) -> None:
    rows = pl.DataFrame({"administration": names}, {"administration": pl.String}).unique()
    rows = rows.join(ADMINISTRATIONS.read(store, rows), on="administration", how="left")
    ADMINISTRATIONS.write(writes, rows.with_columns(col("touched").fill_null(0) + 1, erased=pl.lit(""), closed=True))
    writes.drops += [*map(EVENTS.shard, names), *map(CANDIDATES.shard, names), *series.logs(names)]
    _number_tails(store, writes, PLACE_PARTS.struct["administration"].is_in(names))


def _search(store: Store, order: Order, administrations: Sequence[str]) -> tuple[pl.DataFrame, str]:
    """All the events of the responses that name an id, in the first few administrations; and the last of those."""
    named = order.covers()
    if order.kind == "candidate":  # where no event names one, it is the response's id
        unnamed = (col("candidate") == "").all().over(RESPONSE)
        named |= among("candidate", order.names, pl.when(unnamed).then("response"))
    found, read = [], 0
    for administration in administrations:
        for events in stored_events(store, [administration]):
            found.append(events.join(events.filter(named), on=RESPONSE, how="semi", maintain_order="left"))
            read += events.height
        if read > _STEP:
            break
    return pl.concat(found), administration


def _remove(store: Store, writes: Writes, events: pl.DataFrame, order: Order) -> None:
    """Free some candidates' responses. Their digests stay, since a repeat of an event would now count twice."""
    responses = events.select(RESPONSE).unique()
    ids = events.select("administration", candidate=col("candidate").replace("", None).fill_null(col("response")))
    for table, keys in (EVENTS, responses), (CANDIDATES, ids.filter(order.covers()).unique()):
        (pages := Pages(store, table)).take(keys)
        pages.put(writes)

    digests = RESPONSE_ID.map_elements(lambda name: digest("response", name), pl.String)
    marks = responses.group_by("administration").agg(new=digests.sort().str.join(" "))
    rows = ADMINISTRATIONS.read(store, marks)
    erased = pl.concat_str("erased", "new", pl.lit(" ".join(order.names)), separator=" ")
    ADMINISTRATIONS.write(writes, rows.with_columns(erased=erased))

    places = responses.select(
        pl.concat_str("response", "item", "administration", separator=PLACE_SEPARATOR)
    ).to_series()
    theirs = col("place").str.replace(f"{PLACE_SEPARATOR}\\d+$", "").is_in(places.implode())
    logs = series.logs(marks["administration"].to_list(), events["rater"].unique().to_list())
    _rewrite(store, writes, SERIES, logs, lambda rows: rows.filter(~theirs))
    _number_tails(store, writes, theirs)


def _disguise(
    store: Store, writes: Writes, events: pl.DataFrame, order: Order, head: Head, programme: Programme
) -> Head:
    """Leave some raters' scores in their responses, under numbers that mean nothing outside each response."""
    names = events.filter(order.covers())["rater"].unique().to_list()
    hidden = (col("rater").is_in(names) & (col("role") != MACHINE)) | col("rater").str.starts_with(ERASED)
    number = col("rater").rank("dense").over(RESPONSE).cast(pl.String)
    disguised = events.with_columns(rater=pl.when(hidden).then(ERASED + number).otherwise("rater"))
    (pages := Pages(store, EVENTS)).take(events.select(RESPONSE).unique())
    pages.put(writes, disguised)
    logs = series.logs(events["administration"].unique().to_list(), names)
    _rewrite(store, writes, SERIES, logs, lambda rows: rows.filter(~col("rater").is_in(names)))

    # Names break ties between reads of one instant, so another read may now be the H1.
    old, new = (
        pairing.present(each, programme).responses.select("time", *tallies.INPUTS) for each in (events, disguised)
    )
    if not (differ := old.to_struct().ne_missing(new.to_struct())).any():
        return head
    sides = (rows.filter(differ).with_columns(sign=pl.lit(sign, pl.Int64)) for rows, sign in ((old, -1), (new, 1)))
    changes = pl.concat(sides).with_columns(interval=pl.lit(0, pl.Int64))
    counting.tally(store, writes, changes, changes, programme)
    rows = ADMINISTRATIONS.read(store, changes.select(col("administration").unique()))
    ADMINISTRATIONS.write(writes, rows.with_columns(col("touched") + 1))
    return replace(head, hours=window.log(writes, changes, head.hours, head.newest or 0, programme))


def _forget_raters(store: Store, writes: Writes, head: Head, order: Order) -> Head:
    """Delete the raters' own figures and alerts, now that no stored event can bring them back."""
    theirs = order.covers()
    for table in RATER_ITEMS, HABITS, LINES, FIRING:
        table.delete(writes, table.load(store, tallies.ALL).filter(theirs))
    names = NAMES.load(store).filter(kind="rater").with_columns(rater="name").filter(theirs)
    for table in NAMES, RATERS, TAILS:
        table.delete(writes, names)
    if names.height:
        writes.deletes["drifts"] = [name.encode() for name in names["rater"]]
    _rewrite(store, writes, HISTORY, list(map(HISTORY.shard, rules.RULES)), lambda rows: rows.filter(~theirs))
    counts = head.names | {"rater": head.names.get("rater", 0) - names.height}
    return replace(head, names=counts, erased=sorted({*head.erased, *order.names}))


def _forget_candidates(store: Store, writes: Writes, head: Head, order: Order) -> Head:
    """The rolling window still needs to know which of its responses belong together."""

    def disguise(rows: pl.DataFrame) -> pl.DataFrame:
        stand_ins = {name: ERASED + digest("candidate", name) for name in rows.filter(order.covers())["candidate"]}
        return rows.with_columns(
            candidate=pl.when(order.covers()).then(col("candidate").replace(stand_ins)).otherwise("candidate")
        )

    _rewrite(store, writes, WINDOW, list(map(WINDOW.shard, head.hours)), disguise)
    return head


def _number_tails(store: Store, writes: Writes, freed: pl.Expr) -> None:
    """Raters' windows keep the freed reads, each under a number that keeps its order."""
    tails = TAILS.read(store, RATERS.load(store).select("rater")).with_columns(freed=freed)
    number = ERASED + pl.int_range(pl.len()).cast(pl.String).str.zfill(9)
    place = number + col("place").str.replace(f"^[^{PLACE_SEPARATOR}]*", "")
    tails = tails.filter(col("freed").any().over("rater"))
    TAILS.write(writes, tails.with_columns(place=pl.when("freed").then(place).otherwise("place")))


def _rewrite(
    store: Store, writes: Writes, table: Table, logs: list[str], change: Callable[[pl.DataFrame], pl.DataFrame]
) -> None:
    for name, chunks in zip(logs, store.snapshot(logs=logs)[1], strict=True):
        if chunks and not (new := change(old := table.unpack_logs([chunks]))).equals(old):
            table.replace_log(writes, name, new)
