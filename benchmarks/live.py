"""A live monitor on a large state: its memory, a restart, a takeover, and how soon an alert shows."""

import argparse
import json
import re
import statistics
import threading
import time

import numpy as np
import polars as pl
import psutil
import redis
from confluent_kafka import Producer

import raterwatch
from benchmarks import harness
from raterwatch import settings
from raterwatch.simulation.programme import Simulation
from streams.kafka.batch import Batch
from streams.kafka.reader import SESSION_MS
from streams.kafka.scores import CountScores
from streams.monitor.ledger import Ledger
from streams.store.redis import RedisStore
from tests.support.services import get, until

RATE, TICK_SECONDS, PROBE_TICKS = 5000, 0.02, 10


def store(stack, namespace, simulation):
    """Returns the number of responses."""
    job = CountScores(Ledger(RedisStore(stack.redis, namespace), settings.load(overrides={"scale": "1-4"})))
    for events in simulation.events():
        for part in events.iter_slices(44_000):
            job.prepare(Batch.of(harness.lines(part))).commit(print)
    return simulation.administrations * simulation.candidates * simulation.items


def start(stack, namespace):
    """A worker, and the seconds until it served figures and read the feed."""
    began = time.monotonic()
    worker = stack.start("monitor", "--namespace", namespace, "--scale", "1-4")
    until(lambda: get(f"{worker.url}/readyz") and get(f"{worker.url}/metrics"), 120, 0.1)
    return worker, time.monotonic() - began


def resident(worker):
    """Once it has been through every response for the history, and is idle."""
    process = psutil.Process(worker.pid)
    until(lambda: process.cpu_percent(3) < 25, 300)
    return process.memory_info().rss


def takeover(stack, namespace, worker):
    """Kill one of two workers. Returns the other, and the seconds until it had counted on in every partition."""
    standby, _ = start(stack, namespace)
    resident(standby)
    producer, before = Producer({"bootstrap.servers": stack.kafka}), stack.counted(namespace)
    worker.kill()
    began = time.monotonic()
    for partition, event in enumerate(probe("takeover", range(2))):
        producer.produce(f"{namespace}.scores", event, partition=partition)
    producer.flush()
    until(lambda: stack.counted(namespace) == before + 4, 60, 0.02)
    return standby, time.monotonic() - began


def add_one(stored=2000):
    """The median milliseconds that `Monitor.add` takes for one response."""
    monitor, times = raterwatch.Monitor(scale="1-4"), []
    for number in range(stored):
        events = list(map(json.loads, probe(number % 50, [number])))
        began = time.perf_counter()
        monitor.add(events)
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def probe(number, reads):
    """A rater of their own, a point lenient. The 21st read raises `rater_bias`."""
    common = {"item": "probe", "administration": "probes"}
    return [
        json.dumps({"response": f"{number}-{read}", "role": role, "rater": rater, "score": score, **common})
        for read in reads
        for role, rater, score in (("machine", "engine-1", 2), ("h1", f"probe-{number}", 3))
    ]


def latencies(stack, namespace, worker, seconds, repeat):
    """From the producer's call to the end of the first scrape that has the alert. Scrapes are 0.1 s apart."""
    producer = Producer({"bootstrap.servers": stack.kafka})
    fresh = pl.col("administration") + f"-live-{repeat}"
    sittings = Simulation(seed=1, administrations=RATE * seconds // 13_000 + 1).events()
    events = [line for part in sittings for line in harness.lines(part.drop("time").with_columns(fresh))]
    sent, seen, ticks, each = {}, {}, int(seconds / TICK_SECONDS), int(RATE * TICK_SECONDS)

    def send():
        start = time.monotonic()
        for tick in range(ticks):
            records, (number, phase) = events[tick * each : (tick + 1) * each], divmod(tick, PROBE_TICKS)
            if phase == 0:
                records += probe(f"{repeat}-{number}", range(20))
            elif phase == PROBE_TICKS - 1:
                records, sent[number] = records + probe(f"{repeat}-{number}", [20]), time.monotonic()
            for record in records:
                producer.produce(f"{namespace}.scores", record)
            producer.poll(0)
            time.sleep(max(0, start + (tick + 1) * TICK_SECONDS - time.monotonic()))
        producer.flush(30)

    (sender := threading.Thread(target=send)).start()
    deadline = time.monotonic() + seconds + 30
    while len(seen) < ticks // PROBE_TICKS:
        assert time.monotonic() < deadline, "an alert never showed"
        page, now = get(f"{worker.url}/metrics"), time.monotonic()
        for number in re.findall(rf'\nraterwatch_alert\{{[^\n]*rater="probe-{repeat}-(\d+)",rule="rater_bias"', page):
            seen.setdefault(int(number), now)
        time.sleep(0.1)
    sender.join()
    return [seen[number] - sent[number] for number in sent]


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--administrations", type=int, default=768)
    flags.add_argument("--candidates", type=int, default=1100, help="in each, with 6 responses")
    flags.add_argument("--seconds", type=int, default=60, help="of live events")
    flags.add_argument("--repeats", type=int, default=3)
    args = flags.parse_args()
    print(f"Simulated events; {harness.hardware()}")
    print(f"Monitor.add of one response: {statistics.median(add_one() for _ in range(args.repeats)):.1f} ms")
    found = {name: [] for name in ("restart, s", "takeover, s", "alert median, s", "alert p99, s", "worker, bytes")}
    with harness.services("kafka", "redis") as stack:
        empty = resident(start(stack, "empty")[0])
        responses = store(stack, "many", Simulation(administrations=args.administrations, candidates=args.candidates))
        stored = redis.Redis.from_url(stack.redis).info("memory")["used_memory"]
        print(f"{responses:,} responses take {stored / responses:.0f} bytes each in Redis", flush=True)
        for _ in range(args.repeats):
            stack.stop_workers(gently=True)
            worker, seconds = start(stack, "many")
            held = (resident(worker) - empty) / responses
            worker, taken_over = takeover(stack, "many", worker)
            for name, value in zip(
                ("restart, s", "takeover, s", "worker, bytes"), (seconds, taken_over, held), strict=True
            ):
                found[name].append(value)
        for repeat in range(args.repeats):
            median, p99 = np.percentile(latencies(stack, "many", worker, args.seconds, repeat), [50, 99])
            found["alert median, s"].append(median)
            found["alert p99, s"].append(p99)
    print(f"An empty worker takes {empty / 1e6:.0f} MB, and its session is {SESSION_MS / 1000:g} s")
    for name, values in found.items():
        print(f"{name:<18}{statistics.median(values):8.2f} ({min(values):.2f} to {max(values):.2f})")


if __name__ == "__main__":
    main()
