"""From a score file to a report, as whole processes, beside RSMTool's rsmeval; then on ten times the rows."""

import argparse
import json
import os
import shutil
import statistics
import tempfile
from pathlib import Path

import polars as pl

import raterwatch
from benchmarks import harness
from raterwatch.simulation.programme import Simulation
from streams.files import export
from tests.support.services import COMMAND

RSMTOOL = ["rsmtool==12.0.0", "pandas==2.2.3", "setuptools<80"]


def write_wide(path, candidates):
    """The one form that both tools read: a response to a row."""
    events = pl.concat(Simulation(candidates=candidates).events())
    languages = events.filter(role="machine").select("response", pl.col("groups").struct.field("language"))
    responses = raterwatch.replay(events, scale="1-4").responses.drop("adjudicator", "contributory", "outlier")
    responses.join(languages, on="response").write_csv(path)


def median(command, repeats, **options):
    runs = (
        [harness.time_process(command, **options) for _ in range(repeats + 1)][1:]
        if repeats > 1
        else [harness.time_process(command, **options)]
    )
    return statistics.median(seconds for seconds, _ in runs), max(megabytes for _, megabytes in runs)


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--repeats", type=int, default=3, help="after one run that warms the caches")
    flags.add_argument("--skip-largest", action="store_true", help="leave out the file of 10 million events")
    args = flags.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    peer = harness.install("rsmtool", *RSMTOOL)
    print(harness.hardware())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def ours(file, *words, repeats=args.repeats):
            return median(
                [*COMMAND, "replay", file, "--scale", "1-4", "--report", folder / "report.html", *words], repeats
            )

        write_wide(wide := folder / "wide.csv", 1100)
        config = {
            "experiment_id": "simulated",
            "predictions_file": str(wide),
            "id_column": "response",
            "trim_min": 1,
            "trim_max": 4,
        }
        config |= {"system_score_column": "machine", "human_score_column": "h1", "second_human_score_column": "h2"}
        (folder / "rsmeval.json").write_text(json.dumps(config | {"subgroups": ["language", "administration", "item"]}))
        env = os.environ | {"PATH": f"{peer}{os.pathsep}{os.environ['PATH']}"}
        theirs = median(
            [shutil.which("rsmeval", path=peer), "run", "-f", folder / "rsmeval.json", folder / "out"],
            args.repeats,
            env=env,
        )
        usual = ours(wide, "--group", "language")
        print("66,000 simulated responses, rsmeval:    {:.2f} s, {:.0f} MB".format(*theirs))
        print(
            "66,000 simulated responses, Raterwatch: {:.2f} s, {:.0f} MB;".format(*usual),
            f"{theirs[0] / usual[0]:.1f} times as fast",
        )
        write_wide(wide, 11_000)
        tenfold = ours(wide, "--group", "language")
        print("660,000 responses: {:.2f} s, {:.0f} MB;".format(*tenfold), f"{tenfold[0] / usual[0]:.1f} times the time")
        if not args.skip_largest:
            export.write(long := folder / "long.csv", Simulation(candidates=80_000).events())
            print("10 million events, long CSV: {:.1f} s, {:.0f} MB".format(*ours(long, repeats=1)))


if __name__ == "__main__":
    main()
