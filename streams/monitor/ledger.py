"""The write side: each batch of events, and each step of an order, becomes one commit."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
import polars as pl
from msgspec.structs import replace

from streams.errors import InputError
from streams.monitor import admission, counting, forgetting, orders
from streams.monitor.events import SCHEMA
from streams.monitor.programme import Programme
from streams.monitor.state import Head, read_head
from streams.store.interface import ConflictError, Store, Writes

Progress = Callable[[int, int], None]  # events done, and in all

BATCH = 150_000  # of a replay


def _stop(refused: pl.DataFrame) -> None:
    raise InputError(refused["problem"][0])


@dataclass(frozen=True)
class Delivery:
    """What comes with a batch from Kafka, whose events also have a `partition` and an `offset`."""

    spans: Mapping[int, range] = field(default_factory=dict)  # the offsets that it covers in each partition
    last: Mapping[int, tuple[int, int]] = field(default_factory=dict)  # as in `Head`
    copies: Sequence[orders.Copy] = ()
    now: int = 0
    refuse: Callable[[pl.DataFrame], None] = _stop  # takes the events that the state refuses, before the commit


class Ledger:
    """Keeps a programme's state in a store, and nothing in itself, so any number can share one.

    Without `timed`, an event's time is its row number, and there is no rolling window.
    """

    def __init__(self, store: Store, programme: Programme, timed: bool = True) -> None:
        self.store, self.programme, self.timed = store, programme.alone(), timed
        programme.scale_of("")  # without a scale, fail now and not at the first event

    def head(self) -> Head:
        return read_head(self.store.head(), self.programme)

    def adopt(self, topic: str, first: dict[int, int]) -> None:
        """Tie the state to a topic that starts at these offsets, unless another worker has just done so."""
        self._commit(lambda head, _: None if head.topic else replace(head, topic=topic, offsets=first | head.offsets))

    def declare(self) -> None:
        """Store the settings, so that readers judge as this worker does even before an event comes."""
        self._commit(lambda head, _: head)

    def add(self, events: pl.DataFrame, rejected: int = 0, delivery: Delivery = Delivery()) -> bool:
        """Count usable events, and a number of rejected ones.

        If a span does not start at the stored offset, some of the batch has been counted or is missing:
        nothing is done, and the answer is False.
        """

        def change(head: Head, writes: Writes) -> Head | None:
            if any(head.offsets.get(partition, 0) != span.start for partition, span in delivery.spans.items()):
                return None
            head = replace(
                head,
                events=head.events + events.height + rejected,
                rejected=head.rejected + rejected,
                offsets=head.offsets | {partition: span.stop for partition, span in delivery.spans.items()},
                last={**head.last, **delivery.last},
                orders=orders.note(head.orders, delivery.copies),
            )
            return head if events.is_empty() else self._count(events, head, writes, delivery)

        return self._commit(change)

    def replay(self, events: pl.DataFrame, progress: Progress | None = None) -> None:
        """Count any number of events in time order, so that each moment is judged on what came before it."""
        order, done = events.select("time").with_row_index().sort("time", maintain_order=True), 0
        while done < order.height:
            # A batch ends between two instants if it can, since the reads of one instant have an order of their own.
            last = order["time"][min(done + BATCH, order.height) - 1]
            stop = min(order["time"].search_sorted(last, "right"), done + 4 * BATCH)
            self.add(events[order["index"][done:stop]].cast(pl.Schema(SCHEMA)))
            done = stop
            if progress:
                progress(done, order.height)

    def obey(self) -> bool:
        """Take one step of the orders that are due, if there are any."""
        if not any(each.due for each in self.head().orders):
            return False
        return self._commit(lambda head, writes: forgetting.step(self.store, writes, head))

    def _count(self, events: pl.DataFrame, head: Head, writes: Writes, delivery: Delivery) -> Head:
        events, head = admission.admit(self.store, writes, events, head, self.programme, delivery.now)
        if (refused := events.drop_nulls("problem")).height:
            delivery.refuse(refused)
            events = events.filter(pl.col("problem").is_null())
            head = replace(head, rejected=head.rejected + refused.height)
        return (
            head if events.is_empty() else counting.count(self.store, writes, events, head, self.programme, self.timed)
        )

    def _commit(self, change: Callable[[Head, Writes], Head | None]) -> bool:
        """Work out a change again until no other commit comes between. None is no change."""
        while True:
            with self.store.turn(), suppress(ConflictError):
                stored, writes = self.store.head(), Writes()
                if (head := change(read_head(stored, self.programme), writes)) is None:
                    return False
                self.store.commit(stored, msgspec.json.encode(replace(head, programme=self.programme)), writes)
                return True
