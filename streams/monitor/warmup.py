"""Compiling the loops ahead of their use, and saying so the first time."""

import logging
from functools import cache

import polars as pl

from streams.compiled import cache_folder, is_compiling
from streams.config import Config
from streams.events.block import Block
from streams.events.schema import SCHEMA
from streams.monitor import severities
from streams.monitor.replica import Replica
from streams.scale import Scale
from streams.store.archive import Archive

log = logging.getLogger(__name__)


@cache
def compile_all() -> None:
    """Run every loop once, unless an earlier process has left them all compiled."""
    folder = cache_folder()
    if not is_compiling() or (folder and (folder / "complete").exists()):
        return
    kept = (
        "It is done only once" if folder else "To keep the result, set NUMBA_CACHE_DIR to a folder that can be written"
    )
    log.warning("Compiling the monitor's loops, which takes about 20 seconds. %s.", kept)
    replica = Replica(Config(scale=Scale(1, 4)), True, Archive())
    events = [("a", "i", "r", role, str(role), 0, 1, 1.0 + role, "", None, "", "") for role in range(3)]
    replica.count(Block.of(pl.DataFrame(events, SCHEMA, orient="row")))
    replica.detector.now(2, None)
    replica.counter.newest(2)
    severities.of_raters(replica)
    if folder:
        (folder / "complete").touch()
