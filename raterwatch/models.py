"""Weight models from Python: fit them, and choose the records and features to fit them on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl

from raterwatch import settings
from raterwatch.sources import Source, sheets
from scorers import features as feature_figures
from scorers import fitting, rubric, sampling, shelf, table
from scorers.columns import Columns
from scorers.model import STRATEGIES, Filter, Model, Strategy
from scorers.strategies import SMALL_SAMPLE, check_draw
from streams.errors import InputError

Names = Sequence[str] | str  # as text, parted by commas


class Models(Mapping[str, Model]):
    """Each case's model. `skipped` says why any other case of the table has none."""

    def __init__(self, models: Iterable[Model], skipped: Mapping[str, str] | None = None) -> None:
        self._models, self.skipped = {model.case: model for model in models}, dict(skipped or {})

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        models, faults = shelf.read_models(Path(folder))
        if faults or not models:
            raise InputError(faults[0] if faults else f"{folder}: has no model file; `model fit --out` writes them")
        return cls(models.values())

    def save(self, folder: str | Path) -> list[Path]:
        return [model.save(Path(folder)) for model in self.values()]

    @property
    def weights(self) -> pl.DataFrame:
        """A row for each case and feature."""
        rows = [{"case": case, **msgspec.structs.asdict(term)} for case, model in self.items() for term in model.terms]
        return pl.DataFrame(rows, infer_schema_length=None)

    def __getitem__(self, case: str) -> Model:
        return self._models[case]

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    def __repr__(self) -> str:
        return f"Models({ {case: model.version for case, model in self.items()} })"


def fit(
    source: Source,
    strategy: str = "regression",
    *,
    rubrics: str | Path | None = None,
    size: int | None = None,
    seed: int = 0,
    **reading: Any,
) -> Models:
    """Fit a model for each case of a table: a file, a Polars or pandas frame, or a list of dicts.

    `rubrics` is the folder whose identity the models freeze, and `size` caps the ratings that `small-sample` (90)
    and `pooled` (no cap) take from a case. `reading` is `features`, `columns`, `filters`, `scale`,
    `config`, and `ratings` if those are in a table of their own.

    >>> models = fit(pl.DataFrame({"words": [10, 20, 30], "rating": [1, 2, 3]}), features="words")
    >>> round(models["default"].weights["words"], 6)
    0.1
    """
    rules = None if rubrics is None else rubric.load(Path(rubrics))
    return Models(*fitting.fit(read_table(source, **reading), named(strategy), rules, size, seed))


def sample(source: Source, size: int = SMALL_SAMPLE, *, seed: int = 0, **reading: Any) -> pl.DataFrame:
    """The records of each case for experts to rate, each with its `cluster` and its counts."""
    check_draw(size, seed)
    found, parts = read_table(source, **reading), []
    for case in found.cases:
        everyone, rng = np.ones((1, len(case.y)), bool), sampling.generator(seed, case.name, "sample")
        labels = sampling.cluster(case.x, everyone, min(sampling.CLUSTERS, size), rng)
        chosen = sampling.draw(labels, everyone, size, rng)[0]
        ids = found.records[case.rows[chosen]].select("record", "case", "candidate", "administration", "rubric")
        counts = pl.DataFrame(case.x[chosen], list(found.features), orient="row")
        parts.append(ids.with_columns(cluster=labels[0, chosen] + 1).with_columns(counts))
    chosen_rows: pl.DataFrame = pl.concat(parts)
    unused = [name for name in ("candidate", "administration", "rubric") if (chosen_rows[name] == "").all()]
    whole = [name for name in found.features if (chosen_rows[name] % 1 == 0).all()]
    return chosen_rows.drop(unused).cast(dict.fromkeys(whole, pl.Int64))


def feature_table(source: Source, **reading: Any) -> pl.DataFrame:
    """Each feature's mean, SD, skew, correlation `r` with the rating, and `correlations` with the others."""
    return feature_figures.describe(read_table(source, **reading))


def read_table(
    source: Source,
    *,
    features: Names = (),
    columns: Mapping[str, str] | None = None,
    filters: Names = (),
    ratings: Source | None = None,
    config: str | Path | settings.Settings | None = None,
    **options: Any,
) -> table.Table:
    rules = list(map(Filter.parse, split(filters)))
    layout = Columns(columns or {}, split(features), [rule.feature for rule in rules])
    (sheet,) = sheets([source], layout.knows)
    config = config if isinstance(config, settings.Settings) else settings.load(config, options)
    rated = None if ratings is None else next(iter(sheets([ratings], layout.knows, "ratings")))
    return table.read(sheet, layout, config, rules, rated)


def named(strategy: str) -> Strategy:
    if strategy not in STRATEGIES:
        raise InputError(f"strategy: {strategy!r} is not one of {', '.join(STRATEGIES)}")
    return strategy


def split(names: Names) -> list[str]:
    return [name.strip() for name in (names.split(",") if isinstance(names, str) else names) if name.strip()]
