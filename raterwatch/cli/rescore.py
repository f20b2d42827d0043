import sys
from argparse import Namespace

from raterwatch.cli import status
from streams.files import export


def run(args: Namespace) -> None:
    doubted = status.live_or_replayed(args).rescore(args.name)
    export.write_csv(sys.stdout.buffer, doubted)
    print(f"{doubted.height:,} reads of {args.name} are in doubt.", file=sys.stderr)
