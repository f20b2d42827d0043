"""A long season: one worker counts simulated events, and each administration is closed a few sittings after its own."""

import argparse
import time
from contextlib import closing

import psutil
import redis

from benchmarks import harness
from raterwatch.simulation.programme import Simulation
from streams.events.commands import Command
from streams.kafka import commands
from streams.kafka.cluster import SCORES, Cluster
from streams.kafka.topic import Topic
from tests.support.services import until

NAMESPACE = "season"
PARTS = 10


def with_closures(cluster, simulation, still_open):
    with closing(Topic(cluster, SCORES, NAMESPACE)) as topic:
        identity, names = topic.identity, []
    for events in simulation.events():
        yield events
        names.append(events["administration"][0])
        if len(names) > still_open:
            commands.send(cluster, identity, Command(kind="administration", names=(names.pop(0),)))


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--administrations", type=int, default=200, help="of about 13,900 events each")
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
        until(lambda: not stack.head(NAMESPACE).pending)
        status = stack.status(NAMESPACE)
        journal, archive = (client.memory_usage(f"{{{NAMESPACE}}}:{key}", samples=0) for key in ("journal", "archive"))
    closed = args.administrations - args.open
    assert (len(status["closed"]), status["counts"]["rejected"]) == (closed, 0)
    responses = args.open * simulation.candidates * simulation.items
    print(f"Redis holds {journal / responses:.0f} bytes for each of {responses:,} open responses,", end=" ")
    print(f"and {archive / closed / 1e3:.0f} kB for each closed administration")


if __name__ == "__main__":
    main()
