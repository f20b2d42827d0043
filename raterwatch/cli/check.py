"""Try the settings, Redis, Kafka and the latest events as a monitor would, and leave them as they were."""

import os
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress

from kafka.errors import GroupAuthorizationFailedError, KafkaError

from raterwatch import api
from raterwatch.cli import options
from raterwatch.findings import wording
from raterwatch.settings import Settings, unknown_variables
from raterwatch.web import server
from streams.errors import InputError, StateError, UnavailableError
from streams.events import commands
from streams.events.schema import RESPONSE
from streams.kafka.batch import Batch
from streams.kafka.cluster import COMMANDS, REJECTED, SCORES, Cluster, Message
from streams.kafka.continuity import check_topic
from streams.kafka.scores import CountScores
from streams.kafka.topic import Topic, read_all
from streams.migration import migrate
from streams.monitor.ledger import Ledger
from streams.store.head import Head, read_head
from streams.store.memory import MemoryStore

Findings = Iterator[tuple[str, str]]
OK, LOOK, FAULT = "ok", "look", "FAULT"
SAMPLE = 5000  # records from each partition


def run(args: Namespace) -> None:
    settings, faults = options.settings(args), 0
    for part in _settings, _redis, _kafka:
        for level, finding in _guarded(part(settings)):
            print(f"{level:<6}{finding}", flush=True)
            faults += level == FAULT
    if faults:
        raise InputError("a monitor could not work with these settings")


def _guarded(findings: Findings) -> Findings:
    try:
        yield from findings
    except (InputError, StateError, UnavailableError) as error:
        yield FAULT, str(error)


def _settings(settings: Settings) -> Findings:
    for name in unknown_variables(os.environ):
        yield LOOK, f"{name} is not a setting"
    scale = settings.scale_of("")
    server.check_exposure(settings.host, settings.token)
    yield OK, f"Namespace {settings.namespace}, scale {scale}, console and /metrics on {settings.host}:{settings.port}"


def _redis(settings: Settings) -> Findings:
    (store := settings.store()).rehearse()
    head = read_head(migrate.readable(store).head(), settings if settings.scale else None)
    yield OK, f"Redis takes every command that is needed, and holds {head.events:,} events"
    if store.earlier_head():
        yield LOOK, "The state is of format 1. The first monitor to start will migrate it, and older ones will stop"
    if not store.persistent():
        yield LOOK, "Redis has no append-only file, so after its restart the monitor rereads what it has lost"


def _kafka(settings: Settings) -> Findings:
    cluster, head = settings.cluster(), Head()
    found = list(_permissions(cluster, writes=bool(settings.close_after_days)))
    yield from found or [(OK, "Kafka lets us use the topics and the group")]
    if any(level == FAULT or cluster.topic(SCORES) in finding for level, finding in found):
        return
    with suppress(InputError, StateError, UnavailableError):  # which has been said
        head = read_head(settings.store().head())
    with closing(Topic(cluster, SCORES, settings.namespace)) as topic:
        check_topic(topic, head)
        if not (configs := topic.configs()):
            yield LOOK, f"Without DescribeConfigs on {topic.name}, a monitor cannot tell if it is compacted"
        elif (configs["retention.ms"], configs["retention.bytes"]) != ("-1", "-1"):
            yield LOOK, f"{topic.name} may expire its records, and a rebuild would then lack them: back Redis up"
    if settings.scale:
        records = (record.value for part in read_all(cluster, SCORES, SAMPLE) for record in part)
        yield from _events(settings, [value for value in records if not commands.read(value)])


def _permissions(cluster: Cluster, writes: bool) -> Findings:
    needs = {cluster.topic(SCORES): {"READ", "WRITE"} if writes else {"READ"}, cluster.topic(REJECTED): {"WRITE"}}
    needs[cluster.topic(COMMANDS)] = {"READ", "WRITE"}
    with cluster.reaching(), closing(cluster.admin()) as admin:
        existing = needs.keys() & admin.list_topics()
        for name in needs.keys() - existing:
            try:
                admin.create_topics({name: {"num_partitions": 1}}, validate_only=True)
                yield LOOK, f"{name} does not exist yet; the monitor will create it"
            except KafkaError as error:
                yield (
                    FAULT,
                    f"{name} is absent or hidden from this login, which cannot create it: {type(error).__name__}",
                )
        for topic in admin.describe_topics(list(existing)) if existing else ():
            for operation in needs[topic["name"]] - set(topic.get("authorized_operations") or needs[topic["name"]]):
                yield FAULT, f"The login lacks {operation.title()} on the topic {topic['name']}"
        with suppress(KafkaError):  # a new broker has no coordinator yet
            try:
                admin.list_group_offsets(cluster.namespace)
            except GroupAuthorizationFailedError:
                yield FAULT, f"The login lacks Read on the group {cluster.namespace}"


def _events(settings: Settings, values: list[bytes | None]) -> Findings:
    if not values:
        yield LOOK, "No score event has been sent yet"
        return
    ledger = Ledger(MemoryStore(), settings)
    work = CountScores(ledger).prepare(Batch.of(values))
    letters: list[Message] = list(work.publish)
    work.commit(letters.extend)
    results = api.results(ledger)
    found = f"{len(values) - len(letters):,} of the latest {len(values):,} records are usable"
    yield FAULT if len(letters) == len(values) else OK, f"{found}, and {results.counts['paired']:,} responses pair"
    for reason, count in Counter(dict(letter.headers)["reason"].decode() for letter in letters).most_common(5):
        yield LOOK, f"{count:,} would be rejected: {reason}"
    if wording.few_pair(results.counts):
        rows = results.responses
        human, engine = (rows.filter(rows[side].is_null()).select(RESPONSE).row(0) for side in ("machine", "h1"))
        yield LOOK, f"Few scores pair. {wording.PAIRING} Unpaired: a human's {human}, and the engine's {engine}"
    if results.counts["paired"] and results.raters.is_empty():
        yield LOOK, "No human score names its `rater`, so no rater would be watched"
