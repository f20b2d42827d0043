"""A worker process: a Faust app whose services run until a signal, or until one of them ends."""

import asyncio
import ctypes
import gc
import logging
import platform
import signal
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import faust

from streams.errors import UnavailableError

# A task returns soon after the event is set, once it has finished what it has in hand.
Task = Callable[[asyncio.Event], Awaitable[None]]

_M_ARENA_MAX = -8

log = logging.getLogger(__name__)


def run(name: str, *tasks: Task) -> None:
    """Raises the error of a task that fails, after the others have stopped."""
    _tune_for_batches()
    if platform.libc_ver()[0] == "glibc":
        tasks += (_tune_glibc(),)
    with tempfile.TemporaryDirectory() as datadir:  # Faust insists on one, though we keep no tables in it
        asyncio.run(_run(name, datadir, tasks))


async def pause(stop: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(stop.wait(), seconds)


def every(
    seconds: float,
    action: Callable[[], Awaitable[object]],
    share: Callable[[], float] = lambda: 1,
    ready: Callable[[], Awaitable[object]] = lambda: asyncio.sleep(0),
) -> Task:
    """A timer that rides out outages, and slows down so as to take at most a `share` of the time.

    The wait for `ready` does not count, or a slow start would silence the timer for many times as long.
    """

    async def repeat(stop: asyncio.Event) -> None:
        while not stop.is_set():
            try:
                await ready()
                start = time.monotonic()
                await action()
            except UnavailableError as error:  # the batch loop reports outages
                log.debug("%s", error)
                start = time.monotonic()
            took = time.monotonic() - start
            await pause(stop, seconds)
            while not stop.is_set() and took > share() * (time.monotonic() - start):
                await pause(stop, seconds)

    return repeat


def _tune_for_batches() -> None:
    # A batch is some 100,000 short-lived objects without cycles, which the usual thresholds would keep scanning.
    gc.freeze()
    gc.set_threshold(500_000)
    # Compiled loops and Polars give up the interpreter often, and would wait 5 ms each time to get it back.
    sys.setswitchinterval(0.0002)


def _tune_glibc() -> Task:
    """It would keep a batch's peak memory for good, and for each thread that ever ran one. Returns a timer."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_ARENA_MAX, 1)
    return every(5, lambda: asyncio.to_thread(libc.malloc_trim, 0), share=lambda: 0.002)


async def _run(name: str, datadir: str, tasks: tuple[Task, ...]) -> None:
    app = faust.App(name, datadir=datadir, web_enabled=False, loop=asyncio.get_running_loop())
    # Faust's agents acknowledge an event even when it fails, so the batch loop brings its own consumer.
    app.boot_strategy.enable_kafka = False
    stop = asyncio.Event()
    running: list[asyncio.Future[None]] = []

    @app.service
    class Tasks(faust.Service):
        logger = logging.getLogger("faust")

        async def on_start(self) -> None:
            running.extend(asyncio.ensure_future(task(stop)) for task in tasks)
            for task in running:
                task.add_done_callback(lambda _: stop.set())

        async def on_stop(self) -> None:
            await asyncio.wait(running)

    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await app.start()
    await stop.wait()
    await app.stop()
    await asyncio.gather(*running)
