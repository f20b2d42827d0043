"""Files of case records, as the JSON that a producer would send: JSON Lines, a table of counts, or an action log."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from scorers.categories import NEUTRAL, UNKNOWN
from scorers.columns import GROUP, Columns
from scorers.records import IDS
from streams.errors import InputError
from streams.files import sheet as sheets
from streams.files import spelling
from streams.files.sheet import Sheet, plain

_SNIFFED, _PART = 50, 10_000

col = pl.col


@dataclass(frozen=True)
class Source:
    name: str
    records: pl.DataFrame  # row, json (bytes), and the `problem` of a row that made no record

    def parts(self) -> Iterator[list[bytes]]:
        """A row that made no record stands as its reason, which is not JSON, so that nothing scores it."""
        reason = pl.format("{}, row {}: {}", pl.lit(self.name), "row", "problem").cast(pl.Binary)
        for part in self.records.iter_slices(_PART):
            yield part.select(pl.coalesce(reason, "json")).to_series().to_list()

    def rejected(self, problems: pl.Series) -> pl.DataFrame:
        """The `file`, `row` and `problem` of each record that has one, given what became of `parts`."""
        rows = self.records.select(file=pl.lit(self.name), row="row", problem=col("problem").fill_null(problems))
        return rows.drop_nulls("problem")


def holds_records(path: Path) -> bool:
    """Whether a file is JSON whose first records have actions or features."""
    if path.suffix.lower() not in sheets.JSON_SUFFIXES or not path.is_file():
        return False
    return any('"actions"' in each or '"features"' in each for each in islice(sheets.json_records(path), _SNIFFED))


def read(path: Path, columns: Columns) -> Source:
    if not holds_records(path):
        return of_sheet(sheets.read(path, columns.knows), columns)
    return _of_json(str(path), (each.encode(errors="surrogateescape") for each in sheets.json_records(path)))


def of_dicts(name: str, records: Iterable[Mapping[str, Any]]) -> Source:
    def plainly(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise InputError(f"{name}: a case record cannot hold a {type(value).__name__}")
        return value.tolist()

    return _of_json(name, map(msgspec.json.Encoder(enc_hook=plainly).encode, records))


def _of_json(name: str, lines: Iterable[bytes]) -> Source:
    records = pl.DataFrame({"json": [line.strip() for line in lines]}, {"json": pl.Binary}).with_row_index("row", 1)
    return Source(name, records.filter(col("json") != b"").with_columns(problem=pl.lit(None, pl.String)))


def of_sheet(sheet: Sheet, columns: Columns) -> Source:
    rows = columns.ids(sheet)
    dimensions = {
        header[len(GROUP) :]: sheet.find(header) for header in sheet.headers if plain(header).startswith(GROUP)
    }
    dimensions |= {name: column for name in columns.groups if (column := sheet.find(name)) is not None}
    if dimensions:
        rows = rows.with_columns(groups=pl.DataFrame(dimensions).to_struct())
    if "time" in columns.names and (times := columns.find(sheet, "time")) is not None:  # unasked, it may be a duration
        rows = rows.with_columns(time=spelling.times(times, None, f"{sheet.name}, column time"))
    action = None if columns.more else columns.find(sheet, "action")
    if action is None:
        given = (name for name in (NEUTRAL, UNKNOWN) if columns.find(sheet, name) is not None)
        named = [name for name in columns.more if columns.find(sheet, name) is not None]
        names = [*columns.categories(sheet), *named, *given]
        if not names:
            raise columns.missing(sheet, *(columns.more[:1] or ["action"]))
    else:
        names = ["minute"]
    values = []
    for name in names:
        numbers, unreadable = columns.numbers(sheet, name)
        rows = rows.with_columns(col("problem").fill_null(unreadable))
        values.append(numbers)
    if action is None:
        rows = rows.with_columns(features=pl.DataFrame(values).to_struct())
    else:
        rows = _by_record(rows.with_columns(actions=pl.DataFrame([action, *values]).to_struct()), sheet, columns)
    written = pl.struct(pl.exclude("row", "problem")).struct.json_encode().cast(pl.Binary)
    return Source(sheet.name, rows.select("row", "problem", json=written))


def _by_record(actions: pl.DataFrame, sheet: Sheet, columns: Columns) -> pl.DataFrame:
    if actions["record"].equals(actions["row"].cast(pl.String)) and columns.find(sheet, "record") is None:
        raise columns.missing(sheet, "record")
    keys = [name for name in IDS if name != "candidate"]
    named = col("administration").replace("", None).forward_fill().backward_fill().over("record", "case")
    actions = actions.with_columns(named)  # it may stand on only one of a record's rows
    return actions.group_by(keys, maintain_order=True).agg(
        "actions",
        col("row").get(col("problem").is_not_null().arg_max()),
        col("problem").drop_nulls().first(),
        col("candidate").max(),
        pl.exclude(*IDS, "row", "problem", "actions").last(),
    )
