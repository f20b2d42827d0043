"""Any table that a user brings, as columns of text: CSV and its kin, xlsx, Parquet, JSON Lines, or a frame."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import msgspec
import polars as pl

from streams.errors import InputError
from streams.events import decoding

Known = Callable[[str], bool]  # whether the caller has a use for a column with this header

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
SEPARATORS = ",;\t|"
TITLE_ROWS = 50  # the header is looked for in this many rows
# A spreadsheet's closing "Average" row could pass for a response.
_TOTAL, _TOTAL_ROWS = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE), 3
_JSON_LINES, _ONE_OBJECT = 100_000, 2**22
_Whole = list[msgspec.Raw] | dict[str, msgspec.Raw]


@dataclass(frozen=True)
class Sheet:
    name: str
    headers: list[str]
    cells: pl.DataFrame  # a column for each header, trimmed and never null; empty rows are left out
    rows: pl.Series  # each row's number, as an editor or a spreadsheet shows it
    problems: pl.Series  # null, or why the row could not be read
    separator: str = ""

    def find(self, name: str) -> pl.Series | None:
        """The column with this header, whatever its case and spacing."""
        found = [i for i, header in enumerate(self.headers) if plain(header) == plain(name)]
        if any(not self.cells[:, i].equals(self.cells[:, found[0]]) for i in found[1:]):
            raise InputError(f"{self.name}: {len(found)} different columns are named {name!r}; rename all but one")
        return self.cells[:, found[0]] if found else None


def plain(header: str) -> str:
    """
    >>> plain(" H1 Rater"), plain("h1-rater"), plain("h1Rater")
    ('h1_rater', 'h1_rater', 'h1_rater')
    """
    return re.sub(r"[\s_-]+|(?<=[a-z0-9])(?=[A-Z][a-z])", "_", header.strip().strip("\ufeff")).casefold()


def read(path: Path, known: Known) -> Sheet:
    suffix = path.suffix.lower()
    try:
        if not path.stat().st_size and path.is_file():
            raise InputError(f"{path}: the file is empty")
        if suffix in JSON_SUFFIXES:
            return of_json(json_records(path), str(path), known)
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            return _workbook(path, known)
        if suffix in (".parquet", ".pq"):
            return of_frame(pl.read_parquet(path, glob=False), str(path), known)
        return _delimited(path, known)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError, csv.Error) as error:
        raise InputError(f"{path}: cannot be read: {str(error).splitlines()[0]}") from None


def of_frame(frame: pl.DataFrame, name: str, known: Known) -> Sheet:
    cells = frame.select(
        _as_text(column, name) if known(column.name) else pl.repeat("", frame.height).alias(column.name)
        for column in frame
    )
    return _sheet(name, frame.columns, cells, first_row=1)


def _as_text(column: pl.Series, name: str) -> pl.Series:
    if column.dtype.is_float():  # an id column with gaps comes as floats, and its 7.0 is 7
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if isinstance(column.dtype, pl.Datetime):
        utc = column.dt.convert_time_zone("UTC") if column.dtype.time_zone else column
        return utc.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    if column.dtype == pl.Struct:
        return column.struct.json_encode()
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise InputError(f"{name}: the column {column.name!r} holds {column.dtype}, not text or numbers")
    return column.cast(pl.String)


def _sheet(
    name: str,
    headers: Sequence[str],
    cells: pl.DataFrame,
    first_row: int,
    problems: pl.Series | None = None,
    separator: str = "",
    totals: bool = False,
) -> Sheet:
    cells = _trimmed(cells)
    if problems is None:
        problems = pl.repeat(None, cells.height, dtype=pl.String, eager=True)
    filled = cells.select(pl.any_horizontal(problems.is_not_null(), pl.all() != "")).to_series()
    if not filled.all():
        cells, problems = cells.filter(filled), problems.filter(filled)
    rows = filled.arg_true() + first_row
    if totals and cells.height > _TOTAL_ROWS:
        problems = problems.scatter(_totals(cells), "row: is a line of totals")
    return Sheet(name, [header.strip() for header in headers], cells, rows, problems.alias("problem"), separator)


def _totals(cells: pl.DataFrame) -> list[int]:
    """The closing rows that open with such a word, unless the rows above use it too, as the name of a trait."""
    above, found = cells[:-_TOTAL_ROWS], []
    for at, row in enumerate(cells[-_TOTAL_ROWS:].rows(), above.height):
        column, label = next(((i, cell) for i, cell in enumerate(row) if cell), (0, ""))
        if _TOTAL.fullmatch(label) and label not in above[:, column]:
            found.append(at)
    return found


def _trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    """A column with nothing to trim stays as it is, which saves a copy of a large table."""
    trimmed = pl.all().str.strip_chars().fill_null("")
    untidy = [column.name for column in cells.select(trimmed.ne_missing(pl.all()).any()) if column.item()]
    return cells.with_columns(pl.selectors.by_name(untidy).str.strip_chars().fill_null("")) if untidy else cells


def _header(rows: Iterable[Sequence[str | None]], known: Known) -> tuple[tuple[int, int], int, list[str]]:
    """The row most like a header: its merit, its index and its cells."""
    texts = [[cell or "" for cell in row] for row in rows] or [[]]
    merits = [(sum(map(known, row)), sum(map(bool, row))) for row in texts]
    best = max(range(len(texts)), key=lambda i: (merits[i][0], merits[i][0] or merits[i][1], -i))
    return merits[best], best, texts[best]


def _delimited(path: Path, known: Known) -> Sheet:
    from charset_normalizer import from_path  # imported late, like the other readers' libraries, for a quick start

    match = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1, language_threshold=1).best()
    if match is None:
        raise InputError(f"{path}: is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8, or as xlsx")
    text = str(match).encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    del match
    top = [line.decode(errors="ignore") for line in text[: 2**22].split(b"\n")[:TITLE_ROWS]]
    tried = {
        mark: _header((next(csv.reader([line], delimiter=mark), []) for line in top), known) for mark in SEPARATORS
    }
    separator = max(tried, key=lambda mark: tried[mark][0])
    _, skip, headers = tried[separator]
    try:
        cells = pl.read_csv(
            text,
            has_header=False,
            skip_lines=skip,
            separator=separator,
            schema={str(i): pl.String for i in range(len(headers) + 2)},  # two more, to see rows that run over
            truncate_ragged_lines=True,
            empty_string_is_null=False,
            missing_columns="insert",
        )[1:]
    except pl.exceptions.ComputeError:
        line = next((i for i, line in enumerate(text.split(b"\n"), 1) if i > skip and line.count(b'"') % 2), skip + 1)
        raise InputError(f'{path}, from line {line}: a stray quote. Write a"b as "a""b"') from None
    del text
    over = pl.any_horizontal(pl.nth(-2, -1).str.strip_chars() != "")
    reason = f"row: has more cells than the header; a value with {separator!r} in it needs quotes"
    problems = cells.select(pl.when(over).then(pl.lit(reason))).to_series()
    return _sheet(str(path), headers, cells[:, :-2], skip + 2, problems, separator, totals=True)


def _workbook(path: Path, known: Known) -> Sheet:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        tabs = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        raise InputError(f"{path}: cannot be read as a workbook: {str(error).splitlines()[0]}") from None
    found = {name: _header(tab.head(TITLE_ROWS).rows(), known) for name, tab in tabs.items()}
    best = max(found, key=lambda name: found[name][0])
    if alike := [name for name in found if name != best and found[name][0][0] == found[best][0][0] > 0]:
        raise InputError(f"{path}: the sheets {best!r} and {alike[0]!r} both look like the table; save each as a file")
    _, skip, headers = found[best]
    cells = tabs[best][skip + 1 :].select(pl.all().str.strip_suffix(" 00:00:00"))
    return _sheet(str(path), headers, cells, skip + 2, totals=True)


def json_records(path: Path) -> Iterator[str]:
    """The lines of JSON Lines, the members of one array, or one object over several lines."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    with path.open(encoding=encoding, errors="surrogateescape") as file:
        start = file.read(_ONE_OBJECT).strip()
        file.seek(0)
        try:
            whole = msgspec.json.decode(file.read() if start[:1] == "[" else start, type=_Whole)
        except decoding.JSON_ERRORS as error:
            if start[:1] == "[":
                raise InputError(f"{path}: is neither JSON Lines nor one JSON array: {error}") from None
            yield from file
        else:
            yield from (str(record, "utf-8") for record in whole) if isinstance(whole, list) else [file.read()]


def of_json(records: Iterator[str], name: str, known: Known) -> Sheet:
    """A row for each JSON object, and a column for each key that any of them has."""
    keys = msgspec.json.Decoder(dict[str, msgspec.Raw])
    headers: dict[str, None] = {}
    parts, problems = [], []
    while lines := [line.strip() or "{}" for line in islice(records, _JSON_LINES)]:
        objects, _ = decoding.decode_each(lines, keys.decode, keys.decode("{}"))
        headers |= dict.fromkeys(key for shape in dict.fromkeys(map(tuple, objects)) for key in shape)
        nested = [key for key in headers if plain(key) == "groups"]
        part, problem = decoding.columns(lines, list(filter(known, headers)), nested)
        parts.append(part)
        problems.append(problem)
    if not headers:
        raise InputError(f"{name}: has no JSON object on a line of its own; JSON Lines has one on each line")
    table = pl.concat(parts, how="diagonal")
    cells = table.select(
        table.get_column(key) if known(key) else pl.repeat("", table.height).alias(key) for key in headers
    )
    return _sheet(name, list(headers), cells, 1, pl.concat(problems))
