from argparse import Namespace

from raterwatch import api
from raterwatch.cli import options, summary
from raterwatch.results import Results
from streams.migration import migrate
from streams.monitor.ledger import Ledger
from streams.store.head import read_head


def run(args: Namespace) -> None:
    summary.show(live(args), args)


def live(args: Namespace) -> Results:
    """Judged by the worker's own settings, except where the user gives others."""
    store = migrate.readable(options.settings(args).store())
    settings = options.settings(args, base=read_head(store.head()).config)
    return api.results(Ledger(store, settings))


def live_or_replayed(args: Namespace) -> Results:
    return api.replay_with(args.files, options.layout(args), options.settings(args)) if args.files else live(args)
