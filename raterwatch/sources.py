"""What the Python API takes as a table: a path, a frame, or a list of dicts."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from streams.errors import InputError
from streams.files import scores, sheet
from streams.files.layout import Layout

Source = Any  # a path, a Polars or pandas frame, or a list of events as dicts


def read_scores(sources: Sequence[Source], layout: Layout) -> scores.Scores:
    return scores.parse(scores.texts(sheets(sources, layout.knows), layout))


def sheets(sources: Sequence[Source], known: sheet.Known, label: str = "frame") -> Iterable[sheet.Sheet]:
    if not sources:
        raise InputError("there is nothing to read: give a file or a frame")
    for number, source in enumerate(sources, 1):
        name = label if len(sources) == 1 else f"{label} {number}"
        if isinstance(source, str | os.PathLike):
            yield sheet.read(Path(source), known)
        elif isinstance(source, list | tuple):
            yield sheet.of_json((msgspec.json.encode(event, enc_hook=_plain).decode() for event in source), name, known)
        else:
            yield sheet.of_frame(_frame(source, known), name, known)


def _plain(value: Any) -> Any:
    """NumPy's numbers and pandas's times, as JSON has them."""
    return value.item() if hasattr(value, "item") else str(value)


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
    raise InputError(
        f"cannot read a {type(source).__name__}: give a path, a Polars or pandas frame, or a list of dicts"
    )
