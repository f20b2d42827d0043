import asyncio
from argparse import Namespace

from raterwatch.cli import options
from raterwatch.settings import Settings
from raterwatch.web import server
from raterwatch.web.cache import SnapshotCache
from raterwatch.web.console import Console
from raterwatch.web.metrics import MonitorMetrics
from streams.admin.apply import apply_commands
from streams.kafka import app, commands
from streams.kafka.cluster import REJECTED, SCORES
from streams.kafka.loop import BatchLoop
from streams.kafka.scores import CountScores
from streams.migration.migrate import migrate
from streams.monitor.ledger import Ledger

CAUGHT_UP = 2000  # records


def run(args: Namespace) -> None:
    settings = options.settings(args)
    settings.scale_of("")  # without a scale, fail now and not at the first event
    store = settings.store()
    ledger = Ledger(store, settings, migrate=lambda: migrate(store, settings))
    loop = BatchLoop(
        cluster := settings.cluster(),
        SCORES,
        [REJECTED],
        settings.namespace,
        CountScores(ledger),
        settings.batch_records,
    )

    def close_quiet() -> None:
        # In a backlog, an administration that looks quiet may have events waiting.
        if (days := settings.close_after_days) and (lag := loop.lag()) is not None and lag < CAUGHT_UP:
            commands.close_quiet(cluster, store, ledger.replica().archive.summary.closed, days)

    timers = (
        app.every(1, lambda: asyncio.to_thread(store.refuse_eviction)),
        app.every(0.2, lambda: asyncio.to_thread(apply_commands, ledger)),
        app.every(2, lambda: asyncio.to_thread(close_quiet)),
    )
    watch(settings, SnapshotCache(ledger, loop.lag, loop.trouble), loop.run, *timers)


def watch(settings: Settings, cache: SnapshotCache, *feed: app.Task) -> None:
    """The live monitor, whatever feeds its ledger."""
    routes = [
        server.metrics(MonitorMetrics(cache, settings.namespace).page),
        *server.probes(cache.trouble),
        *Console(cache).routes(),
    ]
    app.run(
        settings.namespace, server.serving(settings.host, settings.port, routes, settings.token), *feed, *cache.timers()
    )
