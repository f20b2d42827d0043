"""Every command and page, at a usual size and at ten times that; then on awkward shapes of data."""

import argparse
import os
import statistics
import sys
import time

import polars as pl

from benchmarks import harness
from raterwatch.simulation.cases import CaseSimulation
from raterwatch.simulation.programme import Simulation
from streams.files import export
from tests.support.services import COMMAND, get, until

FORMATS = ("csv", "tsv", "jsonl", "parquet", "xlsx")
PAGES = ("metrics", "", "raters", "items", "groups", "administrations", "feed", "rescore.csv?rater={rater}")
PAGES += ("rater?rater={rater}", "item?item={item}", "administration?administration={administration}")
API = "import sys, polars, raterwatch; raterwatch.replay(polars.read_parquet(sys.argv[1]), scale='1-4').to_dict()"
SCALE = ("--scale", "1-4")


class Sweep:
    def __init__(self, stack):
        self.stack, self.times = stack, {}

    def command(self, name, *words, start=COMMAND):
        self.times[name] = harness.time_process([*start, *words], env=self.stack.env, cwd=self.stack.folder)

    def files(self, times):
        size = "--candidates", 550 * times  # so that the larger still fits a worksheet
        for suffix in FORMATS[:-1]:
            self.command(f"simulate, {suffix}", "simulate", *size, "--out", f"scores.{suffix}")
        pl.read_csv(self.stack.folder / "scores.csv").write_excel(self.stack.folder / "scores.xlsx")
        for suffix in FORMATS:
            self.command(f"replay, {suffix}", "replay", f"scores.{suffix}", *SCALE)
        for flag in "--json", "--report=report.html", "--tables=tables":
            self.command(f"replay {flag.partition('=')[0]}", "replay", "scores.csv", *SCALE, flag)
        self.command("rescore", "rescore", "r001", "scores.csv", *SCALE)
        events = pl.read_csv(self.stack.folder / "scores.csv", infer_schema=False)
        events.filter(role="machine").with_columns(rater=pl.lit("new")).write_csv(self.stack.folder / "new.csv")
        self.command("shadow", "shadow", "new", "scores.csv", "new.csv", *SCALE)
        self.command("Python API", "scores.parquet", start=[sys.executable, "-c", API])
        self.live(f"size-{times}", "scores.csv", events.height)

    def models(self, times):
        CaseSimulation(rated=240 * times, candidates=750 * times).write(self.stack.folder / "exam")
        table, rubrics = "exam/table.csv", ("--rubrics", "exam/rubrics")
        records = "exam/cases.jsonl", "--models", "models", *rubrics
        self.command("simulate --cases", "simulate", "--cases", "--candidates", 750 * times, "--out", "more")
        self.command(
            "model fit", "model", "fit", table, "--strategy", "pooled", "--scale", "1-9", *rubrics, "--out", "models"
        )
        self.command("model score", "model", "score", *records, "--out", "scored.csv")
        self.command("model explain", "model", "explain", *records, "--record", "r1-1-asthma-1")
        self.command("model compare", "model", "compare", table, "--report", "strategies.html")
        self.command("model sample", "model", "sample", table)
        self.command("model features", "model", "features", table)

    def shape(self, number, events):
        export.write(self.stack.folder / "shape.parquet", [events])
        self.command("replay --report", "replay", "shape.parquet", *SCALE, "--report", "report.html")
        self.live(f"shape-{number}", "shape.parquet", events.height)

    def live(self, namespace, file, events):
        self.command("send", "send", file, "--namespace", namespace)
        start, worker = time.perf_counter(), self.stack.monitor(namespace)
        until(lambda: self.stack.counted(namespace) >= events, 600, 0.05)
        self.times["monitor"] = time.perf_counter() - start, harness.peak_megabytes(worker)
        self.command("status --json", "status", "--json", "--namespace", namespace)
        self.command("status --report", "status", "--report", "report.html", "--namespace", namespace)
        status = self.stack.status(namespace)
        until(lambda: f"{events:,}" in (get(f"{worker.url}/feed") or ""), 120)
        names = status["items"][0] | max(status["raters"], key=lambda rater: rater["n"])
        for page in PAGES:
            took = []
            for _ in range(3):
                start = time.perf_counter()
                assert get(f"{worker.url}/{page.format(**names)}"), page
                took.append(time.perf_counter() - start)
            self.times[f"/{page.partition('?')[0]}"] = statistics.median(took), None
        self.stack.stop_workers()


def shapes():
    def simulated(**options):
        return pl.concat(Simulation(**options).events())

    human, usual = pl.col("role") != "machine", simulated()
    yield "5,000 raters on 500 items", simulated(raters=5000, items=500, candidates=100)
    one = simulated(candidates=16_700, double_scored=0)
    yield (
        "One rater with a million reads",
        one.with_columns(rater=pl.when(human).then(pl.lit("r001")).otherwise("rater")),
    )
    seeded = usual.filter(role="h1").head(20_001).with_row_index()
    seeded = seeded.with_columns(
        pl.col("response", "item", "administration").first() + "-seeded",
        role=pl.when(index=0).then(pl.lit("expert")).otherwise(pl.lit("human")),
        rater=pl.format("r{}", pl.col("index") % 5000),
    )
    yield "One seeded response, read 20,000 times by 5,000 raters", pl.concat([usual, seeded.drop("index")])
    yield "Each response's scores hours apart, in a sitting of 480,000", simulated(administrations=1, candidates=80_000)


def shown(seconds, megabytes):
    return f"{seconds:7.2f} s" + (f"{megabytes:7,.0f} MB" if megabytes else " " * 10)


def main():
    parts = "sizes", "shapes", "help"
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--only", nargs="+", choices=parts, default=parts)
    only = flags.parse_args().only
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"Simulated data; {harness.hardware()}")
    with harness.services("kafka", "redis") as stack:
        Sweep(stack).command("", "demo", "--exit", "--candidates", 10, "--port", 0)  # writes the bytecode
        if "help" in only:
            commands = [*COMMAND, "--help"], [sys.executable, "-c", "import numpy"]
            ours, numpy = (statistics.median(harness.time_process(each)[0] for _ in range(9)) for each in commands)
            print(f"--help takes {ours * 1000:.0f} ms, {ours / numpy:.2f} times Python with NumPy")
        if "sizes" in only:
            usual, tenfold = Sweep(stack), Sweep(stack)
            for sweep, times in (usual, 1), (tenfold, 10):
                sweep.files(times)
                sweep.models(times)
            print("33,000 and 330,000 responses; 18,000 and 180,000 case records")
            for name, small in usual.times.items():
                ratios = [f"{large / each:.1f}" for each, large in zip(small, tenfold.times[name], strict=True) if each]
                print(f"  {name:<20}{shown(*small)}{shown(*tenfold.times[name])}   times {' and '.join(ratios)}")
        for number, (title, events) in enumerate(shapes() if "shapes" in only else ()):
            (sweep := Sweep(stack)).shape(number, events)
            print(f"{title}: {events.height:,} events")
            for name, taken in sweep.times.items():
                print(f"  {name:<20}{shown(*taken)}", flush=True)


if __name__ == "__main__":
    main()
