"""`model compare` on 18 simulated cases of 250 records, beside the same cross-validation in scikit-learn."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import raterwatch
from benchmarks import harness
from raterwatch.simulation.cases import CaseSimulation
from scorers.categories import WEIGHTED
from tests.support import sklearn_weights
from tests.support.services import COMMAND

FIVE = ["regression", "small-sample", "mean-regression", "stratified", "unit"]
REPEATS = 5


def main():
    table = CaseSimulation(rated=250, candidates=0).table()
    ours = raterwatch.compare(table, strategies=FIVE)
    cases = sklearn_weights.cases_of(table, ours, WEIGHTED)

    def peer():
        with threadpool_limits(1):  # on arrays this small, its threads only slow it down
            return sklearn_weights.correlations(cases, WEIGHTED, FIVE)

    with tempfile.TemporaryDirectory() as folder:
        table.write_csv(path := Path(folder) / "table.csv")
        command = [*COMMAND, "model", "compare", path, "--json"]
        contenders = {
            "scikit-learn, five strategies, from arrays": peer,
            "compare(), five strategies, from the file": lambda: raterwatch.compare(path, strategies=FIVE),
            "compare(), all six, from the file": lambda: raterwatch.compare(path),
            "the command, all six, with Python's start": lambda: subprocess.check_output(command),
        }
        seconds = {name: [] for name in contenders}
        for _ in range(REPEATS):
            for name, run in contenders.items():
                start = time.perf_counter()
                run()
                seconds[name].append(time.perf_counter() - start)
    print(f"18 simulated cases of 250 records; {harness.hardware()}")
    slowest = statistics.median(next(iter(seconds.values())))
    for name, times in seconds.items():
        print(f"{name:<45}{harness.spread([1000 * t for t in times])} ms; {slowest / statistics.median(times):.1f}x")
    for name, theirs in peer().items():
        gap = np.abs(ours.cases.filter(strategy=name)["r"].to_numpy() - theirs).max()
        print(f"{name:<16} largest gap in r: {gap:.1e}{' (the draws differ)' if name == 'small-sample' else ''}")


if __name__ == "__main__":
    main()
