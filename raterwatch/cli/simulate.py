import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from raterwatch.cli import options, terminal
from raterwatch.simulation.cases import CaseSimulation
from streams.errors import InputError
from streams.files import export


def run(args: Namespace) -> None:
    if args.cases is not None:
        _cases(args)
        return
    simulation = options.simulation(args)
    if args.out is None:
        for events in simulation.events():
            sys.stdout.write(events.write_ndjson())
        return
    out, written = Path(args.out), 0
    with terminal.progress("Simulating") as progress:

        def counted() -> Iterator[pl.DataFrame]:
            nonlocal written
            for done, events in enumerate(simulation.events(), 1):
                yield events
                written += events.height
                progress(done, simulation.administrations)

        export.write(out, counted())
    truth = out.with_suffix(".truth.json")
    truth.write_text(json.dumps(simulation.truth(), indent=1) + "\n")
    print(f"Wrote {written:,} simulated events to {out}, and what was planted to {truth}.", file=sys.stderr)


def examination(args: Namespace) -> CaseSimulation:
    for name in "scale", "administrations", "items", "lenient", "drifting":
        if getattr(args, name) is not None:
            raise InputError(f"--{name} is for the speaking test, and does not go with --cases")
    given = {name: getattr(args, name) for name in ("seed", "cases", "candidates", "raters", "harsh")}
    return CaseSimulation(**{name: value for name, value in given.items() if value is not None})


def _cases(args: Namespace) -> None:
    simulation = examination(args)
    if args.out is None:
        sys.stdout.write(simulation.records().write_ndjson())
        return
    if Path(args.out).suffix.lower() in export.SUFFIXES:
        raise InputError(f"{args.out}: with --cases, --out is a folder, for records, ratings and rubrics")
    simulation.write(Path(args.out))
    print(
        f"Wrote {simulation.records().height:,} simulated case records and {simulation.ratings().height:,} ratings to"
        f" {args.out}: cases.jsonl, ratings.csv, table.csv, rubrics/, raterwatch.toml and truth.json.",
        file=sys.stderr,
    )
