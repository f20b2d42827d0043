"""What a scoring programme declares: its scales, windows and thresholds. Each default stands here, once."""

import math
from collections.abc import Callable
from typing import Annotated, Literal

import polars as pl
from msgspec import Meta, Struct
from msgspec.structs import replace

from streams.errors import InputError
from streams.scale import LARGEST_SCORE, Scale, units

Positive = Annotated[float, Meta(gt=0, le=10**9)]
Denominator = Literal["pooled", "human", "paper"]
Count = Annotated[int, Meta(ge=0, le=10**15)]
Limit = Annotated[int, Meta(ge=0, le=10**6)]  # three such numbers must fit one key

BIAS, MEAN_DIFF, ADJUDICATION_GAP = 0.30, 0.15, 1.0  # the paper's, on a scale whose range is 3 to 5


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the config file. A misspelt key is an error, not a setting that silently does nothing."""


class Thresholds(Section, frozen=True):
    bias: Positive | None = None  # in points. Unless set, these two follow the scale: see `Config.thresholds_of`
    mean_diff: Positive | None = None
    smd: Positive = 0.15
    h1_h2_smd: Positive = 0.15
    qwk: Annotated[float, Meta(ge=-1, le=1)] = 0.70
    correlation: Annotated[float, Meta(ge=-1, le=1)] = 0.70
    reads: Count = 20  # a rater needs more than this
    candidates: Count = 100  # a Shewhart point needs more than this
    responses: Count = 100  # the other rules need at least this


class Shewhart(Section, frozen=True):
    sigmas: Positive = 6
    # "mean" is the mean of the chart's points. A number, or a list of earlier points, freezes a baseline.
    center: Literal["zero", "mean"] | float | list[float | None] = "zero"
    limit: Positive | None = None  # freezes the limits at this distance from the centre
    # From each administration named on, in the order of their names, the centre is this number.
    phases: dict[str, Annotated[float, Meta(ge=-LARGEST_SCORE, le=LARGEST_SCORE)]] = {}

    def __post_init__(self) -> None:
        if self.center != "mean" and not math.isfinite(self.baseline):
            raise InputError("the Shewhart baseline needs at least one finite point")
        if self.center == "mean" and self.phases:
            raise InputError('shewhart.phases needs a centre for the time before them, and that cannot be "mean"')

    @property
    def baseline(self) -> float:
        if isinstance(self.center, list):
            points = [point for point in self.center if point is not None and not math.isnan(point)]
            return sum(points) / len(points) if points else math.nan
        return 0.0 if isinstance(self.center, str) else self.center


class Drift(Section, frozen=True):
    """`rater_drift`. An SD is that of one read about what peers give."""

    least_sd: Positive = 1.25  # as a multiple of `thresholds.bias`
    allowance: Positive = 0.5  # SDs of gap that count for nothing: half the shift that is found soonest
    limit: Positive = 10.0  # the evidence that raises an alert, and that clears it
    sigmas: Positive = 4.0  # the standard errors by which a steady gap must exceed `thresholds.bias`
    clip: Positive = 3.0  # SDs that one read can count for
    gap_prior: Positive = 90.0  # a rater starts as if with this many steps of no gap
    variance_prior: Positive = 20.0  # and this many of the usual variance
    correlation: Annotated[float, Meta(ge=0, le=1)] = 0.5  # the least assumed between reads of one candidate
    peers: Annotated[int, Meta(ge=1)] = 2  # other raters that an item needs before it is judged
    peer_reads: Annotated[int, Meta(ge=3)] = 50  # and their reads
    window: Annotated[int, Meta(ge=3, le=10_000)] = 300  # the latest reads of an item that say what peers give
    candidates: Annotated[int, Meta(ge=1, le=1000)] = 64  # a return to one of a rater's latest is no new step

    def __post_init__(self) -> None:
        if self.window < max(self.peer_reads, self.peers + 1):
            raise InputError("drift.window must hold drift.peer_reads and drift.peers, or no rater would be judged")


class EngineShift(Section, frozen=True):
    """`engine_shift`. An SD is that of human minus engine in the baseline, and at least `thresholds.bias`."""

    baseline_reads: Annotated[int, Meta(ge=3)] = 300  # an engine's first on each item
    allowance: Positive = 0.5  # SDs of shift that count for nothing
    share_of_bias: Positive = 0.9  # nor does a shift under this share of `thresholds.bias`
    limit: Positive = 15.0  # the evidence needed in each half of the items
    item_limit: Positive = 40.0  # and on one item
    pause: Positive = 5.0  # the evidence of a change at which raters' tests wait for the outcome
    clip: Positive = 2.5  # SDs that one read can count for


class Habits(Section, frozen=True):
    """The warnings on what a mean hides. Each ratio is of a rater's figure to that of all the others."""

    noise_ratio: Positive = 1.5  # rater_erratic, at or above
    spread_ratio: Positive = 0.7  # rater_central, at or below
    pace_ratio: Positive = 0.4  # rater_fast, at or below
    reads: Count = 50  # these three need at least this, of the rater and of the others
    seeded_error: Positive = 0.2  # rater_accuracy, at or above: the mean miss, as a share of each item's range
    seeded_reads: Count = 15
    halo: Positive = 0.3  # rater_halo: by how much a rater's share of flat profiles exceeds the others'
    profiles: Annotated[int, Meta(ge=1, le=10**15)] = 20
    every: Annotated[int, Meta(ge=1)] = 10  # a rater's reads between judgements, for the alert history


