"""One worker drains a backlog of simulated events from a real broker; then each peer does the same."""

import argparse
import math
import statistics
from functools import partial

import polars as pl

from benchmarks import contenders, harness
from raterwatch.simulation.programme import Simulation
from streams.kafka.cluster import SCORES, Cluster
from tests.support.services import until

EVENTS_A_CANDIDATE = 12.6
SITTING = 2_000_000  # responses
CONTENDERS = {
    "raterwatch": contenders.Raterwatch,
    "one-sitting": contenders.OneSitting,
    "late-engine": contenders.LateEngine,
    "kafka-streams": contenders.KafkaStreams,
    "kafka-streams-rocksdb": contenders.KafkaStreamsOnRocks,
    "quix": contenders.QuixStreams,
    "faust": contenders.FaustAgent,
}


def tallies(status):
    """Our figures, under the peers' names."""
    return {
        **{f"rater:{row['rater']}": row for row in status["raters"]},
        **{"item:{administration}:{item}".format(**row): row for row in status["items"]},
        **{"group:{dimension}:{group}".format(**row): row for row in status["groups"]},
    }


def check(sums, ours):
    assert sums.keys() == ours.keys(), f"the peer's tallies differ from ours: {sums.keys() ^ ours.keys()}"
    for name, (n, x, y, xx, yy, xy) in sums.items():
        theirs = {"n": n, "bias": (x - y) / n, "human_mean": x / n, "machine_mean": y / n}
        if not name.startswith("rater"):
            theirs["r"] = (xy - x * y / n) / math.sqrt((xx - x * x / n) * (yy - y * y / n))
        for figure in theirs.keys() & ours[name].keys():
            assert math.isclose(theirs[figure], ours[name][figure], abs_tol=1e-6), (name, figure)


def scored_late(events):
    """The engine scores each response six hours after its H1, and the events come in time order."""
    time = pl.col("time").str.to_datetime(time_zone="UTC")
    late = time.filter(pl.col("role") == "h1").first().over("response") + pl.duration(hours=6)
    stamped = pl.when(role="machine").then(late.dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")).otherwise("time")
    return events.with_columns(time=stamped).sort("time")


def finish(contender, name, source, total):
    contender.start(name, source)
    until(lambda: contender.done(name) >= total, 600)


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--events", type=int, default=2_000_000)
    flags.add_argument("--candidates", type=int, default=1100, help="in each administration")
    flags.add_argument("--repeats", type=int, default=3)
    flags.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    args = flags.parse_args()
    sittings = math.ceil(args.events / (args.candidates * EVENTS_A_CANDIDATE))
    usual = Simulation(candidates=args.candidates, administrations=sittings)
    backlogs = {
        "whole": usual.events(),
        "small": Simulation(candidates=500, administrations=2).events(),
        "sitting": Simulation(candidates=SITTING // usual.items, administrations=1).events(),
        "late": map(scored_late, usual.events()),
    }
    with harness.services("kafka", "redis") as stack:
        totals, ours, own = {}, {}, contenders.Raterwatch(stack)
        for source in {"whole", "small", *(CONTENDERS[name].backlog for name in args.only)}:
            Cluster(stack.kafka, source).create_topics(SCORES)
            totals[source] = harness.fill(stack, f"{source}.{SCORES}", backlogs[source])
            if source in ("whole", "small"):
                finish(own, source, source, totals[source])
                ours[source] = tallies(stack.status(source))
                stack.stop_workers()
        runs = {CONTENDERS[name](stack): [] for name in args.only}
        for run in range(args.repeats):
            for number, (contender, drains) in enumerate(runs.items()):
                own.redis.flushall()
                if hasattr(contender, "sums"):
                    finish(contender, name := f"check-{run}-{number}", contender.sample, totals[contender.sample])
                    check(contender.sums(name), ours[contender.sample])
                    if not isinstance(contender, contenders.KafkaStreams):
                        stack.stop_workers()
                worker = contender.start(name := f"run-{run}-{number}", contender.backlog)
                done, total = partial(contender.done, name), totals[contender.backlog]
                drains.append(
                    harness.time_drain(worker, done, total, contender.helpers, contender.seconds, contender.judged)
                )
                stack.stop_workers()
    print(f"{totals['whole']:,} simulated events in {sittings} administrations; {harness.hardware()}")
    print("Every peer's sums agree with ours.")
    first = next(iter(runs.values()))
    for contender, drains in runs.items():
        rates = [drain.rate for drain in drains]
        ratios = sorted(ours.rate / theirs.rate for ours, theirs in zip(first, drains, strict=True))  # within a repeat
        print(
            f"{contender.name:<27}{harness.spread(rates)} events/s,",
            f"{harness.spread([drain.per_cpu for drain in drains])} per CPU second,",
            f"peak {max(drain.megabytes for drain in drains):.0f} MB;",
            f"the first is {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f}) times this",
        )


if __name__ == "__main__":
    main()
