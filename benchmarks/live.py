"""A live monitor on a large state: what its steps cost as the state grows, and how soon an alert shows."""

import argparse
import json
import re
import statistics
import threading
import time

import numpy as np
import polars as pl
from confluent_kafka import Producer

from benchmarks import harness
from raterwatch import settings
from raterwatch.simulation.programme import Simulation
from raterwatch.web.board import Board
from raterwatch.web.metrics import MonitorMetrics
from streams.kafka.batch import Batch
from streams.kafka.scores import CountScores
from streams.monitor.ledger import Ledger
from streams.store.redis import RedisStore
from tests.support.services import get

RATE, TICK_SECONDS, PROBE_TICKS = 5000, 0.02, 10
SIZES = (1, 500, 44_000)  # of batches


def milliseconds(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def costs(stack, namespace, simulation, repeats=3):
    """Store all but the simulation's last events. Then time batches of those, with a pass and a scrape after each."""
    ledger = Ledger(RedisStore(stack.redis, namespace), settings.load(overrides={"scale": "1-4"}))
    job, waiting, held_back = CountScores(ledger), [], sum(SIZES) * repeats

    def count(size):
        job.prepare(Batch.of(waiting[:size])).commit(print)
        del waiting[:size]

    for events in simulation.events():
        waiting += harness.lines(events)
        while len(waiting) > held_back + 200_000:
            count(200_000)
    count(len(waiting) - held_back)
    metrics = MonitorMetrics(board := Board(ledger, None), namespace)
    stored = board.judge().counts["responses"]
    metrics.page()
    times = {name: [] for name in (*map("batch of {:,}".format, SIZES), "rule pass", "scrape")}
    for size in sorted(SIZES * repeats):
        times[f"batch of {size:,}"].append(milliseconds(lambda size=size: count(size)))
        times["rule pass"].append(milliseconds(board.judge))
        times["scrape"].append(milliseconds(metrics.page))
    return stored, {name: statistics.median(each) for name, each in times.items()}


def compare(title, small, large):
    print(f"{title}: {small[0]:,} and {large[0]:,} responses stored")
    for name, cost in small[1].items():
        print(f"  {name:<16}{cost:6.0f} ms {large[1][name]:6.0f} ms  {large[1][name] / cost:.2f} times")


def probe(number, reads):
    """A rater of their own, a point lenient. The 21st read raises `rater_bias`."""
    common = {"item": "probe", "administration": "probes"}
    return [
        json.dumps({"response": f"{number}-{read}", "role": role, "rater": rater, "score": score, **common})
        for read in reads
        for role, rater, score in (("machine", "engine-1", 2), ("h1", f"probe-{number}", 3))
    ]


def latencies(stack, namespace, seconds):
    """From the producer's call to the end of the first scrape that has the alert. Scrapes are 0.1 s apart."""
    worker, producer = stack.monitor(namespace), Producer({"bootstrap.servers": stack.kafka})
    fresh = pl.col("administration") + "-live"
    sittings = Simulation(seed=1, administrations=RATE * seconds // 13_000 + 1).events()
    events = [line for part in sittings for line in harness.lines(part.drop("time").with_columns(fresh))]
    sent, seen, ticks, each = {}, {}, int(seconds / TICK_SECONDS), int(RATE * TICK_SECONDS)

    def send():
        start = time.monotonic()
        for tick in range(ticks):
            records, (number, phase) = events[tick * each : (tick + 1) * each], divmod(tick, PROBE_TICKS)
            if phase == 0:
                records += probe(number, range(20))
            elif phase == PROBE_TICKS - 1:
                records, sent[number] = records + probe(number, [20]), time.monotonic()
            for record in records:
                producer.produce(f"{namespace}.scores", record)
            producer.poll(0)
            time.sleep(max(0, start + (tick + 1) * TICK_SECONDS - time.monotonic()))
        producer.flush(30)

    while not get(f"{worker.url}/metrics"):
        time.sleep(0.1)
    (sender := threading.Thread(target=send)).start()
    deadline = time.monotonic() + seconds + 30
    while len(seen) < ticks // PROBE_TICKS:
        assert time.monotonic() < deadline, "an alert never showed"
        page, now = get(f"{worker.url}/metrics"), time.monotonic()
        for number in re.findall(r'\nraterwatch_alert\{[^\n]*rater="probe-(\d+)",rule="rater_bias"', page):
            seen.setdefault(int(number), now)
        time.sleep(0.1)
    sender.join()
    return [seen[number] - sent[number] for number in sent]


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--administrations", type=int, default=768, help="of 6,600 responses each")
    flags.add_argument("--seconds", type=int, default=60, help="of live events")
    args = flags.parse_args()
    print(f"Simulated events; {harness.hardware()}")
    with harness.services("kafka", "redis") as stack:
        many = {"few": args.administrations // 10 + 8, "many": args.administrations}
        compare(
            "More administrations", *(costs(stack, name, Simulation(administrations=n)) for name, n in many.items())
        )
        times = latencies(stack, "many", args.seconds)
        median, p99 = np.percentile(times, [50, 99])
        print(
            f"{len(times)} alerts at {RATE:,} events a second: median {median:.2f} s, p99 {p99:.2f} s, most"
            f" {max(times):.2f} s"
        )
        stack.stop_workers()
        one = {"large": 25_000, "huge": 250_000}
        compare(
            "One administration",
            *(costs(stack, name, Simulation(administrations=1, candidates=n)) for name, n in one.items()),
        )


if __name__ == "__main__":
    main()
