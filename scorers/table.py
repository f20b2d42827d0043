"""A table for fitting: each record's counts or features, and its mean expert rating."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from scorers.categories import COUNTED, Floats
from scorers.columns import Columns
from scorers.model import Filter
from scorers.records import IDS
from scorers.strategies import Case
from streams.errors import InputError
from streams.files.sheet import Sheet
from streams.monitor.programme import Programme
from streams.monitor.text import Check, id_checks, problems
from streams.stats.scale import Scale

col = pl.col


@dataclass(frozen=True)
class Table:
    name: str
    records: pl.DataFrame  # row, IDS, rating, reads (the ratings behind that mean) and criterion
    features: Sequence[str]
    x: Floats
    scales: dict[str, Scale]
    filters: tuple[Filter, ...]
    filtered: int  # records that a filter caught, which are not in `records`

    @cached_property
    def cases(self) -> list[Case]:
        """In order of name and record, so that no seeded draw depends on the order of the rows."""
        y = self.records["rating"].fill_null(np.nan).to_numpy()
        ordered = self.records.with_row_index("at").sort("case", "administration", "record")
        members = ordered.group_by("case", maintain_order=True).agg("at")
        return [Case(name, at := np.array(rows), self.x[at], y[at]) for name, rows in members.iter_rows()]


def read(sheet: Sheet, columns: Columns, programme: Programme, filters: Sequence[Filter] = ()) -> Table:
    """Stops at a bad row: weights from whichever rows happened to be readable would mislead."""
    features, experts = columns.measured(sheet), columns.ratings(sheet)
    records = columns.ids(sheet)
    if records.is_empty() or not features:
        raise InputError(f"{sheet.name}: has a header but no rows" if features else "--features: neutral never counts")
    needed = list(dict.fromkeys([*features, *columns.more]))
    outside = ["criterion"] if columns.find(sheet, "criterion") is not None else []
    values = {}
    for name in *needed, *experts, *outside:
        values[name], unreadable = columns.numbers(sheet, name)
        records = records.with_columns(col("problem").fill_null(unreadable))
    caught = np.zeros(records.height, bool)
    for rule in filters:
        caught |= rule.catches(values[rule.feature].fill_null(np.nan).to_numpy())
    scales = {name: scale for name in records["case"].unique() if (scale := _scale(programme, name))}
    checks = [
        *(Check(name, col(name) == "", "is missing") for name in ("record", "case")),
        *(check for name in IDS for check in id_checks(name)),
        Check(
            "record",
            ~pl.struct("record", "case", "administration").is_first_distinct(),
            "is in its case twice; give further ratings as rating_1, rating_2, ...",
        ),
        *(Check(name, col(name).is_null() & ~pl.Series(caught), "is empty; write 0 for none") for name in needed),
        *(Check(name, (col(name) < 0) | (col(name) % 1 != 0), "is not a count") for name in needed if name in COUNTED),
    ]
    for scale in set(scales.values()):
        members = col("case").is_in([name for name in scales if scales[name] == scale])
        checks += [
            Check(name, members & ~col(name).is_between(scale.low, scale.high), f"is outside the scale {scale}")
            for name in experts
        ]
    found = problems(records.with_columns(values.values()), checks)
    if (bad := found.is_not_null().arg_true()).len():
        more = f" ({len(bad):,} rows have a problem)" if len(bad) > 1 else ""
        raise InputError(f"{sheet.name}, row {records['row'][bad[0]]}: {found[bad[0]]}{more}")
    if caught.all():
        raise InputError(f"{sheet.name}: the filters catch every record")
    ratings = [pl.lit(values[name]) for name in experts] or [pl.lit(None, pl.Float64)]
    records = records.drop("problem").with_columns(
        rating=pl.mean_horizontal(ratings),
        reads=pl.sum_horizontal(each.is_not_null() for each in ratings),
        criterion=values["criterion"] if outside else pl.lit(None, pl.Float64),
    )
    x = np.column_stack([values[name].to_numpy() for name in features])[~caught]
    return Table(sheet.name, records.filter(~caught), features, x, scales, tuple(filters), int(caught.sum()))


def _scale(programme: Programme, case: str) -> Scale | None:
    return (case in programme.items and programme.items[case].scale) or programme.scale
