"""The command line. Each command is a module with `run(args)`, imported only when it is called."""

import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from raterwatch.cli.arguments import parser
from streams.errors import InputError, StateError, UnavailableError

_MODULES = {"close": "commands", "erase": "commands"}
_WORKERS = ("monitor", "scorer", "demo")


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s" if args.command in _WORKERS else "%(message)s",
        force=True,
        level=logging.CRITICAL,
    )
    for package in ("raterwatch", "scorers", "streams"):  # the clients' own logs repeat each outage many times over
        logging.getLogger(package).setLevel(logging.INFO)
    # Polars' allocator reads this at import. One arena of huge pages, freed promptly, saves memory and page faults.
    if sys.platform == "linux":
        inherited = os.environ.get("_RJEM_MALLOC_CONF")  # any parent that has imported Polars leaves one
        os.environ["_RJEM_MALLOC_CONF"] = f"{inherited + ',' if inherited else ''}narenas:1,muzzy_decay_ms:0,thp:always"
    try:
        import_module(f"raterwatch.cli.{_MODULES.get(args.command, args.command)}").run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, StateError, UnavailableError) as error:
        print(f"raterwatch: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(
            f"raterwatch: {error.filename}: {error.strerror}" if error.filename else f"raterwatch: {error}",
            file=sys.stderr,
        )
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
