"""A worker's HTTP server."""

import asyncio
import logging
import os
from collections.abc import Iterable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.registry import Collector

from streams.errors import InputError
from streams.kafka.app import Task

log = logging.getLogger(__name__)


def metrics(collector: Collector) -> web.RouteDef:
    async def scrape(request: web.Request) -> web.Response:
        # An empty page would read as "no alerts", so a worker without figures fails the scrape.
        if not (body := await asyncio.to_thread(generate_latest, collector)):
            raise web.HTTPServiceUnavailable(text="No figures yet: the store has not answered.\n")
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    return web.get("/metrics", scrape)


def serving(host: str, port: int, routes: Iterable[web.RouteDef]) -> Task:
    async def serve(stop: asyncio.Event) -> None:
        app = web.Application()
        app.add_routes(routes)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise InputError(f"cannot listen on {host}:{port}: {cause}. Choose another --port or --host") from None
        log.info("serving http://%s:%d/metrics", host, runner.addresses[0][1])
        await stop.wait()
        await runner.cleanup()

    return serve
