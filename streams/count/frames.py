"""Arrays of records as Polars frames, and back. A wide sum is an Int128."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from streams.compiled import Rows
from streams.count import wide


def as_frame(rows: Rows, fields: Iterable[str] | None = None) -> pl.DataFrame:
    def column(values: Rows) -> pl.Series:
        return wide.as_series(values) if values.ndim == 2 else pl.Series(values.copy())

    return pl.DataFrame({_column(name): column(rows[name]) for name in fields or rows.dtype.names or ()})


def as_rows(frame: pl.DataFrame, dtype: np.dtype[Any]) -> Rows:
    """Fields that the frame lacks are zero."""
    rows = np.zeros(frame.height, dtype)
    for name in dtype.names or ():
        if (column := frame.get_column(_column(name), default=None)) is not None:
            rows[name] = wide.from_series(column) if rows[name].ndim == 2 else column.to_numpy()
    return rows


def _column(field: str) -> str:
    """A record cannot have a field `item`, since NumPy gives it a method of that name."""
    return field.removesuffix("_number")
