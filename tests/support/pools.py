"""Simulated pools of raters who read beside an imperfect engine, each other, or both."""

from dataclasses import dataclass

import numpy as np
import polars as pl

import raterwatch
from streams.scale import Scale
from tests.support.panels import SECOND, START

col = pl.col


@dataclass
class Pool:
    """A response a minute. The SDs are in points, and `read_sd` is before rounding."""

    seed: int = 0
    raters: int = 20
    responses: int = 4000
    items: int = 4
    second: float = 0.0  # the share of responses that another rater reads too
    engine_sd: float | None = 0.3  # about the true score; None for no engine
    read_sd: float = 0.3
    scale: str = "1-6"
    traits: bool = False  # whether the same raters score all of a candidate's items, and half their error is shared

    def reads(self):
        """A row for each read, with what its rater has `seen`, and its `number` among their reads."""
        rng, scale, size = np.random.default_rng(self.seed), Scale.parse(self.scale), self.responses
        number = np.arange(size)
        candidate = number // self.items if self.traits else number
        true = rng.normal((scale.low + scale.high) / 2, (scale.high - scale.low) / 7, size)[candidate]
        first = rng.integers(self.raters, size=size)[candidate]
        other = (first + rng.integers(1, self.raters, size=size)[candidate]) % self.raters
        responses = pl.DataFrame({"index": number, "response": candidate, "item": number % self.items, "true": true})
        machine = None if self.engine_sd is None else pl.Series(true + rng.normal(0, self.engine_sd, size))
        responses = responses.with_columns(col("response", "item").cast(pl.String), machine=pl.lit(machine, pl.Float64))

        def read(role, rater):
            error = (rng.normal(size=size) + rng.normal(size=size)[candidate]) * self.read_sd / 2**0.5
            time = START + number * 60 * SECOND + (role == "h2") * 30 * SECOND
            return responses.with_columns(role=pl.lit(role), who=rater, seen=true + error, time=time)

        reads = pl.concat([read("h1", first), read("h2", other).filter(rng.random(size)[candidate] < self.second)])
        return reads.sort("time").with_columns(number=pl.int_range(pl.len()).over("who"))

    def events(self, reads):
        """Scores are what was `seen`, on the scale. A column named `groups.NAME` goes with every event."""
        scale = Scale.parse(self.scale)
        score = ((col("seen") / scale.step).round() * scale.step).clip(scale.low, scale.high).round(6)
        common = "response", "item", pl.from_epoch("time", "us"), col(r"^groups\..*$")
        humans = reads.select(*common, "role", rater=pl.format("r{}", "who"), score=score)
        engine = reads.filter(role="h1").drop_nulls("machine")
        machine = col("machine").clip(scale.low, scale.high).round(4)
        return pl.concat([humans, engine.select(*common, role=pl.lit("machine"), rater=pl.lit("e1"), score=machine)])

    def replay(self, reads=None, **options):
        return raterwatch.replay(self.events(self.reads() if reads is None else reads), scale=self.scale, **options)

    def shifted(self, points, *raters, since=0, where=True):
        """The reads, with some raters off by so many points from their read number `since`."""
        off = col("who").is_in(raters) & (col("number") >= since) & where
        return self.reads().with_columns(col("seen") + points * off)
