import sys
from argparse import Namespace

from raterwatch import api
from raterwatch.cli import options, status
from streams.files import export


def run(args: Namespace) -> None:
    results = (
        api.replay_with(args.files, options.layout(args), options.settings(args)) if args.files else status.live(args)
    )
    doubted = results.rescore(args.rater)
    export.write_csv(sys.stdout.buffer, doubted)
    print(f"{doubted.height:,} reads of {args.rater} are in doubt.", file=sys.stderr)
