"""A long season: one worker counts simulated events, and each administration is closed a few sittings after its own."""

import argparse
import time
from collections import Counter

import psutil
import redis

from benchmarks import harness
from raterwatch.simulation.programme import Simulation
from streams.kafka import orders
from streams.kafka.cluster import SCORES, Cluster
from streams.monitor.orders import Order
from tests.support.services import until

NAMESPACE = "season"
PER_RESPONSE, PER_SITTING = ("events", "candidates", "series"), ("scopes", "firing", "history", "administrations")
PARTS = 10


def with_closures(cluster, simulation, still_open):
    names = []
    for events in simulation.events():
        yield events
        names.append(events["administration"][0])
        if len(names) > still_open:
            orders.send(cluster, Order("administration", (names.pop(0),)))


def bytes_by_table(client):
    held = Counter()
    for key in client.scan_iter(count=10_000):
        held[key.decode().split(":")[1]] += client.memory_usage(key, samples=0) or 0
    return held


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--administrations", type=int, default=1445, help="of about 13,900 events each")
    flags.add_argument("--open", type=int, default=20, help="how many stay open")
    args = flags.parse_args()
    simulation = Simulation(administrations=args.administrations)
    with harness.services("kafka", "redis") as stack:
        (cluster := Cluster(stack.kafka, NAMESPACE)).create_topics(SCORES)
        total = harness.fill(stack, cluster.topic(SCORES), with_closures(cluster, simulation, args.open))
        print(f"{total:,} simulated events; {harness.hardware()}")
        client, worker = redis.Redis.from_url(stack.redis), stack.monitor(NAMESPACE)
        process, done, start = psutil.Process(worker.pid), stack.counted(NAMESPACE), time.monotonic()
        for part in range(1, PARTS + 1):
            before, peak = done, 0
            while (done := stack.counted(NAMESPACE)) < total * part // PARTS:
                assert worker.poll() is None, worker.log.read_text()
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.05)
            rate, start = (done - before) / (time.monotonic() - start), time.monotonic()
            used = client.info("memory")["used_memory"]
            print(f"{done:>12,} events: {rate:,.0f} a second, worker {peak / 1e6:.0f} MB, Redis {used / 1e6:.0f} MB")
        until(lambda: not stack.head(NAMESPACE).orders)
        status, held = stack.status(NAMESPACE), bytes_by_table(client)
    assert (len(status["closed"]), status["counts"]["rejected"]) == (args.administrations - args.open, 0)
    responses = args.open * simulation.candidates * simulation.items
    own, shared = (sum(held.pop(table) for table in tables) for tables in (PER_RESPONSE, PER_SITTING))
    print(
        f"Redis holds {own / responses:.0f} bytes for each of {responses:,} open responses,",
        f"{shared / args.administrations / 1e3:.0f} kB for each administration's figures and alerts,",
        f"and {held.total() / 1e6:.1f} MB for raters and the rolling window",
    )


if __name__ == "__main__":
    main()
