"""Sending commands, and telling the real ones from what a producer of scores has written."""

import logging
import re
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace as with_fields
from enum import Enum, auto
from itertools import chain
from typing import Literal
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from streams.errors import StateError, UnavailableError
from streams.events import commands
from streams.events.commands import Command
from streams.events.decoding import JSON_ERRORS
from streams.events.text import HOUR
from streams.kafka.cluster import COMMANDS, SCORES, Cluster, Message, Publisher
from streams.kafka.topic import Topic, read_all
from streams.store.head import read_activity, read_head
from streams.store.interface import Store

log = logging.getLogger(__name__)


class Start(msgspec.Struct, kw_only=True):
    """Where a topic ended when the first monitor that checks commands came to it."""

    raterwatch: Literal["start-2"]
    topic: str
    ends: dict[int, int]


class Standing(Enum):
    HERE = auto()  # it takes effect at this place in the feed
    ELSEWHERE = auto()  # it was sent to the topic that this one is a copy of, so its place means nothing
    FORGED = auto()


def send(cluster: Cluster, topic: str, *given: Command) -> list[str]:
    """Send commands to the topic of this identity. Returns their ids."""
    cluster.create_topics(COMMANDS)
    ids = []
    with closing(Publisher(cluster)) as publisher:
        partitions = publisher.partitions(SCORES)
        for part in chain.from_iterable(map(Command.parts, given)):
            command = replace(part, topic=topic, partitions=partitions, id=uuid4().hex)
            publisher.publish([Message(COMMANDS, record := msgspec.json.encode(command))])
            publisher.publish([Message(SCORES, record)] * partitions)  # dealt out in turn
            ids.append(command.id)
    return ids


def close_quiet(cluster: Cluster, store: Store, closed: Iterable[str], days: float) -> None:
    """Close the administrations that have been quiet for so long while others went on."""
    head, activity = read_head(store.head()), read_activity(store)
    quiet = {name for name, last in activity.items() if last.active < head.active - days * 24 * HOUR} - {*closed}
    if quiet and not head.pending:
        log.info("closing %d administrations that have had no event for %g days", len(quiet), days)
        send(cluster, head.topic, Command(kind="administration", names=tuple(sorted(quiet))))


class CommandLog:
    """What the commands topic says. A producer of scores has no right to write there."""

    def __init__(self, cluster: Cluster, topic: Topic, earlier: list[Command]) -> None:
        """If no monitor has come to the topic before, this logs the start, and the `earlier` commands of the state."""
        self._cluster, self._identity, self._name = cluster, topic.identity, topic.name
        cluster.create_topics(COMMANDS)
        self._starts, self.commands = _read(cluster)
        if self._identity not in self._starts:
            start = Start(raterwatch="start-2", topic=self._identity, ends=topic.end())
            with closing(Publisher(cluster)) as publisher:
                records = map(msgspec.json.encode, [*earlier, start])
                publisher.publish((Message(COMMANDS, record) for record in records), ordered=True)
            self._starts, self.commands = _read(cluster)  # another worker may have been quicker
            self._starts.setdefault(self._identity, start.ends)

    def refresh(self, wanted: Iterable[Command]) -> None:
        """Read the topic again, unless it is known to have all these."""
        if any(command.raterwatch != "order-1" and command.id not in self.commands for command in wanted):
            self.commands = _read(self._cluster)[1]

    def standing(self, command: Command, partition: int, offset: int) -> Standing:
        """Of a record among the scores. A command of another topic that is not logged here stops the worker."""
        inherited = offset < self._starts[self._identity].get(partition, 0)
        if command.raterwatch == "order-1":  # before the start, the right to send scores was the right to give these
            return Standing.HERE if inherited and re.fullmatch("[0-9a-f]{32}", command.id) else Standing.FORGED
        if self.commands.get(command.id) == command:
            return Standing.HERE if command.topic == self._identity else Standing.ELSEWHERE
        if command.topic not in self._starts and (inherited or self._is_logged_at_origin(command)):
            raise StateError(
                f"{self._name} is a copy of a topic in which people were erased or administrations closed, and"
                f" counting it would undo that. Copy the original's commands topic to"
                f" {self._cluster.topic(COMMANDS)} too, and start again"
            )
        return Standing.FORGED

    def _is_logged_at_origin(self, command: Command) -> bool:
        if found := re.fullmatch(rf"([\w.-]+)\.{SCORES}:.*", command.topic):
            with suppress(UnavailableError):
                return command.id in _read(with_fields(self._cluster, source=found[1]))[1]
        return False


def _read(cluster: Cluster) -> tuple[dict[str, dict[int, int]], dict[str, Command]]:
    """The first start on each topic, and the commands by their ids."""
    starts: dict[str, dict[int, int]] = {}
    found = {}
    for record in chain.from_iterable(read_all(cluster, COMMANDS)):
        if command := commands.read(record.value):
            found[command.id] = command
        else:
            with suppress(*JSON_ERRORS):
                start = msgspec.json.decode(record.value or b"", type=Start)
                starts.setdefault(start.topic, start.ends)
    return starts, found
