from argparse import Namespace
from pathlib import Path

from raterwatch import api
from raterwatch.cli import options, summary, terminal
from streams.files import export


def run(args: Namespace) -> None:
    with terminal.progress("Replaying") as progress:
        results = api.replay_with(args.files, options.layout(args), options.settings(args), progress)
    if args.rejected:
        export.write(Path(args.rejected), [results.rejected])
    summary.show(results, args)
