"""Sending orders into the feed."""

import logging
from contextlib import closing
from uuid import uuid4

import msgspec
import polars as pl
from msgspec.structs import replace

from streams.kafka.cluster import SCORES, Cluster, Message, Publisher
from streams.monitor.orders import Order
from streams.monitor.state import ADMINISTRATIONS
from streams.monitor.text import HOUR
from streams.store.interface import Store

MOST_NAMES = 1000  # in one order, which then fits a Kafka record

log = logging.getLogger(__name__)


def send(cluster: Cluster, *orders: Order) -> None:
    with closing(Publisher(cluster)) as publisher:
        partitions = publisher.partitions(SCORES)
        for order in orders:
            for start in range(0, len(order.names), MOST_NAMES):
                names = order.names[start : start + MOST_NAMES]
                copy = msgspec.json.encode(replace(order, names=names, partitions=partitions, id=uuid4().hex))
                publisher.publish([Message(SCORES, copy)] * partitions)  # dealt out in turn


def close_quiet(cluster: Cluster, store: Store, days: float) -> None:
    """Close the administrations that have been quiet for so long while others went on."""
    known, active = ADMINISTRATIONS.load(store), pl.col("active")
    quiet = known.filter(~pl.col("closed") & (active < active.max() - days * 24 * HOUR))["administration"]
    if len(quiet):
        log.info("closing %d administrations that have had no event for %g days", len(quiet), days)
        send(cluster, Order("administration", tuple(sorted(quiet))))
