"""The simulated examination, end to end: fit models, score its records as the worker does, and add the ratings."""

import tomllib
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from raterwatch import models, settings
from raterwatch.simulation.cases import CONFIG, CaseSimulation
from scorers.job import ScoreCases
from scorers.scoring import Scorer
from streams.kafka.batch import Batch
from streams.kafka.cluster import SCORES

PROGRAMME = settings.load(None, tomllib.loads(CONFIG)).alone()


@dataclass(frozen=True)
class Examination:
    simulation: CaseSimulation

    @cached_property
    def models(self) -> models.Models:
        return models.fit(self.simulation.table(), "small-sample", scale=PROGRAMME.scale)

    def events(self) -> list[bytes]:
        """Score events in time order: the machine's, then the physicians'."""
        job = ScoreCases(lambda: Scorer(self.models.values(), self.simulation.rubrics))
        records = lines(self.simulation.records())
        published = job.prepare(Batch("demo", list(records), [0] * len(records))).publish
        return [each.value or b"" for each in published if each.topic == SCORES] + lines(self.simulation.ratings())


def lines(frame: pl.DataFrame) -> list[bytes]:
    return frame.write_ndjson().encode().splitlines()
