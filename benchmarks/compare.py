"""`model compare` on 18 simulated cases of 250 records, beside the same cross-validation in scikit-learn."""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import raterwatch
from benchmarks import harness
from benchmarks.peers import sklearn_compare
from benchmarks.peers.sklearn_compare import FIVE
from raterwatch.simulation.cases import CaseSimulation
from scorers.categories import WEIGHTED
from tests.support import sklearn_weights
from tests.support.services import COMMAND

REPEATS = 7


def race(title, contenders):
    """The first contender is the yardstick."""
    milliseconds = {name: [] for name in contenders}
    for _ in range(REPEATS):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            milliseconds[name].append(1000 * (time.perf_counter() - start))
    yardstick = statistics.median(next(iter(milliseconds.values())))
    print(title)
    for name, times in milliseconds.items():
        print(f"  {name:<36}{harness.spread(times)} ms; {yardstick / statistics.median(times):.1f} times as fast")


def main():
    table = CaseSimulation(rated=250, candidates=0).table()
    print(f"18 simulated cases of 250 records; {harness.hardware()}")
    with tempfile.TemporaryDirectory() as folder:
        table.write_csv(path := Path(folder) / "table.csv")
        calls = {
            "scikit-learn, five strategies": partial(sklearn_compare.compare, path),
            "Raterwatch, the same five": partial(raterwatch.compare, path, strategies=FIVE),
            "Raterwatch, with pooled too": partial(raterwatch.compare, path),
        }
        race("From the file to the figures", calls)
        commands = {
            "scikit-learn, five strategies": [sys.executable, "-m", sklearn_compare.__name__, path],
            "Raterwatch, the same five": [*COMMAND, "model", "compare", path, "--json", "--strategies", ",".join(FIVE)],
        }
        race("Whole processes", {name: partial(subprocess.check_output, words) for name, words in commands.items()})
    ours, exact = raterwatch.compare(table), [name for name in FIVE if name != "small-sample"]  # its draws differ
    theirs = sklearn_weights.correlations(sklearn_weights.cases_of(table, ours, WEIGHTED), WEIGHTED, exact)
    gap = max(np.abs(ours.cases.filter(strategy=name)["r"].to_numpy() - theirs[name]).max() for name in exact)
    print(f"On the same folds, the largest gap in a case's r is {gap:.1e} ({', '.join(exact)})")


if __name__ == "__main__":
    main()
