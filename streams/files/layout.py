"""Which column of a score file is which field, in the long form and in the wide."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
import polars as pl

from streams.errors import InputError
from streams.events.schema import FIELDS, ROLES
from streams.files import spelling
from streams.files.sheet import Sheet, plain

PER_READ = ("rater", "code", "time", "seconds", "revision")  # wide columns such as h1_rater
_WIDE = re.compile(f"(machine|adjudicator|expert|h[1-9][0-9]?)(?:_({'|'.join(PER_READ)}))?")
_NUMBERS, _GROUP = ("score", "revision", "seconds"), "groups."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layout:
    """What a user says about their files."""

    columns: Mapping[str, str] = field(default_factory=dict)  # field to header
    groups: Sequence[str] = ()
    dates: spelling.DateOrder | None = None
    codes: Sequence[str] = ()  # condition codes that may stand in a score's cell, beside the standard ones

    def __post_init__(self) -> None:
        for name in self.columns:
            if name not in FIELDS and not _WIDE.fullmatch(name):
                raise InputError(
                    f"--column: {name!r} is not a field. The fields are {', '.join(FIELDS)};"
                    " or machine, h1, h2, h1_rater and so on"
                )

    def knows(self, header: str) -> bool:
        name = plain(header)
        named = name in map(plain, (*self.columns.values(), *self.groups))
        return named or name in FIELDS or name.startswith(_GROUP) or bool(_WIDE.fullmatch(name))

    def events(self, sheet: Sheet, strict: bool = True) -> pl.DataFrame:
        """A sheet's events as the text columns FIELDS, with `problem` and `at`, the index of the sheet's row."""
        found = self._find(sheet)
        roles = [name for name in ROLES if name in found or f"{name}_code" in found]
        long = "role" in found or not roles
        if long and strict:
            if "role" not in found:
                wide = "--column h1=NAME --column machine=NAME --column h1_rater=NAME, if a row is a response"
                raise _missing({sheet.name: sheet.headers}, "h1", f"{wide}; or --column role=NAME, if it is one score")
            for name in "response", "score":
                if name not in found and not (name == "score" and "code" in found):
                    raise _missing({sheet.name: sheet.headers}, name, f"--column {name}=NAME")
        columns = self._respell(sheet, found)
        base = pl.DataFrame({"problem": sheet.problems, **columns}).with_row_index("at")
        if not long and "response" not in found:
            base = base.with_columns(response=f"{sheet.name}:" + sheet.rows.cast(pl.String))
        base = base.with_columns(pl.lit("").alias(name) for name in FIELDS if name not in base.columns)
        text = base.select("at", "problem", *FIELDS) if long else _melt(base, roles)
        if not self.codes:
            return text
        coded = pl.col("score").str.to_lowercase().is_in([code.strip().lower() for code in self.codes])
        return text.with_columns(
            code=pl.when(coded).then("score").otherwise("code"),
            score=pl.when(coded).then(pl.lit("")).otherwise("score"),
        )

    def check(self, headers: Mapping[str, Sequence[str]], dimensions: Iterable[str]) -> None:
        """Given every file's headers, refuse a column that was named, or is needed, and is in none."""
        found = {plain(header) for own in headers.values() for header in own} - {""}
        for name, header in self.columns.items():
            if plain(header) not in found:
                raise _missing(headers, header, f"--column {name}=NAME")
        for name in self.groups:
            if plain(name) not in found.union(map(plain, dimensions)):
                raise _missing(headers, name, "--group NAME")
        # Wide files may hold only one side, but not if one of their other columns could be the only other.
        fields = found.union(self.columns)
        spare = any(header == "score" or not self.knows(header) for header in found) and "role" not in fields
        for side, names in ("machine", {"machine", "h2", "expert"}), ("h1", {"h1", "h1_code"}):
            if spare and names.isdisjoint(fields):
                raise _missing(headers, side, f"--column {side}=NAME")
        if unused := [header[:40] for own in headers.values() for header in own if header and not self.knows(header)]:
            log.info("not used, unless --column or --group names them: %s", ", ".join(list(dict.fromkeys(unused))[:60]))

    def _find(self, sheet: Sheet) -> dict[str, pl.Series]:
        """The sheet's columns by field; a group's is `groups.DIMENSION`."""
        mapped = {name: column for name, header in self.columns.items() if (column := sheet.find(header)) is not None}
        taken = {plain(self.columns[name]) for name in mapped}
        own = (
            {name for name in map(plain, sheet.headers) if name in FIELDS or _WIDE.fullmatch(name)}
            - taken
            - set(mapped)
        )
        headers = {name: name for name in sorted(own)}
        headers |= {
            _GROUP + header[len(_GROUP) :]: header for header in sheet.headers if plain(header).startswith(_GROUP)
        }
        headers |= {_GROUP + name.strip(): name for name in self.groups}
        return mapped | {name: column for name, header in headers.items() if (column := sheet.find(header)) is not None}

    def _respell(self, sheet: Sheet, found: dict[str, pl.Series]) -> dict[str, pl.Series]:
        kinds = {name: (wide[2] or "score") if (wide := _WIDE.fullmatch(name)) else name for name in found}
        gaps = pl.DataFrame(found).select(spelling.is_missing(pl.all())) if found else pl.DataFrame()
        typed = [name for name in found if kinds[name] in (*_NUMBERS, "time", "code", "candidate", "groups")]
        # NA may be a rater or a region. It is a gap there only if the file also writes its other gaps that way.
        marked = [name for name in typed if kinds[name] != "code" and gaps[name].any()]
        marks = [mark for name in marked for mark in found[name].filter(gaps[name]).unique()]
        columns = {}
        for name, column in found.items():
            if gaps[name].any():
                column = column.set(gaps[name] if name in typed else column.is_in(marks), "")
            if kinds[name] in _NUMBERS:
                column = spelling.numbers(column, sheet.separator)
            elif kinds[name] == "time":
                column = spelling.times(column, self.dates, f"{sheet.name}, column {name}")
            columns[name] = column
        dimensions = {name[len(_GROUP) :]: columns.pop(name) for name in found if name.startswith(_GROUP)}
        return columns | ({"groups": _as_json(dimensions, columns.get("groups"))} if dimensions else {})


