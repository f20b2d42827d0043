"""One worker drains a backlog of simulated events: clean, and with a bad record after every 99."""

import argparse
import statistics
from itertools import cycle

from confluent_kafka import Producer

from benchmarks import harness
from raterwatch.simulation.programme import Simulation
from streams.kafka import dead_letters
from streams.kafka.cluster import SCORES, Cluster
from tests.support import oracle
from tests.support.events import settled

GOOD = b'{"response": "bad", "role": "h1", "score": 3'
BAD = (
    GOOD,
    GOOD + b"}" + GOOD + b"}",
    *(GOOD + b", " + field + b"}" for field in (b'"rater": "\xff"', b'"rater": "\\ud800"', b'"rater": [1]')),
    *(GOOD + b", " + field + b"}" for field in (b'"seconds": NaN', b'"time": "2999-01-01"', b'"groups": 1')),
    GOOD + b"9}",
    b"[" * 2000,
    None,
)


def fill(stack, name, events, spoil):
    """Returns the number of bad records."""
    Cluster(stack.kafka, name).create_topics(SCORES)
    producer, bad = Producer({"bootstrap.servers": stack.kafka, "queue.buffering.max.messages": 0}), cycle(BAD)
    for number, line in enumerate(events, 1):
        producer.produce(f"{name}.{SCORES}", line, partition=number % 4)
        if spoil and number % 99 == 0:
            producer.produce(f"{name}.{SCORES}", next(bad), partition=number % 4)
    assert producer.flush(120) == 0
    return len(events) // 99 * spoil


def drain(stack, source, namespace, total):
    worker = stack.start("monitor", "--namespace", namespace, "--source", source, "--scale", "1-4")
    timed = harness.time_drain(worker, lambda: stack.counted(namespace), total, [harness.redis_process(stack)])
    stack.stop_workers()
    return timed


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--administrations", type=int, default=36, help="of about 14,000 events each")
    flags.add_argument("--repeats", type=int, default=3)
    args = flags.parse_args()
    simulation = Simulation(candidates=1100, administrations=args.administrations)
    events = [line for part in simulation.events() for line in harness.lines(part)]
    with harness.services("kafka", "redis") as stack:
        bad = {name: fill(stack, name, events, name == "spoilt") for name in ("clean", "spoilt")}
        drains = {name: [] for name in bad}
        for run in range(args.repeats):
            for name in bad:
                drains[name].append(drain(stack, name, f"{name}-{run}", len(events) + bad[name]))
        clean, spoilt = (settled(stack.status(f"{name}-0")) for name in bad)
        clean["counts"] |= {"events": len(events) + bad["spoilt"], "rejected": bad["spoilt"]}
        oracle.assert_matches(spoilt, clean, tolerance=1e-12)
        assert len(dead_letters.waiting(Cluster(stack.kafka, "spoilt-0"))) == bad["spoilt"]
    print(f"{len(events):,} simulated events and {bad['spoilt']:,} bad records; {harness.hardware()}")
    print("Every figure is that of the clean feed, and every bad record is in the rejected topic.")
    for measure, unit in ("rate", "records/s"), ("per_cpu", "per CPU second"):
        rates = [[getattr(each, measure) for each in drains[name]] for name in bad]
        share = statistics.median(rates[1]) / statistics.median(rates[0])
        print(f"clean {harness.spread(rates[0])}, spoilt {harness.spread(rates[1])} {unit}: {share:.0%}")


if __name__ == "__main__":
    main()
