"""A simulated examination of patient management, at the sizes of the weighting study, with a harsh physician.

Its cases are variants of the example rubrics. Each has true weights of its own, which the physicians follow.
"""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from scorers import rubric
from scorers.categories import CATEGORIES, WORTH, Floats, worth
from scorers.classification import Classifier, count
from scorers.rubric import EXAMPLES, Rubric
from streams.errors import InputError
from streams.events.text import rfc3339
from streams.files import export
from streams.scale import Scale

SCALE = Scale(1, 9)
SET_SIZE = 6
SET_CANDIDATES = (739, 771, 767)
EXPERTS = (3, 5)  # for each rated record
TRUE_SD, READ_SD, SEVERITY_SD, SHIFT = 1.5, 0.8, 0.08, -1.2  # in points
COUNTED_SHARE = 0.8  # of the variance of true ratings; physicians also see what no count shows
ADMINISTRATION = "2026"
SITTING, RATING_STARTS = datetime(2026, 3, 7, 8, tzinfo=UTC), datetime(2026, 3, 9, 8, tzinfo=UTC)
CONFIG = f"""\
scale = "{SCALE}"

[thresholds] # physicians scatter more than the defaults assume
bias = 0.7
mean_diff = 0.4
smd = 0.25
h1_h2_smd = 0.25
"""

col = pl.col


