from argparse import Namespace

from raterwatch import api
from raterwatch.cli import options, summary
from streams.monitor.state import read_head
from streams.store.redis import RedisStore


def run(args: Namespace) -> None:
    chosen = options.settings(args)
    store = RedisStore(chosen.redis, chosen.namespace)
    summary.show(api.results(store, options.settings(args, base=read_head(store.head()).programme)), args)
