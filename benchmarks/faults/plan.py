"""Which faults a seed gets, and taking it through them."""

import sys
import time

from benchmarks import harness
from benchmarks.faults.run import Run

BROKER = "group.min.session.timeout.ms=500\nbroker.session.timeout.ms=2000\nbroker.heartbeat.interval.ms=300\n"


def services():
    return harness.services("kafka", "redis", kafka=BROKER)


def deal(run, count):
    """Every kind before any comes twice. The wipe comes first, or it would erase the harm of those before it."""
    often, once = run.faults()
    wipe, *rest = once
    deck = []
    while len(deck) < count:
        deck += run.rng.sample(list(often), len(often))
    names = deck[: max(0, count - len(once))] + rest
    run.rng.shuffle(names)
    return [wipe, *names]


def survive(stack, seed, events, faults, broken=False):
    """`faults` is a number or a list of names. Returns the final counts, or raises AssertionError."""
    run = Run(stack, seed, events, broken)
    names, (often, once) = deal(run, faults) if isinstance(faults, int) else faults, run.faults()
    try:
        with run.going():
            for number, name in enumerate(names, 1):
                start = time.monotonic()
                run.feed.allow(number / (len(names) + 1))
                run.recover()
                (often | once)[name]()
                print(f"seed {seed}, fault {number}: {name} ({time.monotonic() - start:.1f} s)", file=sys.stderr)
            run.settle()
        assert "Traceback" not in run.log.read_text(), "a worker logged a traceback"
        return run.feed.check()
    except AssertionError:
        print(run.log.read_text()[-5000:], file=sys.stderr)
        raise
