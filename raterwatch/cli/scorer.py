import asyncio
from argparse import Namespace
from pathlib import Path

from raterwatch.cli import options
from raterwatch.web import server
from raterwatch.web.scorer_metrics import ScorerMetrics
from scorers.job import ScoreCases
from scorers.shelf import Shelf
from streams.kafka import app
from streams.kafka.cluster import CASE_SCORES, CASES, REJECTED, SCORES
from streams.kafka.loop import BatchLoop


def run(args: Namespace) -> None:
    settings = options.settings(args)
    shelf = Shelf(Path(args.models), args.rubrics and Path(args.rubrics))
    job, name = ScoreCases(shelf.current), f"{settings.namespace}.scorer"
    loop = BatchLoop(settings.cluster(), CASES, [CASE_SCORES, SCORES, REJECTED], name, job, settings.batch_records)
    metrics = ScorerMetrics(job, shelf, settings.namespace)

    async def measure_lag() -> None:
        metrics.lag = loop.lag()

    port = settings.scorer_port if args.port is None else settings.port
    serve = server.serving(
        settings.host,
        port,
        [server.metrics(lambda: server.exposition(metrics.collect())), *server.probes(loop.trouble)],
        settings.token,
    )
    app.run(name, serve, loop.run, app.every(1, measure_lag), app.every(1, lambda: asyncio.to_thread(shelf.current)))
