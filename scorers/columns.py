"""Which column of a table is which: ids, counts or features, and ratings."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse

import polars as pl

from scorers import documents
from scorers.categories import COUNTED, NEUTRAL, UNKNOWN, WEIGHTED
from scorers.records import IDS, LARGEST_VALUE, MOST_FEATURES
from streams.errors import InputError
from streams.events.schema import DEFAULT
from streams.events.text import number
from streams.files import spelling
from streams.files.sheet import Sheet, plain

FIELDS = (*IDS, "rating", "criterion", "action", "minute", "time", "rubric", *COUNTED)
RATING = re.compile(r"rating(_?\d+)?")
GROUP = "groups."
_RECORD = ("record_id", "id", "response", "response_id")  # other headers for `record`
_WRITTEN = ("score", "machine", "code", "needs_review", "review", "unknown_actions", "model", "cluster")  # by us

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Columns:
    """What a user says about their table."""

    names: Mapping[str, str] = field(default_factory=dict)  # field to header
    features: Sequence[str] = ()  # instead of the categories
    more: Sequence[str] = ()  # features that are read but not weighted
    groups: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in self.names:
            if name not in FIELDS and not RATING.fullmatch(name):
                raise InputError(f"--column: {name!r} is not a field{documents.suggest(name, list(FIELDS))}")
        if len(set(map(plain, self.features))) < len(self.features) or len(self.features) > MOST_FEATURES:
            raise InputError(f"--features: name each feature once, and at most {MOST_FEATURES:,}")
        taken = {*IDS, "problem", "criterion", *map(plain, self.names.values())}
        for name in *self.features, *self.more:  # Polars would read * and ^...$ as patterns
            if plain(name) in taken or RATING.fullmatch(plain(name)) or re.fullmatch(r"\*?|\^.*\$", plain(name)):
                raise InputError(f"{name!r} cannot be the name of a feature")

    def within(self, sheet: Sheet) -> "Columns":
        """Without the names that are meant for another file."""
        return replace(self, names={name: own for name, own in self.names.items() if sheet.find(own) is not None})

    def knows(self, header: str) -> bool:
        name, own = plain(header), map(plain, (*self.names.values(), *self.features, *self.more, *self.groups))
        return name in (*FIELDS, *_RECORD) or name in own or name.startswith(GROUP) or bool(RATING.fullmatch(name))

    def find(self, sheet: Sheet, name: str) -> pl.Series | None:
        if (found := sheet.find(self.names.get(name, name))) is None and name in self.names:
            raise self.missing(sheet, name)
        return None if found is None else found.alias(name)

    def ids(self, sheet: Sheet) -> pl.DataFrame:
        """Without a column for it, a record is its row, and all records are of one case."""
        unread = (plain(header).split("_") for header in filterfalse(self.knows, sheet.headers))
        if self.find(sheet, "case") is None and any({"case", "caseid"} & set(words) for words in unread):
            raise self.missing(sheet, "case")
        ours = _WRITTEN if {"needs_review", "cluster"} & set(sheet.headers) else ()
        if unused := [header[:40] for header in filterfalse(self.knows, sheet.headers) if header not in ("", *ours)]:
            log.info("%s: these columns are in no score: %s", sheet.name, ", ".join(unused[:60]))
        absent = {"record": pl.lit(sheet.rows.cast(pl.String)), "case": pl.lit(DEFAULT)}
        ids = pl.DataFrame({"row": sheet.rows, "problem": sheet.problems})
        for name in IDS:
            columns = (self.find(sheet, each) for each in (name, *(_RECORD if name == "record" else ())))
            found = next((column for column in columns if column is not None), None)
            if found is not None and name in ("candidate", "administration"):
                found = found.set(spelling.is_missing(found), "")
            ids = ids.with_columns(**{name: absent.get(name, pl.lit("")) if found is None else found})
        return ids

    def missing(self, sheet: Sheet, name: str) -> InputError:
        found = ", ".join(header[:40] for header in sheet.headers[:60] if header) or "none"
        hint = f". Name yours with --column {name}=NAME" if name in FIELDS else ""
        if name in ("action", "beneficial") and name not in self.names:
            hint = (
                ". An action log needs --column action=NAME. A table needs a column for each category, or"
                " `model fit --features A,B,C` to name others"
            )
        return InputError(f"{sheet.name}: no column {self.names.get(name, name)!r}. Columns found: {found}{hint}")

    def measured(self, sheet: Sheet) -> list[str]:
        """The features to weigh: those named, or else the categories that the sheet has."""
        if self.features:
            names = (plain(name) if plain(name) in COUNTED else name for name in self.features)
            return [name for name in names if name not in (NEUTRAL, UNKNOWN)]
        if not (found := self.categories(sheet)):
            raise self.missing(sheet, "beneficial")
        return found

    def categories(self, sheet: Sheet) -> list[str]:
        """One without a column counts 0, so a header that looks like its name is taken for a slip."""
        found = [name for name in WEIGHTED if self.find(sheet, name) is not None]
        for header in filterfalse(self.knows, sheet.headers):
            if hint := documents.suggest(plain(header), [name for name in WEIGHTED if name not in found], 0.85):
                raise InputError(f"{sheet.name}: the column {header!r} is not a category{hint}")
        return found

    def numbers(self, sheet: Sheet, name: str) -> tuple[pl.Series, pl.Series]:
        """A column's numbers, null for a gap, and the problem with each cell that is neither."""
        if (text := self.find(sheet, name)) is None:
            raise self.missing(sheet, name)
        text = text.set(spelling.is_missing(text), "")
        values = pl.select(number(pl.lit(spelling.numbers(text, sheet.separator)))).to_series().alias(name)
        wrong = (text != "") & ~(values.abs() <= LARGEST_VALUE).fill_null(False)
        reason = f"{name}: '" + text.str.head(40).str.replace_all(r"\s", " ") + "' is not a number within ±1e12"
        return values, reason.set(~wrong, None)

    def ratings(self, sheet: Sheet) -> list[str]:
        """The experts' own columns if there are any, since `rating` beside them is their mean."""
        found = [name for name in self.names if RATING.fullmatch(name)]
        found = found or [name for name in dict.fromkeys(map(plain, sheet.headers)) if RATING.fullmatch(name)]
        return [name for name in found if name != "rating"] or found
