"""Simulated panels of raters with a known residual SD and known faults, for testing detection."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from raterwatch import api, settings
from streams.events.schema import MACHINE, SCHEMA
from streams.monitor.ledger import Ledger, clock
from streams.scale import Scale
from streams.store.memory import MemoryStore

SECOND = 10**6
START = 1_770_000_000 * SECOND
OFFSETS = (0.6, 0.3, -0.1, -0.2, -0.4, 0.0)  # of humans from the engine on each item, in SDs: up to 0.30 at SD 0.5


@dataclass
class Panel:
    """Each response has one read, a second after the last. `sd` is that of a fair score about the engine's."""

    seed: int
    raters: int = 200
    reads: int = 100  # of each rater
    items: int = 6
    scale: str = "1-4"
    sd: float = 0.5
    gaps: dict = field(default_factory=dict)  # rater number: points, first read, and the read at which it ends

    def frame(self):
        """The reads. A gap is added before rounding, and stretched by what the ends of the scale would cut off."""
        rng, scale, size = np.random.default_rng(self.seed), Scale.parse(self.scale), self.raters * self.reads
        rater = rng.permutation(np.repeat(np.arange(self.raters), self.reads))
        number = pl.DataFrame({"rater": rater}).select(pl.int_range(pl.len()).over("rater")).to_series().to_numpy()
        item = rng.integers(self.items, size=size)
        true = rng.normal((scale.low + scale.high) / 2, (scale.high - scale.low) / 6, size)
        machine = (true - np.resize(OFFSETS, self.items)[item] * self.sd).clip(scale.low, scale.high)
        noise = rng.normal(size=size)

        def score(spread, gap):
            return np.round((true + spread * noise + gap).clip(scale.low, scale.high) / scale.step) * scale.step

        spread = _solve(lambda x: (score(x, 0) - true).std(), self.sd)
        gap = np.zeros(size)
        stretched = {
            points: _solve(lambda x: (score(spread, x) - score(spread, -x)).mean() / 2, points)
            for points in {abs(planted[0]) for planted in self.gaps.values()}
        }
        for who, (points, first, end) in self.gaps.items():
            gap[(rater == who) & (number >= first) & (number < end)] = np.sign(points) * stretched[abs(points)]
        return pl.DataFrame({"number": number, "score": score(spread, gap), "machine": machine.round(4)}).with_columns(
            rater=pl.format("r{}", pl.Series(rater)),
            item=pl.Series(item).cast(pl.String),
            response=pl.int_range(size).cast(pl.String),
            time=START + pl.int_range(size, dtype=pl.Int64) * SECOND,
            engine=pl.lit("e1"),
        )


def _solve(rising, target):
    low, high = 0, 2 * target
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < target else (low, middle)
    return (low + high) / 2


def events(reads):
    """Each read as two events, the engine's just before the human's, in time order."""
    usual = {"administration": "a", "revision": 0, "code": "", "seconds": None, "candidate": "", "groups": ""}
    reads = reads.with_columns(pl.lit(value).alias(name) for name, value in usual.items() if name not in reads.columns)
    engine = reads.with_columns(role=MACHINE, rater="engine", score="machine", time=pl.col("time") - 1, seconds=None)
    return pl.concat(part.select(*SCHEMA).cast(SCHEMA) for part in (engine, reads.with_columns(role=1))).sort("time")


def counted(*batches, store=None, **options):
    """The results of some batches of events, with the reads judged after each."""
    ledger = Ledger(store or MemoryStore(), settings.load(overrides={"scale": "1-4"} | options))
    for batch in batches:
        ledger.replay(batch)
        ledger.replica().detector.now(clock(), None)
    return api.results(ledger)


def run(*batches, **options):
    return counted(*batches, **options).snapshot
