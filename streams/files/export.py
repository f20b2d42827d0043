"""Tables out."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

import polars as pl

from streams.errors import InputError

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")


def write(path: Path, parts: Iterable[pl.DataFrame]) -> None:
    """Write frames of one schema as one table, in the format that the file's name asks for."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: the name must end in one of {', '.join(SUFFIXES)}")
    with path.open("wb") as file:
        if suffix == ".parquet":
            pl.concat(parts).write_parquet(file)
            return
        for number, part in enumerate(parts):
            if suffix == ".jsonl":
                part.write_ndjson(file)
            else:
                write_csv(file, part, "\t" if suffix == ".tsv" else ",", header=number == 0)


def write_csv(file: IO[bytes], table: pl.DataFrame, separator: str = ",", header: bool = True) -> None:
    """A struct becomes columns such as `groups.language`. Text that a spreadsheet would run gets an apostrophe."""
    flat = table.unnest(pl.selectors.struct(), separator=".").with_columns(pl.col(pl.List(pl.String)).list.join("; "))
    texts = (pl.col(name) for name, dtype in flat.schema.items() if dtype == pl.String)
    formula = r"^[=+\-@\t\r]"
    flat = flat.with_columns(
        pl.when(text.str.contains(r"^-[\d.]+$"))
        .then(text)
        .otherwise(text.str.replace(formula, "'$0"))
        .replace("", None)
        for text in texts
    )
    flat.write_csv(file, separator=separator, include_header=header, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
