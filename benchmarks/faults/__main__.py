"""Break Kafka, Redis and the workers while simulated events flow; the end state must equal a replay's."""

import argparse
import sys
import time

from benchmarks import harness
from benchmarks.faults import migration, plan


def main():
    flags = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    flags.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    flags.add_argument("--events", type=int, default=1_000_000, help="for each seed")
    flags.add_argument("--faults", type=int, default=67, help="for each seed; at least 4")
    flags.add_argument("--broken", action="store_true", help="disable the commit's check; the run must then fail")
    args = flags.parse_args()
    print(harness.hardware())
    for seed in args.seeds:
        start = time.monotonic()
        try:
            with plan.services() as stack:
                counts = plan.survive(stack, seed, args.events, args.faults, args.broken)
                kills = migration.survive(stack, seed)
        except AssertionError as error:
            sys.exit(f"seed {seed} FAILED: {error}")
        print(f"seed {seed}: {args.faults} faults in {time.monotonic() - start:.0f} s; equal to replay: {counts}")
        print(f"seed {seed}: a released state came whole through {kills} kills during its migration")


if __name__ == "__main__":
    main()
