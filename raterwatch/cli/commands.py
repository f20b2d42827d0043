"""`close` and `erase`: check a command against the state, send it, and wait for a monitor to carry it out."""

import sys
import time
from argparse import Namespace
from collections.abc import Collection, Sequence
from contextlib import closing

from raterwatch.cli import options
from raterwatch.findings.wording import count, some
from raterwatch.settings import Settings
from streams.admin import erasure
from streams.errors import InputError, UnavailableError
from streams.events.commands import Command, digest
from streams.events.text import HOUR
from streams.kafka import commands
from streams.kafka.cluster import SCORES
from streams.kafka.topic import Topic
from streams.store.archive import Archive
from streams.store.head import read_activity, read_head
from streams.store.interface import Store
from streams.store.redis import RedisStore

QUIET_HOURS = 24
PATIENCE_SECONDS = 15  # without any sign of a monitor
SLOWEST_RATE = 50_000  # stored events a second, at which a monitor carries a command out


def run(args: Namespace) -> None:
    settings = options.settings(args)
    store = settings.store()
    if args.command == "close":
        _check_format(store)
        _carry_out(settings, [_closure(store, args)], "Closed. The figures stay, and late events are rejected.")
        return
    raters, candidates = ([name.strip() for name in names] for names in (args.rater, args.candidate))
    if not raters + candidates or "" in raters + candidates:
        raise InputError("name whom to erase, with --rater ID or --candidate ID")
    if args.administration and raters:
        raise InputError("--administration: is for candidates; a rater is erased from every administration")
    _check_format(store)
    given, found = [_of_raters(store, raters)], set[str]()
    if args.administration:
        _check_known("administration", [args.administration], read_activity(store))
    places = [name for name in read_activity(store) if candidates and args.administration in (None, name)]
    for command, ids in erasure.find_candidates(store, candidates, places):
        given.append(command)
        found |= ids
    if raters or found:
        erased = f"{count(len(set(raters)), 'rater')} and {count(len(found), 'candidate')}"
        _carry_out(settings, given, f"Erased {erased} from Redis. Kafka's topics still hold the events.")
    if absent := sorted(set(candidates) - found):
        raise InputError(f"not erased, since no open administration has that id, letter for letter: {some(absent)}")


def _check_format(store: RedisStore) -> None:
    if store.head() is None and store.earlier_head():
        raise InputError("the stored state is of format 1: start a monitor of this release first, which migrates it")


def _closure(store: Store, args: Namespace) -> Command:
    activity, closed = read_activity(store), Archive.read(store).summary.closed
    _check_known("administration", args.names, [*activity, *closed])
    for name in sorted(set(args.names) - set(closed)):
        if time.time_ns() // 1000 - activity[name].touched < QUIET_HOURS * HOUR and not args.force:
            raise InputError(
                f"{name!r} had an event in the last {QUIET_HOURS} hours, and closing is for good."
                " If its scoring is over, add --force"
            )
    return Command(kind="administration", names=tuple(sorted(set(args.names))))


def _of_raters(store: Store, raters: Sequence[str]) -> Command:
    erased = Archive.read(store).summary.erased_raters
    if new := [name for name in raters if digest("rater", name) not in erased]:
        _check_known("rater", new, erasure.find_raters(store))
    return Command(kind="rater", names=tuple(sorted({digest("rater", name) for name in new})))


def _check_known(kind: str, names: Sequence[str], known: Collection[str]) -> None:
    if unknown := set(names) - set(known):
        listed = f"These have: {some(sorted(known))}" if known else "None has; check --redis and --namespace"
        raise InputError(f"no {kind} named {min(unknown)!r} has had an event. {listed}")


def _carry_out(settings: Settings, given: Sequence[Command], done: str) -> None:
    cluster, store = settings.cluster(), settings.store()
    with closing(Topic(cluster, SCORES, settings.namespace)) as topic:
        if read_head(store.head()).topic != topic.identity:
            raise InputError(f"the stored figures are not from {topic.name}: check --kafka, --namespace and --source")
        waiting = set(commands.send(cluster, topic.identity, *given))
    last, heard = None, time.monotonic()
    while time.monotonic() < heard + PATIENCE_SECONDS:
        head = read_head(store.head())
        if last is None or head.generation != last.generation:
            waiting -= set(Archive.read(store).summary.commands)
        if not waiting:
            print(done, file=sys.stderr)
            return
        # A monitor that has come to the command is at work, though the head stands still meanwhile.
        at_work = any(pending.command.id in waiting for pending in head.pending)
        if head != last:
            last, heard = head, time.monotonic() + at_work * head.events / SLOWEST_RATE
        time.sleep(0.1)
    raise UnavailableError(f"no monitor is reading. The command waits in {topic.name}, and the next will carry it out")
