"""`pooled` on 45 ratings a case against `small-sample` on 90, by cross-validated r, over simulated worlds."""

import argparse

import numpy as np

import raterwatch
from raterwatch.simulation.cases import CaseSimulation

WORLDS = {
    "cases share much (spread 0.2)": {"spread": 0.2},
    "the default (spread 0.6)": {},
    "cases share little (spread 1.5)": {"spread": 1.5},
    "as that, and 20% of signs against the rubric": {"spread": 1.5, "contrary": 0.2},
    "only 3 cases (spread 0.6)": {"cases": 3},
}


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--seeds", type=int, default=10)
    seeds = range(1, flags.parse_args().seeds + 1)
    print(f"Simulated data. Median r over cases, averaged over {len(seeds)} seeds; ± is a standard error.")
    print(f"{'world':<46}{'pooled 45':>10}{'small 90':>10}{'small 45':>10}{'difference':>18}{'pooled wins':>13}")
    for name, options in WORLDS.items():
        medians = []
        for seed in seeds:
            table = CaseSimulation(seed, rated=250, candidates=0, **options).table()
            usual = raterwatch.compare(table, strategies="pooled,small-sample", seed=seed)
            halved = raterwatch.compare(table, strategies="small-sample", small_sample=45, seed=seed)
            medians.append([*usual.strategies["median_r"], *halved.strategies["median_r"]])
        gaps = np.array(medians) @ [1, -1, 0]
        means = "".join(f"{mean:>10.3f}" for mean in np.mean(medians, 0))
        error = gaps.std(ddof=1) / len(gaps) ** 0.5
        print(f"{name:<46}{means}{gaps.mean():>+10.3f} ± {error:.3f}{(gaps > 0).sum():>7} of {len(gaps)}")


if __name__ == "__main__":
    main()
