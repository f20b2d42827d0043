import asyncio
from argparse import Namespace

from raterwatch.cli import options
from raterwatch.settings import Settings
from raterwatch.web import server
from raterwatch.web.board import Board
from raterwatch.web.console import Console
from raterwatch.web.metrics import MonitorMetrics
from streams.kafka import app, orders
from streams.kafka.cluster import REJECTED, SCORES
from streams.kafka.loop import BatchLoop
from streams.kafka.scores import CountScores
from streams.monitor.ledger import Ledger

CAUGHT_UP = 2000  # records


def run(args: Namespace) -> None:
    settings = options.settings(args)
    store = settings.store()
    ledger = Ledger(store, settings)
    loop = BatchLoop(
        cluster := settings.cluster(),
        SCORES,
        [REJECTED],
        settings.namespace,
        CountScores(ledger),
        settings.batch_records,
    )

    async def close_quiet() -> None:
        # In a backlog, an administration that looks quiet may have events waiting.
        if (days := settings.close_after_days) and (lag := await loop.lag()) is not None and lag < CAUGHT_UP:
            await asyncio.to_thread(orders.close_quiet, cluster, store, days)

    timers = (
        app.every(1, lambda: asyncio.to_thread(store.refuse_eviction)),
        app.every(0.2, lambda: asyncio.to_thread(ledger.obey)),
        app.every(2, close_quiet),
    )
    watch(settings, Board(ledger, loop.lag, loop.trouble), loop.run, *timers)


def watch(settings: Settings, board: Board, *feed: app.Task) -> None:
    """The live monitor, whatever feeds its ledger."""
    routes = [
        server.metrics(MonitorMetrics(board, settings.namespace).page),
        *server.probes(board.trouble),
        *Console(board).routes(),
    ]
    app.run(
        settings.namespace, server.serving(settings.host, settings.port, routes, settings.token), *feed, *board.timers()
    )
