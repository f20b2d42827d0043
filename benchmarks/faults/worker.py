"""A real worker, with traps around the steps of its commit. The product has no hooks for this."""

import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from functools import wraps

# Forked from a process that has the libraries loaded, since a run starts some hundred workers.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["aiohttp.web", "aiokafka", "faust", "kafka", "numba", "numpy", "polars", "redis"])

STEPS = {
    "monitor": ("fetched", "publishing", "published", "reading", "computed", "watching", "half sent", "committed"),
    "scorer": ("fetched", "publishing", "published"),
}
MIGRATION_STEPS = ("fenced", "converted", "half sent", "migrated", "deleting")
# The product's waits are shortened and its batches made smaller, so that faults can follow in quick succession.
SESSION_SECONDS = 1.5
REDIS_TIMEOUT_SECONDS = 1.5
BATCH_RECORDS = 10_000


class Trap:
    """Armed by the run. The first worker to reach the step takes it, and sends itself the signal."""

    def __init__(self, folder):
        self._folder = folder

    def arm(self, command, step, number):
        (self._folder / "sprung").unlink(missing_ok=True)
        (self._folder / "next").write_text(str(int(number)))
        (self._folder / "next").rename(self._folder / f"{command} {step}")

    def reach(self, command, step):
        try:
            (self._folder / f"{command} {step}").rename(own := self._folder / f"taken-{os.getpid()}")
        except FileNotFoundError:
            return
        number = int(own.read_text())
        own.write_text(str(os.getpid()))
        own.rename(self._folder / "sprung")
        signal.raise_signal(number)

    def sprung(self):
        """The process id of the worker that took it, if one has."""
        return int(path.read_text()) if (path := self._folder / "sprung").exists() else None


def run(words, env, log, trap, broken):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    os.environ.clear()
    os.environ.update(env, RATERWATCH_BATCH_RECORDS=str(BATCH_RECORDS))
    _shorten_waits()
    if broken:
        _break_the_check(trap)
    _lay_traps(lambda step: trap.reach(words[0], step))
    from raterwatch.cli import main

    sys.exit(main(words))


def _shorten_waits():
    from streams.kafka import loop, reader
    from streams.store import journal, redis

    reader.SESSION_MS, reader.METADATA_MS = int(SESSION_SECONDS * 1000), 1000
    loop.RETRY_SECONDS, redis.TIMEOUT_SECONDS, journal.MOST_LOOSE = 0.2, REDIS_TIMEOUT_SECONDS, 10


def _lay_traps(reach):
    from redis.client import Pipeline, Redis
    from redis.connection import AbstractConnection

    from scorers.job import ScoreCases
    from streams.kafka.cluster import Publisher
    from streams.kafka.scores import CountScores
    from streams.migration import migrate
    from streams.store.archive import Archive
    from streams.store.redis import RedisStore

    def around(owner, name, before="", after=""):
        @wraps(plain := getattr(owner, name))
        def trapped(*arguments, **options):
            reach(before)
            result = plain(*arguments, **options)
            reach(after)
            return result

        setattr(owner, name, trapped)

    around(CountScores, "prepare", "fetched")
    around(ScoreCases, "prepare", "fetched")
    around(Publisher, "publish", "publishing", "published")
    around(RedisStore, "entries", after="reading")
    around(Archive, "write", after="archiving")
    around(migrate, "convert", "fenced", "converted")
    around(migrate, "_delete_old_keys", "migrated")
    around(Redis, "unlink", after="deleting")
    commit, send, execute = RedisStore.commit, AbstractConnection.send_packed_command, Pipeline.execute

    def committing(store, expected, writes):
        """Only the commits that change the journal have traps."""
        before, after = ("merging", "merged") if writes.dropped_entries else ("computed", "committed")
        reach(before if writes.entries else "")
        commit(store, expected, writes)
        reach(after if writes.entries else "")

    def watching(pipe, *arguments, **options):
        if pipe.watching and any(command[0] == "ZADD" for command, _ in pipe.command_stack):
            reach("watching")
        return execute(pipe, *arguments, **options)

    def in_halves(connection, chunks, *arguments, **options):
        whole = b"".join(chunks)
        if b"MULTI" in whole[:20] and (b"ZADD" in whole[:60] or b"ZREM" in whole[:60]):
            send(connection, [whole[: len(whole) // 2]], *arguments, **options)
            reach("half sent")
            return send(connection, [whole[len(whole) // 2 :]], check_health=False)
        return send(connection, [whole], *arguments, **options)

    RedisStore.commit = committing
    Pipeline.execute, AbstractConnection.send_packed_command = watching, in_halves


def _break_the_check(trap):
    """Let a worker that has been paused commit on whatever head is there, and not on the one that it read.

    Were the others' checks broken too, one of them might undo the harm by chance.
    """
    from streams.store.interface import ConflictError
    from streams.store.redis import RedisStore

    checked = RedisStore.commit

    def commit(store, expected, writes):
        if trap.sprung() != os.getpid():
            return checked(store, expected, writes)
        while True:
            with suppress(ConflictError):
                return checked(store, store.head(), writes)

    RedisStore.commit = commit
