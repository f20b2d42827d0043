"""The monitor without services: over files and frames, or fed batch by batch."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from msgspec.structs import replace

from raterwatch import settings
from raterwatch.results import Results
from streams.errors import InputError
from streams.files import scores, sheet
from streams.files.inference import infer_scale
from streams.files.layout import Layout
from streams.files.spelling import DateOrder
from streams.monitor import snapshot
from streams.monitor.events import SCHEMA
from streams.monitor.ledger import Ledger
from streams.monitor.programme import Programme
from streams.store.interface import Store
from streams.store.memory import MemoryStore

Source = Any  # a path, a Polars or pandas frame, or a list of events as dicts
Progress = Callable[[int, int], None]  # events done, and in all

BATCH = 250_000


def replay(
    *sources: Source,
    columns: Mapping[str, str] | None = None,
    groups: Sequence[str] | str = (),
    dates: DateOrder | None = None,
    config: str | Path | None = None,
    **options: Any,
) -> Results:
    """Run the monitor over score files or frames, long or wide.

    `columns` maps fields to your own headers, and `groups` names the columns that are groups.
    `options` are the keys of the config file, such as `scale="1-4"`.

    >>> import polars as pl
    >>> replay(pl.DataFrame({"h1": [1, 2, 4, 4], "machine": [1, 4, 4, 2]}), scale="1-4").overall["qwk"].round(4).item()
    0.4074
    """
    layout = Layout(columns or {}, [groups] if isinstance(groups, str) else groups, dates)
    return replay_with(sources, layout, settings.load(config, options))


def replay_with(
    sources: Sequence[Source], layout: Layout, programme: Programme, progress: Progress | None = None
) -> Results:
    found = read(sources, layout)
    if found.events.is_empty() and found.rejected.is_empty():
        raise InputError(
            f"{sources[0] if isinstance(sources[0], str | Path) else 'the frame'}: has a header but no rows"
        )
    inferred = programme.scale is None and not found.events.is_empty()
    if inferred:
        own = [name for name, item in programme.items.items() if item.scale]
        programme = replace(programme, scale=infer_scale(found.events.filter(~pl.col("item").is_in(own))))
    if not found.events.is_empty():
        found = scores.on_scale(found, programme)
    if found.events.is_empty():
        file, row, problem = found.rejected.row(0)[:3]
        raise InputError(f"no row can be used. The first of {found.rejected.height:,} is {file}, row {row}: {problem}")
    ledger = Ledger(MemoryStore(), programme, found.timed)
    rejected = found.rejected
    _feed(ledger, found, 0, progress)
    del found
    return results(ledger.store, programme, ledger.timed, rejected=rejected, scale_inferred=inferred)


def read(sources: Sequence[Source], layout: Layout) -> scores.Scores:
    return scores.parse(scores.texts(sheets(sources, layout.knows), layout))


def sheets(sources: Sequence[Source], known: sheet.Known, label: str = "frame") -> Iterable[sheet.Sheet]:
    if not sources:
        raise InputError("there is nothing to read: give a file or a frame")
    for number, source in enumerate(sources, 1):
        name = label if len(sources) == 1 else f"{label} {number}"
        if isinstance(source, str | os.PathLike):
            yield sheet.read(Path(source), known)
        else:
            yield sheet.of_frame(_frame(source, known), name, known)


def results(store: Store, programme: Programme, timed: bool = True, **more: Any) -> Results:
    taken = snapshot.take(store, programme)
    return Results(taken, snapshot.rolling(store, programme, taken.head) if timed else None, programme, **more)


def _feed(ledger: Ledger, found: scores.Scores, start: int, progress: Progress | None = None) -> None:
    """Count events in time order, so that each moment is judged on what came before it."""
    times = found.times(start)
    order = pl.DataFrame({"time": times}).with_row_index().sort("time", maintain_order=True)
    ledger.add(found.events.clear(), rejected=found.rejected.height)
    done = 0
    while done < order.height:
        # A batch ends between two instants if it can, since the reads of one instant have an order of their own.
        last = order["time"][min(done + BATCH, order.height) - 1]
        stop = min(order["time"].search_sorted(last, "right"), done + 4 * BATCH)
        part = order[done:stop]
        ledger.add(found.events[part["index"]].with_columns(part["time"]).cast(pl.Schema(SCHEMA)))
        done = stop
        if progress:
            progress(done, order.height)


def _frame(source: Source, known: sheet.Known) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.lazy().collect()
    if type(source).__module__.startswith("pandas"):
        # By way of Python values, which needs no pyarrow and copes with columns of mixed types.
        table = source.reset_index() if any(source.index.names) else source
        return pl.DataFrame(
            pl.Series(str(name), column.astype(object).where(column.notna(), None).tolist(), strict=False)
            if known(str(name))
            else pl.repeat(None, len(table), eager=True).alias(str(name))
            for name, column in table.items()
        )
    if isinstance(source, list | tuple) and all(isinstance(event, Mapping) for event in source):
        return pl.from_dicts(source, infer_schema_length=None, strict=False)
    raise InputError(
        f"cannot read a {type(source).__name__}: give a path, a Polars or pandas frame, or a list of dicts"
    )