def _missing(headers: Mapping[str, Sequence[str]], name: str, flags: str) -> InputError:
    found = ", ".join(dict.fromkeys(header[:40] for own in headers.values() for header in own[:60] if header)) or "none"
    return InputError(f"{', '.join(headers)}: no column {name!r}. Columns found: {found}. Name yours with {flags}")


def _as_json(dimensions: dict[str, pl.Series], written: pl.Series | None) -> pl.Series:
    """Group columns as JSON objects, added to those already written. Equal rows share their text."""
    columns = pl.DataFrame({str(i): column for i, column in enumerate(dimensions.values())})
    distinct = columns.unique()
    objects = (
        msgspec.json.encode({name: group for name, group in zip(dimensions, row, strict=True) if group})
        for row in distinct.rows()
    )
    distinct = distinct.with_columns(json=pl.Series(list(objects), dtype=pl.Binary).cast(pl.String))
    text = columns.join(distinct, on=columns.columns, maintain_order="left")["json"]
    if written is None:
        return text
    both = text.str.strip_suffix("}") + "," + written.str.strip_prefix("{")
    return text.zip_with(written.str.contains(r"^(null|\{\s*\})?$"), written.zip_with(text == "{}", both))


def _melt(wide: pl.DataFrame, roles: list[str]) -> pl.DataFrame:
    """An event for each filled score cell. A row with none keeps one, to be refused."""
    reads = []
    for role in roles:
        own = {name: f"{role}_{name}" for name in PER_READ if f"{role}_{name}" in wide.columns}
        # A plain `rater`, `code` or `seconds` column can only be the first human's.
        shared = {name: pl.lit("") for name in ("rater", "code", "seconds") if role != "h1"}
        score = pl.col(role) if role in wide.columns else pl.lit("")
        reads.append(
            wide.with_columns(**(shared | own), role=pl.lit(role), score=score).select("at", "problem", *FIELDS)
        )
    filled = pl.concat(reads).filter((pl.col("score") != "") | (pl.col("code") != ""))
    return pl.concat([filled, reads[0].filter(~pl.col("at").is_in(filled["at"].implode()))]).sort(
        "at", maintain_order=True
    )
