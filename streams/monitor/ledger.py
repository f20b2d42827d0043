"""The one way in: each batch of events becomes one commit to the journal, and is then counted in memory."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import msgspec
import polars as pl
from msgspec.structs import replace

from streams.config import Config
from streams.errors import InputError, StateError
from streams.events.block import Block
from streams.events.text import HOUR
from streams.monitor import admission, warmup
from streams.monitor.replica import Replica
from streams.store import journal
from streams.store.archive import Archive
from streams.store.head import ADMINISTRATIONS, Activity, Head, check_basis, read_head, update
from streams.store.interface import Store, Writes

Progress = Callable[[int, int], None]  # events done, and in all

BATCH = 100_000  # of a replay
_TRIES = 5  # to load a journal that does not change meanwhile


def clock() -> int:
    return time.time_ns() // 1000


class Packed:
    """Usable events, with the block that they make. The work can be done ahead of the commit, by `ready`."""

    def __init__(self, events: pl.DataFrame) -> None:
        self.events = events

    @cached_property
    def block(self) -> Block:
        return Block.of(self.events)

    @cached_property
    def compressed(self) -> bytes:
        return self.block.compress()

    @cached_property
    def names(self) -> dict[str, pl.Series]:
        return admission.used_names(self.events)

    def ready(self) -> "Packed":
        _ = self.compressed, self.names
        return self


def _stop(events: pl.DataFrame, reasons: pl.Series) -> None:
    raise InputError(reasons.drop_nulls()[0])


@dataclass(frozen=True)
class Delivery:
    """What comes with a batch from Kafka."""

    spans: Mapping[int, range] = field(default_factory=dict)  # the offsets that it covers in each partition
    last: Mapping[int, tuple[int, int]] = field(default_factory=dict)  # as in `Head`
    refuse: Callable[[pl.DataFrame, pl.Series], None] = _stop  # takes what the state refuses, before the commit


class Ledger:
    """Any number of ledgers can share one store. Each follows the journal, so any can serve or take over."""

    def __init__(self, store: Store, config: Config, timed: bool = True, migrate: Callable[[], object] = bool) -> None:
        """`migrate` is called before the store is first used, and again if it is ever found empty."""
        self._migrate, self._migrated = migrate, False
        self.store, self.config, self.timed = store, config.alone(), timed
        self._replica: Replica | None = None
        self.lock = threading.RLock()  # held while the replica is brought up to date, or replaced

    def head(self) -> Head:
        if (stored := self.store.head()) is None or not self._migrated:
            with self.lock:
                self._migrate()
                stored, self._migrated = self.store.head(), True
        return read_head(stored, self.config)

    def replica(self) -> Replica:
        """The state in memory, brought up to the journal's end. It is loaded anew if the journal was rewritten."""
        with self.lock:
            failures, seen = 0, None
            while failures < _TRIES:
                head = self.head()
                if self._replica is None:
                    warmup.compile_all()
                    self._replica = Replica(self.config, self.timed, Archive.read(self.store), head.generation)
                    if self._replica.follow(self.store, head):
                        head = self.head()  # in case the journal was rewritten while it was read
                if self._replica.follow(self.store, head):
                    return self._replica
                self._replica, failures, seen = None, failures + 1 if head == seen else 0, head
            raise StateError("the journal in Redis has a gap: restore Redis, or rebuild into a new namespace")

    def adopt(self, topic: str, first: dict[int, int]) -> None:
        """Tie the state to a topic that starts at these offsets, unless another worker has just done so."""
        update(self.store, lambda old, _: None if old.topic else replace(old, topic=topic, offsets=first | old.offsets))

    def declare(self) -> None:
        """Store the settings, so that readers judge as this worker does even before an event comes."""

        def change(head: Head, _: Writes) -> Head:
            check_basis(head, self.config)
            return replace(head, config=self.config)

        update(self.store, change)

    def add(self, packed: Packed, rejected: int = 0, delivery: Delivery = Delivery()) -> bool:
        """Count usable events, and a number of rejected ones.

        If a span does not start at the stored offset, some of the batch has been counted or is missing:
        nothing is done, and the answer is False.
        """
        with self.lock:
            while True:
                replica = self.replica()
                if not _continues(replica.head, delivery):
                    return False
                admitted = self._admit(packed, replica, delivery)
                refused = packed.events.height - admitted.events.height
                if self._commit(replica, admitted, rejected + refused, delivery):
                    break
        if replica.head.loose >= journal.MOST_LOOSE:
            update(self.store, partial(journal.compact, self.store))
        return True

    def replay(self, events: pl.DataFrame, rejected: int = 0, progress: Progress | None = None) -> None:
        """Count any number of events, in any order."""
        for start in range(0, max(events.height, 1), BATCH):
            self.add(Packed(events[start : start + BATCH]), 0 if start else rejected)
            if progress:
                progress(min(start + BATCH, events.height), events.height)

    def _admit(self, packed: Packed, replica: Replica, delivery: Delivery) -> Packed:
        with replica.lock:
            names = replica.counter.names
            reasons = admission.refusals(
                packed.events, packed.names, replica.archive.summary, names, self.config.limits
            )
        if reasons is None:
            return packed
        delivery.refuse(packed.events, reasons)
        return Packed(packed.events.filter(reasons.is_null()))

    def _commit(self, replica: Replica, packed: Packed, rejected: int, delivery: Delivery) -> bool:
        """Returns False if the events were admitted by a state that has gone, or their offsets have moved."""
        before = replica.head

        def change(head: Head, writes: Writes) -> Head | None:
            nonlocal before
            if head.generation != replica.generation or not _continues(head, delivery):
                return None
            check_basis(before := head, self.config)
            head = replace(
                head,
                config=self.config,
                events=head.events + packed.events.height + rejected,
                rejected=head.rejected + rejected,
                offsets=head.offsets | {partition: span.stop for partition, span in delivery.spans.items()},
                last={**head.last, **delivery.last},
            )
            return _append(head, writes, packed) if packed.events.height else head

        if (after := update(self.store, change)) is not None:
            replica.take_own(before, after, packed.block)
        return after is not None


def _continues(head: Head, delivery: Delivery) -> bool:
    return all(head.offsets.get(partition, 0) == span.start for partition, span in delivery.spans.items())


def _append(head: Head, writes: Writes, packed: Packed) -> Head:
    now, times, administrations = clock(), packed.block.numbers("time"), sorted(packed.names["administrations"])
    newest = times.max(where=times <= now, initial=head.newest or 0)
    active = head.active + min(max(now - head.touched, 0), 24 * HOUR)
    writes.fields[ADMINISTRATIONS] = dict.fromkeys(administrations, msgspec.json.encode(Activity(now, active)))
    head = replace(head, newest=int(newest) or None, touched=now, active=active)
    return journal.append(head, writes, packed.compressed, packed.block.size, administrations)
