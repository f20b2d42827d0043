import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from raterwatch.cli import options, terminal
from streams.files import export


def run(args: Namespace) -> None:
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