class Limits(Section, frozen=True):
    """The most distinct values of each kind. Each has its own figures, so a field of ids would swamp them."""

    raters: Limit = 100_000
    items: Limit = 20_000
    administrations: Limit = 20_000
    groups: Limit = 20_000  # over all dimensions


class Item(Section, frozen=True):
    """Where one item differs from the rest of the programme."""

    scale: Scale | None = None
    thresholds: Thresholds | None = None


class Config(Section, frozen=True):
    scale: Scale | None = None
    truncate_margin: Annotated[float, Meta(ge=0, le=LARGEST_SCORE)] | Literal["off"] = 0.0
    engine: str | None = None  # counts wherever it scored, in place of the one that has been at work longest
    smd_denominator: Denominator = "pooled"
    rolling_reads: Annotated[int, Meta(ge=1, le=100_000)] = 100
    rolling_hours: Annotated[float, Meta(gt=0, le=24 * 366)] = 24.0
    interval_minutes: Annotated[int, Meta(ge=1)] = 60  # between judgements, for the alert history
    interval_rows: Annotated[int, Meta(ge=1)] = 1000  # the same, for a file without times
    adjudication_gap: Positive | None = None  # H1 and H2 further apart than this call for a third read
    human_weight: Annotated[float, Meta(ge=0, le=1)] = 0.5  # in a contributory score; the engine has the rest
    thresholds: Thresholds = Thresholds()
    shewhart: Shewhart = Shewhart()
    drift: Drift = Drift()
    engine_shift: EngineShift = EngineShift()
    habits: Habits = Habits()
    limits: Limits = Limits()
    items: dict[str, Item] = {}

    def __post_init__(self) -> None:
        if self.rolling_reads <= self.thresholds.reads:
            raise InputError("rolling_reads must exceed thresholds.reads, or rater_bias could never fire")

    @property
    def rolling_microseconds(self) -> int:
        return round(self.rolling_hours * 3600 * 10**6)

    def alone(self) -> "Config":
        """Without the fields of a subclass, which may hold secrets."""
        return Config(**{name: getattr(self, name) for name in Config.__struct_fields__})

    def scale_of(self, item: str) -> Scale:
        scale = self.items.get(item, Item()).scale or self.scale
        if scale is None:
            raise InputError("the scale is not set: give --scale, such as --scale 1-4")
        return scale

    def thresholds_of(self, item: str) -> Thresholds:
        """With no threshold unset. The item "" stands for the programme.

        >>> [Config(scale=Scale.parse(scale)).thresholds_of("").bias for scale in ("1-6", "1-10", "0-100", "0-1")]
        [0.3, 0.54, 6.0, 0.1]
        """
        own = self.items.get(item, Item()).thresholds or self.thresholds
        bias, mean_diff = (self._stretched(points, item) for points in (BIAS, MEAN_DIFF))
        return replace(own, bias=own.bias or bias, mean_diff=own.mean_diff or mean_diff)

    def points_of(self, name: Literal["bias", "mean_diff"], item: str = "") -> float:
        return float(getattr(self.thresholds_of(item), name))

    def adjudication_gap_of(self, item: str) -> float:
        step = self.scale_of(item).step if self.scale else 0
        return self.adjudication_gap or max(self._stretched(ADJUDICATION_GAP, item), step)

    def weight_of(self, name: Literal["bias", "mean_diff"], item: str) -> float:
        """What one of an item's points counts for in a rule that pools items. A threshold that is set holds for all."""
        return 1.0 if getattr(self.thresholds, name) else self._stretched(1, "") / self._stretched(1, item)

    def _stretched(self, points: float, item: str) -> float:
        scale = self.items.get(item, Item()).scale or self.scale
        span = scale.high - scale.low if scale else 3
        return round(points * span / min(max(span, 3), 5), 12)

    def points(self) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
        """The low end, the high end and the step of each row's scale, in units."""
        return self._point("low"), self._point("high"), self._point("step")

    def _point(self, part: str) -> pl.Expr:
        if self.scale is None:
            return pl.lit(None, pl.Int64)
        return units(self.by_item(lambda item: getattr(self.scale_of(item), part)))

    def threshold(self, name: str) -> pl.Expr:
        """The threshold that applies to each row."""
        return self.by_item(lambda item: getattr(self.thresholds_of(item), name))

    def weight(self, name: Literal["bias", "mean_diff"]) -> pl.Expr:
        """`weight_of` each row's item."""
        return self.by_item(lambda item: self.weight_of(name, item))

    def by_item(self, value: Callable[[str], float]) -> pl.Expr:
        """A setting for each row, by its `item`."""
        usual = float(value(""))
        others = {item: float(value(item)) for item in self.items if value(item) != usual}
        return pl.col("item").replace_strict(others, default=usual) if others else pl.lit(usual)

    def basis(self) -> dict[str, str]:
        """The settings that stored tallies depend on. The others can change at any time."""
        return {
            "scale": str(self.scale_of("")),
            "truncate_margin": self.truncate_margin if self.truncate_margin == "off" else f"{self.truncate_margin:g}",
            "rolling_reads": str(self.rolling_reads),
            "rolling_hours": f"{self.rolling_hours:g}",
            **{f"drift.{name}": str(getattr(self.drift, name)) for name in ("window", "candidates")},
            "engine_shift.baseline_reads": str(self.engine_shift.baseline_reads),
            **{f"items.{name}.scale": str(item.scale) for name, item in self.items.items() if item.scale},
        }
