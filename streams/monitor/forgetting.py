"""Carrying out orders, a commit at a time. The sums stay, so the figures do; the responses and the ids go."""

from collections.abc import Sequence

import polars as pl
from msgspec.structs import replace

from streams.monitor import erasure, raters, series
from streams.monitor.state import ADMINISTRATIONS, CANDIDATES, EVENTS, Head, open_administrations
from streams.store.interface import Store, Writes


def step(store: Store, writes: Writes, head: Head) -> Head | None:
    """Take the first order that is due one step further."""
    if not (due := [each for each in head.orders if each.due]):
        return None
    pending, order, done = due[0], due[0].order, due[:1]
    if order.kind == "administration":
        done = [each for each in due if each.order.kind == order.kind]
        _close(store, writes, [name for each in done for name in each.order.names])
    elif order.kind == "candidate":
        erasure.free_candidates(store, writes, order)
    elif left := [name for name in open_administrations(store) if name > pending.swept]:
        swept = erasure.disguise_raters(store, writes, order, left)
        head = replace(head, orders=[*head.orders, replace(pending, swept=swept)])
    else:
        head = erasure.forget_raters(store, writes, order, head)
    return replace(head, orders=[each for each in head.orders if each not in done])


def _close(store: Store, writes: Writes, names: Sequence[str]) -> None:
    rows = ADMINISTRATIONS.read(
        store, keys := pl.DataFrame({"administration": names}, ["administration"]).cast(pl.String).unique()
    )
    rows = keys.join(rows, on="administration", how="left").fill_null(0)
    ADMINISTRATIONS.write(writes, rows.with_columns(erased=pl.lit(""), closed=True))
    writes.drops += [*map(EVENTS.shard, names), *map(CANDIDATES.shard, names), *series.logs(names)]
    raters.free_reads(store, writes, series.PLACE_PARTS.struct["administration"].is_in(names))
