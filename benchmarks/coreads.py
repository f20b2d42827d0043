"""`rater_drift` on each kind of evidence: an engine, co-readers, and both. Default settings, simulated pools.

The shapes and the seeds here were not used while the method was designed.
"""

import argparse
from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks import harness
from tests.support.pools import Pool

SHAPES = {
    "150 raters, 3 items, 0-10": Pool(raters=150, items=3, scale="0-10", read_sd=0.6, engine_sd=0.7),
    "60 raters, 6 items, 0-30": Pool(raters=60, items=6, scale="0-30", read_sd=2, engine_sd=2),
    "20 raters, 2 items, 1-8": Pool(raters=20, items=2, scale="1-8", read_sd=0.4, engine_sd=0.5),
}
EVIDENCE = {
    "co-reads alone": {"engine_sd": None, "second": 1},
    "engine alone": {},
    "engine, 20% second": {"second": 0.2},
}
READS, FOLLOWED = 1000, 150

col = pl.col


def sized(pool, seed, reads):
    return replace(pool, seed=seed, responses=round(pool.raters * reads / (1 + pool.second)))


def false_share(pool, seeds):
    runs = (sized(pool, seed, READS).replay().snapshot.alerts.filter(rule="rater_drift") for seed in seeds)
    return sum(pages["rater"].n_unique() for pages in runs) / (pool.raters * len(seeds))


def delays(pool, seeds):
    """A tenth of the raters shift by one SD: that of the difference from the engine, or else from a co-reader."""
    scores = pool.events(pool.reads()).pivot("role", index="response", values="score")
    sd = (scores["h1"] - scores["h2" if pool.engine_sd is None else "machine"]).std()
    for seed in seeds:
        starts = np.random.default_rng(seed).integers(100, 300, pool.raters // 10)
        reads = (own := sized(pool, seed, 330 + FOLLOWED)).reads()
        start = col("who").replace_strict(dict(enumerate(starts)), default=None)
        sign = 1 - 2 * ((col("who") + seed) % 2)
        results = own.replay(reads.with_columns(col("seen") + (sd * sign * (col("number") >= start)).fill_null(0)))
        pages = results.snapshot.alerts.filter(rule="rater_drift")
        for who, first in enumerate(starts):
            times = reads.filter(col("number") >= first, who=who)["time"]
            raised = pages.filter(col("raised") >= times[0], rater=f"r{who}")["raised"].min()
            yield np.inf if raised is None else (times <= raised).sum()


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--seed", type=int, default=20_000, help="the first")
    flags.add_argument("--fair", type=int, default=1200, help="raters of 1,000 reads, for each row")
    flags.add_argument("--shifted", type=int, default=600, help="raters, for each row")
    args = flags.parse_args()
    print(f"Simulated; {harness.hardware()}")
    for name, shape in SHAPES.items():
        for evidence, changes in EVIDENCE.items():
            pool = replace(shape, **changes)
            share = false_share(pool, range(args.seed, args.seed + args.fair // pool.raters))
            found = list(delays(pool, range(2 * args.seed, 2 * args.seed + args.shifted // (pool.raters // 10))))
            mean = np.minimum(found, FOLLOWED).mean()
            print(
                f"{name:<28}{evidence:<20}{share:>6.1%} paged; delay: median {np.median(found):g}, mean {mean:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
