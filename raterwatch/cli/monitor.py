from argparse import Namespace

from raterwatch.cli import options
from raterwatch.settings import Settings
from raterwatch.web import server
from raterwatch.web.board import Board
from raterwatch.web.console import Console
from raterwatch.web.metrics import MonitorMetrics
from streams.kafka import app
from streams.kafka.cluster import REJECTED, SCORES, Cluster
from streams.kafka.loop import BatchLoop
from streams.kafka.scores import CountScores
from streams.monitor.ledger import Ledger
from streams.store.redis import RedisStore


def run(args: Namespace) -> None:
    settings = options.settings(args)
    ledger = Ledger(RedisStore(settings.redis, settings.namespace), settings)
    cluster = Cluster(settings.kafka, settings.namespace)
    loop = BatchLoop(cluster, SCORES, [REJECTED], settings.namespace, CountScores(ledger))
    watch(settings, Board(ledger, loop.lag), loop.run)


def watch(settings: Settings, board: Board, feed: app.Task) -> None:
    """The live monitor, whatever feeds its ledger."""
    routes = [
        server.metrics(MonitorMetrics(board, settings.namespace)),
        *server.probes(board.trouble),
        *Console(board).routes(),
    ]
    app.run(
        settings.namespace, server.serving(settings.host, settings.port, routes, settings.token), feed, *board.timers()
    )
