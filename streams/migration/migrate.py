"""From format 1 to the present one. A worker may be killed at any step, and the next takes it up.

1. The old head is replaced by a fence that holds it. Old workers stop there, and can commit no more.
2. The new state is written in one transaction, unless another worker has done so.
3. The old keys are deleted. The fence stays, without the old head.
"""

import logging
from contextlib import suppress
from itertools import islice
from typing import Any, cast

import msgspec
import polars as pl
import redis
from msgspec.structs import replace

from streams.config import Config
from streams.events.block import Block
from streams.events.commands import Command
from streams.migration import remainder
from streams.migration.format1 import Stored
from streams.monitor import exported, warmup
from streams.monitor.replica import Replica
from streams.rules.episodes import SUBJECT
from streams.store import journal
from streams.store.archive import Archive, Summary
from streams.store.head import ADMINISTRATIONS, FORMAT, Activity, Head, Pending, check_basis
from streams.store.interface import ConflictError, Store, Writes
from streams.store.memory import MemoryStore
from streams.store.redis import RedisStore

_SPENT_FENCE = msgspec.json.encode({"format": FORMAT})

log = logging.getLogger(__name__)


def migrate(store: RedisStore, config: Config) -> None:
    """Does nothing unless there is state of format 1."""
    with store.reaching():
        if (old := _fence(store, config)) is None:
            return
        if store.head() is None:
            log.info("migrating the stored state from format 1; workers of that release will stop")
            try:
                writes = convert(_stored(store, old))
            except Exception:
                if store.head() is None:  # otherwise another worker has deleted keys under this one
                    raise
            else:
                with suppress(ConflictError):
                    store.commit(None, writes)
                    log.info("migrated")
        _delete_old_keys(store)


def readable(store: RedisStore) -> Store:
    """The store or, if no monitor has migrated it yet, a migrated copy in memory."""
    with store.reaching():
        while store.head() is None and (old := store.earlier_head()):
            writes = convert(_stored(store, old))
            if store.earlier_head() == old:
                (copy := MemoryStore()).commit(None, writes)
                return copy
            log.warning("a monitor of the earlier release is writing; trying again. Upgrade it to end this")
    return store


def convert(stored: Stored) -> Writes:
    warmup.compile_all()
    writes, old, config = Writes(), stored.head, stored.config()
    head, known = _head(old, config), stored.administrations
    recounted, current = Replica(config, True, Archive()), 0
    summary = Summary(
        closed=sorted(known.filter("closed")["administration"]),
        erased_raters=old["erased"],
        erased={name: erased.split() for name, erased in known.select("administration", "erased").rows() if erased},
    )
    for name in sorted(known.filter(~pl.col("closed"))["administration"]):
        for events in stored.events(name):
            head = journal.append(head, writes, Block.of(events).compress(), events.height, [name])
            current += events.height - events.drop("time").n_unique()
            if summary.closed or summary.erased:
                recounted.count(Block.of(remainder.as_counted(events, config)))
    summary = replace(
        summary, duplicates=old["duplicates"] - current, commands=[each.id for each in summary.restated()]
    )
    archive = remainder.archive(stored, recounted, summary)
    archive.write(writes)

    # The other alerts are judged afresh. Any that today's rules do not raise will be listed as withdrawn.
    others = stored.alerts().join(archive.alerts, on=[*SUBJECT, "raised"], how="anti")
    exported.write(writes, others.with_columns(ended="cleared", withdrawn=None))
    activity = known.select("administration", "touched", "active").rows()
    writes.fields[ADMINISTRATIONS] = {name: msgspec.json.encode(Activity(*last)) for name, *last in activity}
    writes.head = msgspec.json.encode(replace(head, compacted=head.entry, loose=0))
    return writes


def _head(old: dict[str, Any], config: Config) -> Head:
    same = {
        name: old[name] for name in ("topic", "offsets", "last", "events", "rejected", "newest", "touched", "active")
    }
    pending = [
        Pending(
            msgspec.convert(each["order"], Command), copies={int(number): at for number, at in each["copies"].items()}
        )
        for each in old["orders"]
    ]
    head = msgspec.json.decode(msgspec.json.encode(same), type=Head)
    return replace(head, config=config, generation=journal.new_mark(), pending=pending)


def _stored(store: RedisStore, head: dict[str, Any]) -> Stored:
    client, prefix = cast(Any, store.client), f"{store.namespace}:"
    return Stored(head, lambda name: client.hgetall(prefix + name), lambda name: client.lrange(prefix + name, 0, -1))


def _fence(store: RedisStore, config: Config) -> dict[str, Any] | None:
    """Returns the old head, if there is one. A worker whose settings do not fit it leaves the old ones running."""
    key = f"{store.namespace}:head"
    while store.earlier_head():
        with store.client.pipeline() as pipe, suppress(redis.WatchError):
            pipe.watch(key)
            if (old := store.earlier_head()) is not None:
                check_basis(_head(old, _stored(store, old).config()), config)
                pipe.multi()
                pipe.set(key, msgspec.json.encode({"format": FORMAT, "migrating": old}))
                pipe.execute()
            return old
    return None


def _delete_old_keys(store: RedisStore) -> None:
    fence = f"{store.namespace}:head"
    keys = (key for key in store.client.scan_iter(f"{store.namespace}:*", 1000) if key != fence.encode())
    while some := list(islice(keys, 1000)):
        store.client.unlink(*some)
    store.client.set(fence, _SPENT_FENCE)
