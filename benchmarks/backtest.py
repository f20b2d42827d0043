"""Whether the backtest's interval covers the true rate of false pages, on simulated fair programmes."""

import argparse
from dataclasses import replace

import numpy as np

from benchmarks import harness
from raterwatch import backtesting
from tests.support.pools import Pool

SHAPES = {
    "an engine": Pool(raters=50, responses=50_000, scale="1-9", read_sd=0.5, engine_sd=0.5),
    "co-reads alone": Pool(raters=30, responses=15_000, second=1, engine_sd=None),
    "both, 4 traits": Pool(raters=25, responses=40_000, second=0.3, traits=True),
}


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--limit", type=float, default=8, help="`drift.limit`; a low one gives more pages to count")
    flags.add_argument("--truth", type=int, default=200, help="fresh programmes, whose pages give the true rate")
    flags.add_argument("--backtests", type=int, default=20)
    args = flags.parse_args()
    backtesting.LIMITS, options = (), {"drift": {"limit": args.limit}}
    print(f"Simulated; {harness.hardware()}")
    for name, shape in SHAPES.items():
        runs = (replace(shape, seed=7000 + seed).replay(**options).snapshot for seed in range(args.truth))
        pages, reads = np.sum(
            [(run.alerts.filter(rule="rater_drift").height, run.raters["reads"].sum()) for run in runs], 0
        )
        true, key = 1000 * pages / reads, "false_pages_per_1000_reads"
        found = [replace(shape, seed=seed).replay(**options).backtest(seed).to_dict() for seed in range(args.backtests)]
        covered = sum(each[f"{key}_low"] <= true <= each[f"{key}_high"] for each in found)
        print(
            f"{name:<16}true {true:.4f} ({pages} pages);",
            f"backtests {np.mean([each[key] for each in found]):.4f}, and {covered} of {len(found)} cover it",
            flush=True,
        )


if __name__ == "__main__":
    main()