@dataclass(frozen=True)
class CaseSimulation:
    seed: int = 0
    cases: int = 18  # in sets of six
    rated: int | None = None  # records of each case that physicians rate; 230 to 250 unless given
    candidates: int | None = None  # who take each whole set, unrated; about 750 unless given
    raters: int = 24
    harsh: int = 1
    actions: int = 40  # in a record, on average
    spread: float = 0.6  # the SD of the logarithm of a weight, from case to case
    contrary: float = 0.0  # the share of true weights whose sign is against the rubric

    def __post_init__(self) -> None:
        if self.cases < 1 or min(self.seed, self.harsh, self.rated or 0, self.candidates or 0) < 0:
            raise InputError("a simulation needs a case, and no number can be negative")
        if self.raters < max(EXPERTS[1], self.harsh) or self.rated == self.candidates == 0:
            raise InputError(f"a simulation needs records, and at least {EXPERTS[1]} raters and all who are planted")

    @cached_property
    def rubrics(self) -> dict[str, Rubric]:
        examples = list(rubric.load(EXAMPLES).values())
        chosen = (examples[i % len(examples)] for i in range(self.cases))
        names = ((f"{each.case}-{i // len(examples) + 1}", each) for i, each in enumerate(chosen))
        return {name: replace(each, case=name) for name, each in names}

    @property
    def planted(self) -> list[str]:
        return self._panel.filter("harsh")["rater"].to_list()

    def records(self) -> pl.DataFrame:
        return self._world.select(
            "record", "case", "candidate", "actions", administration=pl.lit(ADMINISTRATION), time=_times(SITTING, 1)
        )

    def table(self) -> pl.DataFrame:
        """For fitting: counts, each expert's rating, and as the `criterion`, a multiple-choice score."""
        return self._world.select("record", "case", "candidate", *CATEGORIES, r"^rating_\d$", "criterion")

    def ratings(self) -> pl.DataFrame:
        """The physicians' ratings as score events, in a random order."""
        reads = (
            self._world.select(response="record", item="case", rater=f"rater_{i}", score=f"rating_{i}")
            for i in range(1, EXPERTS[1] + 1)
        )
        events = (
            pl.concat(reads)
            .drop_nulls("score")
            .with_columns(administration=pl.lit(ADMINISTRATION), role=pl.lit("human"))
        )
        return events[np.random.default_rng([self.seed, 3]).permutation(events.height)].with_columns(
            time=_times(RATING_STARTS, 10)
        )

    def write(self, folder: Path) -> None:
        (rules := folder / "rubrics").mkdir(parents=True, exist_ok=True)
        (rules / "generic.toml").write_bytes((EXAMPLES / "generic.toml").read_bytes())
        for name in self.rubrics:
            example = name.rpartition("-")[0]
            text = (EXAMPLES / f"{example}.toml").read_text()
            (rules / f"{name}.toml").write_text(text.replace(f'case = "{example}"', f'case = "{name}"'))
        for name, frame in (
            ("cases.jsonl", self.records()),
            ("table.csv", self.table()),
            ("ratings.csv", self.ratings()),
        ):
            export.write(folder / name, [frame])
        (folder / "raterwatch.toml").write_text(CONFIG)
        raters = [{"rater": name, "kind": "harsh", "shift": SHIFT} for name in self.planted]
        truth = {"simulated": True, "seed": self.seed, "scale": str(SCALE), "raters": raters}
        (folder / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")

    @cached_property
    def _panel(self) -> pl.DataFrame:
        rng = np.random.default_rng([self.seed, 0])
        harsh = rng.permutation(self.raters) < self.harsh
        names = [f"p{i:02}" for i in range(1, self.raters + 1)]
        return pl.DataFrame(
            {"rater": names, "harsh": harsh, "severity": rng.normal(0, SEVERITY_SD, self.raters) + SHIFT * harsh}
        )

    @cached_property
    def _world(self) -> pl.DataFrame:
        classifier = Classifier(self.rubrics.values())
        usual = worth(CATEGORIES) * np.random.default_rng([self.seed, 4]).lognormal(0, 0.3, len(CATEGORIES))
        return pl.concat(self._case(number, name, classifier, usual) for number, name in enumerate(self.rubrics))

    def _case(self, number: int, name: str, classifier: Classifier, usual: Floats) -> pl.DataFrame:
        rng, group = np.random.default_rng([self.seed, 1, number]), number // SET_SIZE
        whole = SET_CANDIDATES[group % len(SET_CANDIDATES)] if self.candidates is None else self.candidates
        rated = int(rng.integers(230, 251)) if self.rated is None else self.rated
        # The candidates of a set are the same people in each of its cases.
        takers = np.random.default_rng([self.seed, 2, group]).normal(size=(3, whole))
        ability, eagerness, luck = np.hstack([rng.normal(size=(3, rated)), takers])
        size = rated + whole
        actions = self._actions(rng, self.rubrics[name], 0.45 * ability + 0.9 * rng.normal(size=size), eagerness)
        counts = count(classifier.classify(pl.Series([name] * size), actions), size)[:, : len(CATEGORIES)]
        signs = np.where(rng.random(len(usual)) < self.contrary, -1, 1)
        merit = counts @ (usual * signs * rng.lognormal(0, self.spread, len(usual)))
        merit = (merit - merit.mean()) / (merit.std() or 1)
        true = 5 + TRUE_SD * (COUNTED_SHARE**0.5 * merit + (1 - COUNTED_SHARE) ** 0.5 * rng.normal(size=size))

        raters = rng.random((size, self.raters)).argsort(1)[:, : EXPERTS[1]]
        reads = true[:, None] + self._panel["severity"].to_numpy()[raters] + rng.normal(0, READ_SD, raters.shape)
        experts = rng.integers(EXPERTS[0], EXPERTS[1] + 1, size) * (np.arange(size) < rated)
        reads = np.where(np.arange(EXPERTS[1]) < experts[:, None], reads.round().clip(SCALE.low, SCALE.high), np.nan)
        candidates = [f"r{number + 1}-{i + 1}" for i in range(rated)] + [f"s{group + 1}-{i + 1}" for i in range(whole)]
        logs = actions.group_by("row", maintain_order=True).agg(actions=pl.struct("action", "minute"))
        return pl.DataFrame(counts, CATEGORIES, orient="row").with_columns(
            *(pl.Series(f"rating_{i}", each).cast(pl.Int8, strict=False) for i, each in enumerate(reads.T, 1)),
            *(self._panel["rater"].gather(each).alias(f"rater_{i}") for i, each in enumerate(raters.T, 1)),
            record=pl.Series(candidates) + f"-{name}",
            case=pl.lit(name),
            candidate=pl.Series(candidates),
            actions=logs["actions"],
            criterion=pl.Series(500 + 60 * ability + 80 * luck).round().cast(pl.Int32),
        )

    def _actions(self, rng: np.random.Generator, rules: Rubric, skill: Floats, eagerness: Floats) -> pl.DataFrame:
        """Skilled candidates order more of what helps, and sooner. Neutral actions fill the record."""
        table = rules.table.sort("name").with_columns(worth=col("category").replace_strict(WORTH))
        credits = table.filter(col("worth") != 0).group_by("credit", maintain_order=True)
        choices = credits.agg("name", col("worth", "generic").first(), col("deadline").first().fill_null(60))
        value, generic, deadline = (choices[name].to_numpy() for name in ("worth", "generic", "deadline"))
        ease = np.where(value > 0, 0.5, np.where(generic, -2.9 + 0.8 * value, -2.5)) + rng.normal(0, 0.6, len(value))
        odds = ease + 0.7 * np.sign(value) * skill[:, None] + 0.25 * eagerness[:, None]
        row, choice = np.nonzero(rng.logistic(size=odds.shape) < odds)
        minute = deadline[choice] * rng.lognormal(-0.6 - 0.2 * skill[row], 0.6)
        names = choices["name"].gather(choice)
        ordered = names.list.get(pl.Series(rng.integers(names.list.len().to_numpy())))
        neutral = table.filter(worth=0)["name"]
        filler = np.repeat(
            np.arange(len(skill)), 1 + rng.poisson(max(self.actions - 1 - len(row) / len(skill), 0), len(skill))
        )
        columns = {
            "row": pl.Series(np.concatenate([row, filler]), dtype=pl.UInt32),
            "action": pl.concat([ordered, neutral.gather(rng.integers(len(neutral), size=len(filler)))]),
            "minute": np.concatenate([minute, rng.lognormal(3.5, 1, len(filler))]).round().astype(int),
        }
        return pl.DataFrame(columns).sort("row", "minute", maintain_order=True)


def _times(start: datetime, seconds_apart: int) -> pl.Expr:
    return rfc3339((int(start.timestamp()) + pl.int_range(pl.len()) * seconds_apart) * 10**6)
