"""`close` and `erase`: check an order against the state, send it, and wait for a monitor to carry it out."""

import sys
import time
from argparse import Namespace
from collections.abc import Collection, Sequence
from contextlib import closing

from raterwatch.cli import options
from raterwatch.settings import Settings
from raterwatch.wording import some
from streams.errors import InputError
from streams.kafka import orders
from streams.kafka.cluster import SCORES
from streams.kafka.topic import Topic
from streams.monitor.events import HOUR
from streams.monitor.orders import Order, digest
from streams.monitor.state import ADMINISTRATIONS, LINES, NAMES, read_head

QUIET_HOURS = 24
PATIENCE_SECONDS = 15  # without any sign of a monitor


def run(args: Namespace) -> None:
    settings = options.settings(args)
    if args.command == "close":
        _carry_out(settings, [_closure(settings, args)], "Closed. Their figures stay, and late events are rejected.")
    else:
        _carry_out(settings, _erasures(settings, args), "Erased from Redis. Kafka's topics still hold the events.")


def _closure(settings: Settings, args: Namespace) -> Order:
    known = ADMINISTRATIONS.load(settings.store())
    _check_known("administration", args.names, known["administration"].to_list())
    for name, touched, closed in known.select("administration", "touched", "closed").rows():
        recent = time.time_ns() // 1000 - touched < QUIET_HOURS * HOUR
        if name in args.names and recent and not closed and not args.force:
            raise InputError(
                f"{name!r} had an event in the last {QUIET_HOURS} hours, and closing is for good."
                " If its scoring is over, add --force"
            )
    return Order("administration", tuple(sorted(set(args.names))))


def _erasures(settings: Settings, args: Namespace) -> list[Order]:
    store = settings.store()
    given = {kind: [name.strip() for name in getattr(args, kind)] for kind in ("rater", "candidate")}
    if not any(given.values()) or any("" in names for names in given.values()):
        raise InputError("name whom to erase, with --rater ID or --candidate ID")
    if args.administration and given["rater"]:
        raise InputError("--administration: is for candidates; a rater is erased from every administration")
    if engines := set(given["rater"]) & set(LINES.load(store)["engine"]):
        raise InputError(f"--rater: {min(engines)!r} is an engine")
    erased = read_head(store.head()).erased
    new = [name for name in given["rater"] if digest("rater", name) not in erased]
    _check_known("rater", new, NAMES.load(store).filter(kind="rater")["name"].to_list())
    if args.administration:
        _check_known("administration", [args.administration], ADMINISTRATIONS.load(store)["administration"].to_list())
    raters, candidates = (tuple(sorted({digest(kind, name) for name in names})) for kind, names in given.items())
    return [Order("rater", raters), Order("candidate", candidates, args.administration or "")]


def _check_known(kind: str, names: Sequence[str], known: Collection[str]) -> None:
    if unknown := set(names) - set(known):
        listed = f"These have: {some(sorted(known))}" if known else "None has; check --redis and --namespace"
        raise InputError(f"the {kind} {min(unknown)!r} has had no event. {listed}")


def _carry_out(settings: Settings, given: Sequence[Order], done: str) -> None:
    cluster, store = settings.cluster(), settings.store()
    with closing(Topic(cluster, SCORES, settings.namespace)) as topic:
        if not (counted := read_head(store.head()).topic) or counted != topic.identity:
            raise InputError(f"the stored figures are not from {topic.name}: check --kafka, --namespace and --source")
        for order in given:
            orders.send(cluster, order)
        end = topic.end()
    last, heard = None, time.monotonic()
    while time.monotonic() < heard + PATIENCE_SECONDS:
        head = read_head(store.head())
        if all(head.offsets.get(number, 0) >= end[number] for number in end) and not any(e.due for e in head.orders):
            print(done, file=sys.stderr)
            return
        if head != last:
            last, heard = head, time.monotonic()
        time.sleep(0.1)
    print(f"The order is in {topic.name}. No monitor is reading; the next one will carry it out.", file=sys.stderr)
