"""One worker drains a backlog of simulated events from a real broker, beside a per-event Faust agent."""

import argparse
import statistics
import subprocess
import sys

import redis

from benchmarks import harness
from raterwatch.simulation.programme import Simulation
from streams.kafka.cluster import SCORES, Cluster
from streams.monitor.state import read_head
from tests.support.services import ROOT

NAMESPACE = "bench"
EVENTS_A_CANDIDATE = 12.6


def raterwatch(stack, total, run):
    client = redis.Redis.from_url(stack.redis)
    worker = stack.start("monitor", "--namespace", NAMESPACE, "--scale", "1-4")
    return harness.time_drain(
        worker, lambda: read_head(client.get(f"{NAMESPACE}:head")).events, total, [harness.redis_process(stack)]
    )


def faust_agent(stack, total, run):
    """Timed on the first 30 seconds of the backlog, which would take it minutes."""
    client, name = redis.Redis.from_url(stack.redis), f"faust-{run}"
    env = stack.env | {"PEER_NAME": name, "PEER_TOPIC": f"{NAMESPACE}.{SCORES}"}
    command = [sys.executable, ROOT / "benchmarks/peers/faust_agent.py", "worker"]
    worker = subprocess.Popen(command, env=env, cwd=stack.folder, stdout=subprocess.DEVNULL)
    stack.workers.append(worker)
    return harness.time_drain(
        worker, lambda: int(client.get(f"{name}:events") or 0), total, [harness.redis_process(stack)], 30
    )


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--events", type=int, default=2_000_000)
    flags.add_argument("--candidates", type=int, default=1100, help="in each administration")
    flags.add_argument("--repeats", type=int, default=3)
    args = flags.parse_args()
    simulation = Simulation(
        candidates=args.candidates, administrations=-int(-args.events // (args.candidates * EVENTS_A_CANDIDATE))
    )
    with harness.services("kafka", "redis") as stack:
        Cluster(stack.kafka, NAMESPACE).create_topics(SCORES)
        total = harness.fill(stack, f"{NAMESPACE}.{SCORES}", simulation.events())
        runs = {raterwatch: [], faust_agent: []}
        for run in range(args.repeats):
            for contender, drains in runs.items():
                drains.append(contender(stack, total, run))
                stack.stop_workers()
                if contender is raterwatch:
                    stored = redis.Redis.from_url(stack.redis).info("memory")["used_memory"]
                redis.Redis.from_url(stack.redis).flushall()
    print(f"{total:,} simulated events in {simulation.administrations} administrations; {harness.hardware()}")
    responses = simulation.administrations * simulation.candidates * simulation.items
    print(f"Redis holds {stored / responses:.0f} bytes a response")
    ours = statistics.median(drain.rate for drain in runs[raterwatch])
    for contender, drains in runs.items():
        rates = [drain.rate for drain in drains]
        print(
            f"{contender.__name__:<14}{harness.spread(rates)} events/s,",
            f"{harness.spread([drain.per_cpu for drain in drains])} per CPU second,",
            f"peak {max(drain.megabytes for drain in drains):.0f} MB;",
            f"Raterwatch is {ours / statistics.median(rates):.1f} times this",
        )


if __name__ == "__main__":
    main()
