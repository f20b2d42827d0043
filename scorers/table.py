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
from streams.config import Config
from streams.errors import InputError
from streams.events.text import Check, id_checks, problems
from streams.files.sheet import Sheet
from streams.scale import Scale

col = pl.col


@dataclass(frozen=True)
class Table:
    name: str
    records: pl.DataFrame  # row, IDS, rating, reads (the ratings behind that mean), criterion and rubric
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


def read(
    sheet: Sheet, columns: Columns, config: Config, filters: Sequence[Filter] = (), ratings: Sheet | None = None
) -> Table:
    """Stops at a bad row: weights from whichever rows happened to be readable would mislead."""
    given, columns = columns, columns.within(sheet) if ratings else columns
    features, experts = columns.measured(sheet), [] if ratings else columns.ratings(sheet)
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
    scales = {name: scale for name in records["case"].unique() if (scale := _scale(config, name))}
    checks = [
        *(Check(name, col(name) == "", "is missing") for name in ("record", "case")),
        *(check for name in IDS for check in id_checks(name)),
        Check(
            "record",
            ~pl.struct("record", "case", "administration").is_first_distinct(),
            "is in its case twice; give further ratings as rating_1, rating_2, ..., or with --ratings FILE",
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
    _stop_at_problems(sheet, records["row"], problems(records.with_columns(values.values()), checks))
    if caught.all():
        raise InputError(f"{sheet.name}: the filters catch every record")
    rubric = columns.find(sheet, "rubric")
    reads = [pl.lit(values[name]) for name in experts] or [pl.lit(None, pl.Float64)]
    records = records.drop("problem").with_columns(
        rating=pl.mean_horizontal(reads),
        reads=pl.sum_horizontal(each.is_not_null() for each in reads),
        rubric=pl.lit("") if rubric is None else rubric,
        criterion=values["criterion"] if outside else pl.lit(None, pl.Float64),
    )
    if ratings:
        records = _rated(records, ratings, given, scales)
    x = np.column_stack([values[name].to_numpy() for name in features])[~caught]
    return Table(sheet.name, records.filter(~caught), features, x, scales, tuple(filters), int(caught.sum()))


def _rated(records: pl.DataFrame, sheet: Sheet, given: Columns, scales: dict[str, Scale]) -> pl.DataFrame:
    """The records with the ratings of another table, which has a row for each record or for each rating."""
    columns = given.within(sheet)
    if not (experts := columns.ratings(sheet)):
        raise given.missing(sheet, "rating")
    keys = ["record", *(name for name in ("case", "administration") if columns.find(sheet, name) is not None)]
    rows = columns.ids(sheet).select("row", "problem", *keys)
    rows = pl.concat(
        rows.with_columns(col("problem").fill_null(unreadable), rating=values)
        for values, unreadable in (columns.numbers(sheet, name) for name in experts)
    ).with_row_index("read")
    own = records.with_row_index("at").select("at", *keys, of="case")
    rows = rows.join(own, on=keys, how="left", maintain_order="left")
    checks = [
        Check("record", col("at").is_null(), "is not in the table"),
        Check("record", col("read").is_duplicated(), "is in several cases; add a column `case`"),
        *(
            Check(
                "rating",
                (col("of") == case) & ~col("rating").is_between(each.low, each.high),
                f"is outside the scale {each}",
            )
            for case, each in scales.items()
        ),
    ]
    _stop_at_problems(sheet, rows["row"], problems(rows, checks))
    means = rows.group_by("at").agg(col("rating").mean(), reads=col("rating").count())
    rated = records.drop("rating", "reads").with_row_index("at").join(means, on="at", how="left", maintain_order="left")
    return rated.drop("at").with_columns(col("reads").fill_null(0))


def _stop_at_problems(sheet: Sheet, rows: pl.Series, found: pl.Series) -> None:
    if (bad := found.is_not_null().arg_true()).len():
        more = f" ({count:,} rows have a problem)" if (count := rows[bad].n_unique()) > 1 else ""
        raise InputError(f"{sheet.name}, row {rows[bad[0]]}: {found[bad[0]]}{more}")


def _scale(config: Config, case: str) -> Scale | None:
    return (case in config.items and config.items[case].scale) or config.scale
