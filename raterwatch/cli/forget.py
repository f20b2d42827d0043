"""`close` and `erase`: check an order against the state, send it, and wait for a monitor to carry it out."""

import sys
import time
from argparse import Namespace
from collections.abc import Collection, Sequence
from contextlib import closing

from raterwatch.cli import options
from raterwatch.settings import Settings
from raterwatch.wording import count, some
from streams.errors import InputError, UnavailableError
from streams.kafka import orders
from streams.kafka.cluster import SCORES
from streams.kafka.topic import Topic
from streams.monitor import erasure
from streams.monitor.orders import Order, digest
from streams.monitor.state import ADMINISTRATIONS, NAMES, open_administrations, read_head
from streams.monitor.text import HOUR
from streams.store.interface import Store

QUIET_HOURS = 24
PATIENCE_SECONDS = 15  # without any sign of a monitor


def run(args: Namespace) -> None:
    settings = options.settings(args)
    store = settings.store()
    if args.command == "close":
        _carry_out(settings, [_closure(store, args)], "Closed. The figures stay, and late events are rejected.")
        return
    raters, candidates = ([name.strip() for name in names] for names in (args.rater, args.candidate))
    if not raters + candidates or "" in raters + candidates:
        raise InputError("name whom to erase, with --rater ID or --candidate ID")
    if args.administration and raters:
        raise InputError("--administration: is for candidates; a rater is erased from every administration")
    given, found = [_of_raters(store, raters)], set[str]()
    if args.administration:
        _check_known("administration", [args.administration], ADMINISTRATIONS.load(store)["administration"].to_list())
    places = [name for name in open_administrations(store) if candidates and args.administration in (None, name)]
    for order, ids in erasure.find_candidates(store, candidates, places):
        given.append(order)
        found |= ids
    if raters or found:
        erased = f"{count(len(set(raters)), 'rater')} and {count(len(found), 'candidate')}"
        _carry_out(settings, given, f"Erased {erased} from Redis. Kafka's topics still hold the events.")
    if absent := sorted(set(candidates) - found):
        raise InputError(f"not erased, since no open administration has that id, letter for letter: {some(absent)}")


def _closure(store: Store, args: Namespace) -> Order:
    known = ADMINISTRATIONS.load(store)
    _check_known("administration", args.names, known["administration"].to_list())
    for name, touched, closed in known.select("administration", "touched", "closed").rows():
        recent = time.time_ns() // 1000 - touched < QUIET_HOURS * HOUR
        if name in args.names and recent and not closed and not args.force:
            raise InputError(
                f"{name!r} had an event in the last {QUIET_HOURS} hours, and closing is for good."
                " If its scoring is over, add --force"
            )
    return Order("administration", tuple(sorted(set(args.names))))


def _of_raters(store: Store, raters: Sequence[str]) -> Order:
    erased = read_head(store.head()).erased
    new = [name for name in raters if digest("rater", name) not in erased]
    _check_known("rater", new, NAMES.load(store).filter(kind="rater")["name"].to_list())
    return Order("rater", tuple(sorted({digest("rater", name) for name in new})))


def _check_known(kind: str, names: Sequence[str], known: Collection[str]) -> None:
    if unknown := set(names) - set(known):
        listed = f"These have: {some(sorted(known))}" if known else "None has; check --redis and --namespace"
        raise InputError(f"no {kind} named {min(unknown)!r} has had an event. {listed}")


def _carry_out(settings: Settings, given: Sequence[Order], done: str) -> None:
    cluster, store = settings.cluster(), settings.store()
    with closing(Topic(cluster, SCORES, settings.namespace)) as topic:
        if read_head(store.head()).topic != topic.identity:
            raise InputError(f"the stored figures are not from {topic.name}: check --kafka, --namespace and --source")
        orders.send(cluster, *given)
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
    raise UnavailableError(f"no monitor is reading. The order waits in {topic.name}, and the next will carry it out")
