"""A case's weight model, and its file."""

import json
import operator
import re
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

import msgspec
import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from scorers import documents
from scorers.categories import NEUTRAL, UNKNOWN, WORTH, Floats, Mask
from scorers.records import MOST_FEATURES, Name
from streams.errors import InputError
from streams.events.schema import CODES
from streams.scale import Scale

FORMAT = 1

Strategy = Literal["regression", "small-sample", "mean-regression", "stratified", "unit", "pooled"]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)
Finite = Annotated[float, Meta(ge=-1e100, le=1e100)]

_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}


class Filter(Struct, frozen=True, forbid_unknown_fields=True):
    """Gives a response that should not be scored a condition code.

    >>> Filter.parse("words < 5: blank")
    Filter(feature='words', test='<', value=5.0, code='blank')
    """

    feature: Name
    test: Literal["<", "<=", ">", ">=", "="]
    value: Finite
    code: str

    def __post_init__(self) -> None:
        if self.code not in CODES:
            raise ValueError(f"the code must be one of: {', '.join(CODES)}")

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"([^<>=]+)([<>]=?|=)([^:]+):(.+)", text)):
            raise InputError(f"filter {text!r}: write it as 'words < 5: blank'")
        parts = dict(zip(cls.__struct_fields__, map(str.strip, match.groups()), strict=True))
        try:
            return msgspec.convert(parts, cls, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"filter {text!r}: {documents.explain(error)}") from None

    def catches(self, values: Floats) -> Mask:
        return np.asarray(_TESTS[self.test](values, self.value))


class Term(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    feature: Name
    weight: Finite  # for one action, or one unit of the feature
    mean: Finite | None = None  # in the sample, as is `sd`
    sd: Finite | None = None
    beta: Finite | None = None  # the standardized weight


class Calibration(Struct, frozen=True, forbid_unknown_fields=True):
    """The line from a score to the rating scale."""

    intercept: Finite = 0.0
    slope: Finite = 1.0


class Model(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """score = intercept + the sum of each term's weight × its feature."""

    format: int = FORMAT
    version: str = ""
    case: Name
    strategy: Strategy
    rubric: str | None = None  # the identity of the rubric that gave the counts
    ratings: int = 0  # the rated records of this case behind the weights
    intercept: Finite = 0.0
    terms: Annotated[tuple[Term, ...], Meta(min_length=1, max_length=MOST_FEATURES)]
    calibration: Calibration | None = None
    scale: str | None = None
    filters: tuple[Filter, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.scale is not None:
            Scale.parse(self.scale)
        if len(self.weights) < len(self.terms) or self.weights.keys() & {NEUTRAL, UNKNOWN}:
            raise ValueError("terms: a feature has one weight, and neutral and unknown actions have none")

    @property
    def weights(self) -> dict[str, float]:
        return {term.feature: term.weight for term in self.terms}

    @property
    def inputs(self) -> list[str]:
        return [*self.weights, *(rule.feature for rule in self.filters)]

    @property
    def counts_actions(self) -> bool:
        return any(term.feature in WORTH for term in self.terms)

    def versioned(self) -> "Model":
        """The version follows from the content, so that one version can never mean two sets of weights."""
        content = msgspec.json.encode(replace(self, version="", notes=()))
        return replace(self, version=f"{self.strategy}-{documents.digest(content)}")

    def rating(self, scores: Floats) -> Floats:
        """Scores on the rating scale, truncated to it. NaN without a calibration."""
        if self.calibration is None:
            return np.full_like(scores, np.nan)
        ratings = self.calibration.intercept + self.calibration.slope * scores
        if self.scale is None:
            return ratings
        scale = Scale.parse(self.scale)
        return ratings.clip(scale.low, scale.high)

    def save(self, folder: Path) -> Path:
        """A scorer that watches the folder never sees half a file."""
        stem = re.sub(r"[^a-z0-9_-]+", "-", self.case.lower()).strip("-")[:80]
        if stem != self.case:  # so that `A`, `a` and `../a` get three files, all in the folder
            stem = f"{stem or 'case'}.{documents.digest(self.case.encode())}"
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f".{stem}.tmp"
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n")
        return draft.replace(folder / f"{stem}.json")


def read(path: Path) -> Model:
    try:
        written = msgspec.convert(documents.read(path, json.loads, "model", FORMAT), Model)
        model = written.versioned()
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{path}: {documents.explain(error)}") from None
    if written.version not in ("", model.version):
        raise InputError(f"{path}: version: the model was changed after fitting; to use it, delete its version line")
    return model
