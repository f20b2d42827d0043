"""Tables and progress bars. Users' text is never read as markup."""

import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime

import msgspec
import polars as pl

from raterwatch.findings import wording

ROWS = 15


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n")


def print_table(title: str, rows: pl.DataFrame, columns: Mapping[str, str], most: int = ROWS) -> None:
    """`columns` maps each column to its heading."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    if rows.is_empty():
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name, heading in columns.items():
        table.add_column(Text(heading), justify="right" if rows[name].dtype.is_numeric() else "left", overflow="fold")
    for row in rows.select(*columns).head(most).iter_rows():
        table.add_row(*(Text(cell(value)) for value in row))
    console = Console(width=None if sys.stdout.isatty() else 200, highlight=False)
    console.print(
        Text("\n" + title + (f" ({most} of {rows.height:,})" if rows.height > most else ""), style="bold"), table
    )


def print_rejected(rejected: pl.DataFrame, most: int = 10) -> None:
    if rejected.is_empty():
        return
    rejected = rejected.unique(rejected.columns[:3], keep="first", maintain_order=True)  # a wide row is several events
    for file, row, problem, *_ in rejected.head(most).iter_rows():
        print(f"{file}, row {row}: {problem}", file=sys.stderr)
    if rejected.height > most:
        print(f"... and {rejected.height - most:,} more rows; `replay --rejected FILE` writes them", file=sys.stderr)
    words = rejected["problem"].str.extract(r"^score: '([\w ]+)' is not a finite number").drop_nulls()
    if 0 < words.n_unique() < min(len(words), 10):
        flags = shlex.join(word for code in sorted(set(words)) for word in ("--code", code))
        print(f"If these are condition codes of your own, add: {flags}", file=sys.stderr)


def cell(value: object) -> str:
    if isinstance(value, float):
        return wording.figure(value)
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    return "-" if value is None else f"{value:,}" if type(value) is int else str(value)


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on standard error, if that is a terminal. Call the result with the work done, and in all."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
