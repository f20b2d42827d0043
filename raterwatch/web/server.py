"""A worker's HTTP server. Rater performance is personal data, so off loopback it needs a token."""

import asyncio
import base64
import hmac
import ipaddress
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import SimpleNamespace
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.registry import Collector

from streams.errors import InputError
from streams.kafka.app import Task

PROBES = ("/healthz", "/readyz")  # they say nothing of anyone, and need no token
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self' data: blob:; script-src 'self'; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}

log = logging.getLogger(__name__)


def exposition(families: Iterable[Metric]) -> bytes:
    return generate_latest(cast(Collector, SimpleNamespace(collect=lambda: families)))


def metrics(page: Callable[[], bytes]) -> web.RouteDef:
    async def scrape(request: web.Request) -> web.Response:
        # An empty page would read as "no alerts", so a worker without figures fails the scrape.
        if not (body := await asyncio.to_thread(page)):
            raise web.HTTPServiceUnavailable(text="No figures yet: the store has not answered.\n")
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    return web.get("/metrics", scrape)


def probes(trouble: Callable[[], str]) -> list[web.RouteDef]:
    """A worker that cannot go on exits, so any answer means alive. Ready means that `trouble` has nothing to say."""

    async def probe(request: web.Request) -> web.Response:
        cause = trouble() if request.path == "/readyz" else ""
        return web.Response(status=503 if cause else 200, text=f"{cause or 'ok'}\n")

    return [web.get(path, probe) for path in PROBES]


def check_exposure(host: str, token: str) -> None:
    if not token and not _is_loopback(host):
        raise InputError(
            f"listening on {host or 'every address'} needs a token: set RATERWATCH_TOKEN, or RATERWATCH_TOKEN_FILE"
        )


def serving(host: str, port: int, routes: Iterable[web.RouteDef], token: str = "") -> Task:
    check_exposure(host, token)

    async def serve(stop: asyncio.Event) -> None:
        app = web.Application(middlewares=[_guard(token)])
        app.add_routes(routes)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise InputError(f"cannot listen on {host}:{port}: {cause}. Choose another --port or --host") from None
        log.info("serving http://%s:%d/ and /metrics", host, runner.addresses[0][1])
        await stop.wait()
        await runner.cleanup()

    return serve


def _guard(token: str) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in PROBES:
            if token and not hmac.compare_digest(_offered(request), token.encode()):
                challenge = {"WWW-Authenticate": 'Basic realm="Raterwatch"'}
                raise web.HTTPUnauthorized(
                    headers=challenge, text="Give the token, as the password or as a bearer token.\n"
                )
            # Otherwise any web page could read this one, by pointing a name of its own at 127.0.0.1.
            if not token and not _is_loopback(request.url.host or ""):
                raise web.HTTPForbidden(text="Without a token, only localhost is served.\n")
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    return guard


def _offered(request: web.Request) -> bytes:
    """A bearer token from Prometheus, or the password that a browser asked for."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    with suppress(ValueError):
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else value.encode()
    return b""


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
