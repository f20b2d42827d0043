"""Sending orders into the feed."""

import logging
from contextlib import closing

import msgspec
import polars as pl
from msgspec.structs import replace

from streams.kafka.cluster import SCORES, Cluster, Message, Publisher
from streams.monitor.events import HOUR
from streams.monitor.ledger import Ledger
from streams.monitor.orders import Order
from streams.monitor.state import ADMINISTRATIONS

MOST_NAMES = 1000  # in one order, which then fits a Kafka record

log = logging.getLogger(__name__)


def send(cluster: Cluster, order: Order) -> None:
    with closing(Publisher(cluster)) as publisher:
        partitions = publisher.partitions(SCORES)
        for start in range(0, len(order.names), MOST_NAMES):
            part = replace(order, names=order.names[start : start + MOST_NAMES], partitions=partitions)
            publisher.publish([Message(SCORES, msgspec.json.encode(part))] * partitions)  # dealt out in turn


def close_quiet(cluster: Cluster, ledger: Ledger, days: float) -> None:
    """Close the administrations that have been quiet for so long while others went on. An outage closes none."""
    known, head = ADMINISTRATIONS.load(ledger.store), ledger.head()
    touched = pl.col("touched")
    quiet = known.filter(~pl.col("closed") & (touched < touched.max() - days * 24 * HOUR))["administration"]
    if names := sorted(set(quiet).difference(*(each.order.names for each in head.orders))):
        log.info("closing %d administrations that have had no event for %g days", len(names), days)
        send(cluster, Order("administration", tuple(names)))
