"""The scorer drains a backlog of simulated case records from a real broker, beside a per-record Faust agent."""

import argparse
import statistics
import subprocess
import sys
from contextlib import suppress

from confluent_kafka import Consumer, TopicPartition

import raterwatch
from benchmarks import harness
from raterwatch.simulation.cases import SCALE, CaseSimulation
from streams.errors import UnavailableError
from streams.kafka.cluster import CASE_SCORES, CASES, PARTITIONS, SCORES, Cluster
from tests.support.services import ROOT, until

PEER_SECONDS = 8
PEER_RECORDS = 60_000


def scorer(stack, name):
    folders = "--models", stack.folder / "models", "--rubrics", stack.folder / "rubrics"
    return stack.start("scorer", "--namespace", name, *folders)


def faust_agent(stack, name):
    env = stack.env | {"PEER_NAME": name, "PEER_FOLDER": str(stack.folder), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, ROOT / "benchmarks/peers/faust_scorer.py", "worker"]
    stack.workers.append(subprocess.Popen(command, env=env, cwd=stack.folder, stdout=subprocess.DEVNULL))
    return stack.workers[-1]


def drain(stack, contender, name, frames, seconds):
    """A record is done when the broker has its machine score."""
    until(lambda: _topics(Cluster(stack.kafka, name)))
    total = harness.fill(stack, f"{name}.{CASES}", frames, key="record")
    watcher = Consumer({"bootstrap.servers": stack.kafka, "group.id": "watcher"})
    partitions = [TopicPartition(f"{name}.{SCORES}", number) for number in range(PARTITIONS)]

    def done():
        return sum(watcher.get_watermark_offsets(each)[1] for each in partitions)

    try:
        return harness.time_drain(contender(stack, name), done, total, seconds=seconds)
    finally:
        watcher.close()
        stack.stop_workers()


def _topics(cluster):
    with suppress(UnavailableError):  # a new broker listens before it answers
        cluster.create_topics(CASES, CASE_SCORES, SCORES)
        return True
    return False


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--records", type=int, default=400_000)
    flags.add_argument("--repeats", type=int, default=2)
    args = flags.parse_args()
    simulation = CaseSimulation()
    records, runs = simulation.records().sample(fraction=1, shuffle=True, seed=0), {scorer: [], faust_agent: []}
    with harness.services("kafka") as stack:
        simulation.write(stack.folder)
        raterwatch.fit(simulation.table(), scale=SCALE).save(stack.folder / "models")
        for run in range(args.repeats):
            for contender, size, seconds in (scorer, args.records, 600), (faust_agent, PEER_RECORDS, PEER_SECONDS):
                frames = [records] * -(-size // records.height)
                runs[contender].append(drain(stack, contender, f"{contender.__name__}-{run}", frames, seconds))
    print(f"Simulated records of {records['actions'].list.len().mean():.1f} actions, 18 cases; {harness.hardware()}")
    ours = statistics.median(each.rate for each in runs[scorer])
    for contender, drains in runs.items():
        rates, per_cpu = [each.rate for each in drains], [each.per_cpu for each in drains]
        print(
            f"{contender.__name__:<12}{harness.spread(rates)} records/s, {harness.spread(per_cpu)} per CPU s, peak"
            f" {max(each.megabytes for each in drains):.0f} MB; the scorer is {ours / statistics.median(rates):.1f}"
            " times this"
        )


if __name__ == "__main__":
    main()
