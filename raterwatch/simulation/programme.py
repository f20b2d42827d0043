"""A simulated speaking test, shaped like the one in the monitoring paper, with planted faults.

The model is written in points of a 1-4 scale, and stretched to any other.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streams.errors import InputError
from streams.events.text import HOUR
from streams.scale import Scale

# Language: candidates in an eastern and in a western sitting (per 1,000), mean true score, and how
# far the engine falls short for reasons other than its narrow spread.
LANGUAGES = {
    "Arabic": (50, 80, 2.58, 0.00),
    "Chinese": (490, 60, 2.42, -0.14),
    "English": (8, 15, 3.30, 0.16),
    "Farsi": (8, 12, 2.75, 0.00),
    "French": (10, 95, 2.98, 0.10),
    "German": (8, 120, 3.34, 0.24),
    "Hindi": (14, 9, 3.00, -0.03),
    "Indonesian": (14, 6, 2.65, 0.00),
    "Italian": (4, 25, 2.95, 0.16),
    "Japanese": (155, 30, 2.30, 0.05),
    "Korean": (160, 40, 2.55, 0.00),
    "Portuguese": (10, 78, 2.80, 0.12),
    "Russian": (5, 18, 2.95, 0.16),
    "Spanish": (35, 300, 2.70, 0.00),
    "Telugu": (14, 7, 2.80, -0.02),
    "Turkish": (15, 105, 2.58, 0.01),
}
WESTERN = (False, False, True, True, True, False, True, False, True, False)
ITEM_GAPS = (0.10, 0.08, -0.05, -0.05, -0.04, -0.04)  # humans are kinder than the engine on independent items
MEAN, ABILITY_SD, TASK_SD, ENGINE_SLOPE, ENGINE_SD, READ_SD, SEVERITY_SD = (2.65, 0.57, 0.28, 0.75, 0.08, 0.22, 0.04)
# A habit's raters: the SD of a read, how much of a response's distance from the mean they see, and their pace.
HABITS = {"erratic": (0.85, 1.0, 1.0), "central": (0.15, 0.25, 1.0), "fast": (READ_SD, 1.0, 0.2)}
SECONDS, SECONDS_LOG_SD = 70, 0.35
LAST_SITTING = datetime(2026, 3, 7, 8, tzinfo=UTC)
ENGINE_HOURS, SCORING_HOURS = 6, 72
_RFC3339 = "%Y-%m-%dT%H:%M:%SZ"

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Simulation:
    seed: int = 0
    administrations: int = 10
    candidates: int = 1100  # in each administration
    items: int = 6
    raters: int = 210
    double_scored: float = 0.10
    scale: Scale = Scale(1, 4)  # noqa: RUF009
    harsh: int = 3
    lenient: int = 3
    drifting: int = 2
    shift: float = 0.5  # of each planted rater, in points of a 1-4 scale
    erratic: int = 0
    central: int = 0
    fast: int = 0  # with any of these, every read has a reading time
    seeded: float = 0.0  # the share of responses that have an expert's score
    engine_shift: float = 0.0  # added to the engine's scores from the middle administration on, in the same points
    shifted_item: int | None = None  # from 1; without it, the engine shifts on every item

    def __post_init__(self) -> None:
        if min(self.administrations, self.candidates, self.items) < 1 or self.raters < 3:
            raise InputError("a simulation needs an administration, a candidate, an item and three raters")
        if min(self.seed, *self._kinds.values()) < 0 or not (0 <= self.double_scored <= 1 and 0 <= self.seeded <= 1):
            raise InputError(
                "the seed and the planted raters cannot be negative, and double_scored and seeded are from 0 to 1"
            )
        if self.shifted_item is not None and not 1 <= self.shifted_item <= self.items:
            raise InputError(f"the shifted item must be from 1 to {self.items}")
        if sum(self._kinds.values()) > self.raters:
            raise InputError(f"more raters are planted than the {self.raters} that there are")

    def events(self) -> Iterator[pl.DataFrame]:
        """Each administration's score events, in time order."""
        return map(self._administration, range(self.administrations))

    def truth(self) -> dict[str, object]:
        truth = {"simulated": True, "seed": self.seed, "scale": str(self.scale), "raters": self.planted().to_dicts()}
        if self.engine_shift:
            truth["engine"] = {
                "shift": self.engine_shift * self._stretch,
                "item": self.shifted_item and str(self.shifted_item),
                "since": f"{self._sitting(self.administrations // 2):{_RFC3339}}",
            }
        return truth

    def planted(self) -> pl.DataFrame:
        return self._panel.filter((pl.col("shift") != 0) | pl.col("kind").is_in(list(HABITS))).select(
            "rater",
            "kind",
            shift=pl.col("shift") * self._stretch,
            since=pl.from_epoch("since", "us").dt.to_string(_RFC3339),
        )

    @property
    def _kinds(self) -> dict[str, int]:
        return {kind: getattr(self, kind) for kind in ("harsh", "lenient", "drifting", *HABITS)}

    @property
    def _stretch(self) -> float:
        return (self.scale.high - self.scale.low) / 3

    def _sitting(self, number: int) -> datetime:
        return LAST_SITTING - timedelta(weeks=self.administrations - 1 - number)

    @cached_property
    def _panel(self) -> pl.DataFrame:
        rng = np.random.default_rng([self.seed, 0])
        kinds = [kind for kind, count in self._kinds.items() for _ in range(count)]
        signs = [-1] * self.harsh + [1] * self.lenient + [(-1) ** i for i in range(self.drifting)]
        fair = self.raters - len(kinds)
        start, middle = (self._sitting(number).timestamp() * 1e6 for number in (0, self.administrations // 2))
        onset = middle + (ENGINE_HOURS + SCORING_HOURS / 2 * (self.administrations % 2)) * HOUR
        kinds, shifts = kinds + ["fair"] * fair, np.array(signs + [0] * (self.raters - len(signs))) * self.shift
        sd, reach, pace = np.array([HABITS.get(kind, (READ_SD, 1.0, 1.0)) for kind in kinds]).T
        panel = pl.DataFrame({"kind": kinds, "shift": shifts, "sd": sd, "reach": reach, "pace": pace})
        return panel[rng.permutation(self.raters)].with_columns(
            rater=pl.format("r{}", pl.int_range(1, self.raters + 1).cast(pl.String).str.zfill(3)),
            severity=rng.normal(0, SEVERITY_SD, self.raters),
            since=pl.when(kind="drifting").then(onset).otherwise(start).cast(pl.Int64),
        )

    def _administration(self, number: int) -> pl.DataFrame:
        rng = np.random.default_rng([self.seed, 1, number])
        east, west, means, gaps = np.array(list(LANGUAGES.values())).T
        shares = west if WESTERN[number % len(WESTERN)] else east
        size = self.candidates * self.items
        candidate, item = np.divmod(np.arange(size), self.items)
        language = rng.choice(len(LANGUAGES), self.candidates, p=shares / shares.sum())[candidate]
        true = means[language] + rng.normal(0, ABILITY_SD, self.candidates)[candidate] + rng.normal(0, TASK_SD, size)
        item_gap = np.resize(ITEM_GAPS, self.items) + rng.normal(0, 0.04, self.items)
        engine = MEAN + ENGINE_SLOPE * (true - MEAN) - gaps[language] - item_gap[item] + rng.normal(0, ENGINE_SD, size)
        if number >= self.administrations // 2:
            engine += self.engine_shift * (True if self.shifted_item is None else item + 1 == self.shifted_item)

        opens = int(self._sitting(number).timestamp() * 1e6)
        scored = opens + candidate * (ENGINE_HOURS * HOUR // self.candidates)
        first_time = opens + ENGINE_HOURS * HOUR + rng.integers(SCORING_HOURS * HOUR, size=size)
        second_time, third_time = first_time + rng.integers(HOUR, 4 * HOUR, (2, size)).cumsum(axis=0)
        first_rater = rng.integers(self.raters, size=size)
        # Two distinct steps round the panel give three distinct raters.
        step = rng.integers(1, self.raters - 1, size=size)
        second_rater, third_rater = (first_rater + step) % self.raters, (first_rater + step + 1) % self.raters
        first, second, third = (
            self._read(rng, true, rater, time)
            for rater, time in ((first_rater, first_time), (second_rater, second_time), (third_rater, third_time))
        )
        doubled = rng.random(size) < self.double_scored
        disputed = doubled & (np.abs(first - second) > self._stretch)

        name = pl.format("c{}", pl.lit(pl.Series(candidate + number * self.candidates + 1)))
        responses = pl.select(item=pl.Series(item + 1).cast(pl.String), candidate=name).select(
            "item",
            response=pl.format("{}-{}", "candidate", "item"),
            administration=pl.lit(self._sitting(number).date().isoformat()),
            candidate="candidate",
            language=pl.Series(list(LANGUAGES)).gather(language),
        )
        blind = responses.drop("candidate", "language")  # as rating platforms are
        names = self._panel["rater"]
        seeded = rng.random(size) < self.seeded
        seconds = SECONDS * rng.lognormal(0, SECONDS_LOG_SD, size)
        pace = self._panel["pace"].to_numpy()
        events = [
            blind.with_columns(role=pl.lit("expert"), score=self._rounded(true), time=scored).filter(seeded),
            responses.with_columns(
                role=pl.lit("machine"), rater=pl.lit("engine-1"), score=self._stretched(engine).round(4), time=scored
            ),
            *(
                blind.with_columns(
                    role=pl.lit(role),
                    rater=names.gather(rater),
                    score=score,
                    time=time,
                    seconds=(seconds * pace[rater]).round(1),
                ).filter(read)
                for role, rater, score, time, read in (
                    ("h1", first_rater, first, first_time, np.ones(size, bool)),
                    ("h2", second_rater, second, second_time, doubled),
                    ("adjudicator", third_rater, third, third_time, disputed),
                )
            ),
        ]
        return (
            pl.concat(events, how="diagonal")
            .with_columns(pl.from_epoch(pl.col("time") // 1000, "ms"))
            .sort("time", "response", "role")
            .select(
                "response",
                "item",
                "administration",
                "role",
                "rater",
                "score",
                pl.col("time").dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ"),
                "candidate",
                *(["seconds"] if self.fast else []),
                groups=pl.when(pl.col("language").is_not_null()).then(pl.struct("language")),
            )
        )

    def _read(
        self, rng: np.random.Generator, true: Floats, rater: NDArray[np.int64], time: NDArray[np.int64]
    ) -> Floats:
        traits = "severity", "shift", "since", "sd", "reach"
        severity, shift, since, sd, reach = (self._panel[name].to_numpy()[rater] for name in traits)
        seen = true - (1 - reach) * (true - MEAN)
        return self._rounded(seen + severity + shift * (time >= since) + rng.normal(0, sd))

    def _rounded(self, score: Floats) -> Floats:
        score = self._stretched(score)
        low, high, step = self.scale.low, self.scale.high, self.scale.step
        return np.clip(low + np.round((score - low) / step) * step, low, high).round(6)

    def _stretched(self, score: Floats) -> Floats:
        return self.scale.low + (score - 1) * self._stretch
