"""Try the settings, Redis, Kafka and the latest events as a monitor would, and change nothing."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

from raterwatch import api, wording
from raterwatch.cli import options
from raterwatch.settings import Settings
from raterwatch.web import server
from streams.errors import InputError, StateError, UnavailableError
from streams.kafka.batch import Batch
from streams.kafka.cluster import REJECTED, SCORES, Message
from streams.kafka.scores import CountScores, check_topic
from streams.kafka.topic import Topic, read_all
from streams.monitor.ledger import Ledger
from streams.monitor.state import read_head
from streams.store.memory import MemoryStore

Findings = Iterator[tuple[str, str]]
OK, LOOK, FAULT = "ok", "look", "FAULT"
SAMPLE = 5000  # records from each partition


def run(args: Namespace) -> None:
    settings, faults = options.settings(args), 0
    for part in _settings, _redis, _kafka:
        for level, finding in _guarded(partial(part, settings)):
            print(f"{level:<6}{finding}", flush=True)
            faults += level == FAULT
    if faults:
        raise InputError("a monitor could not work with these settings")


def _guarded(part: Callable[[], Findings]) -> Findings:
    try:
        yield from part()
    except (InputError, StateError, UnavailableError) as error:
        yield FAULT, str(error)


def _settings(settings: Settings) -> Findings:
    scale = settings.scale_of("")
    server.check_exposure(settings.host, settings.token)
    yield OK, f"Namespace {settings.namespace}, scale {scale}, console and /metrics on {settings.host}:{settings.port}"
    if advice := wording.scale_advice(settings):
        yield LOOK, advice


def _redis(settings: Settings) -> Findings:
    with (store := settings.store()).turn():
        head = read_head(store.head(), settings if settings.scale else None)
    yield OK, f"Redis takes a commit's commands, and holds {head.events:,} events"
    if not store.persistent():
        yield LOOK, "Redis has no append-only file, so after its restart the monitor rereads what it has lost"


def _kafka(settings: Settings) -> Findings:
    cluster = settings.cluster()
    with cluster.reaching(), closing(cluster.admin()) as admin:
        existing = admin.list_topics()
    yield OK, "Kafka lets us in"
    for name in sorted({cluster.topic(SCORES), cluster.topic(REJECTED)} - set(existing)):
        yield LOOK, f"{name} does not exist, or we may not see it. The monitor will try to create it"
    if cluster.topic(SCORES) not in existing:
        return
    with closing(Topic(cluster, SCORES, settings.namespace)) as topic:
        check_topic(topic, read_head(settings.store().head()))
        if any(topic.configs().get(f"retention.{name}") != "-1" for name in ("ms", "bytes")):
            yield LOOK, f"{topic.name} may expire its records, and a rebuild would then lack them: back Redis up"
    if settings.scale:
        yield from _events(settings, [record.value for part in read_all(cluster, SCORES, SAMPLE) for record in part])


def _events(settings: Settings, values: list[bytes | None]) -> Findings:
    if not values:
        yield LOOK, "No score event has been sent yet"
        return
    ledger = Ledger(MemoryStore(), settings)
    work = CountScores(ledger).prepare(Batch.of(values))
    letters: list[Message] = list(work.publish)
    work.commit(letters.extend)
    results = api.results(ledger.store, ledger.programme)
    found = f"{len(values) - len(letters):,} of the latest {len(values):,} records are usable"
    yield FAULT if len(letters) == len(values) else OK, f"{found}, and {results.counts['paired']:,} responses pair"
    for reason, count in Counter(dict(letter.headers)["reason"].decode() for letter in letters).most_common(5):
        yield LOOK, f"{count:,} would be rejected: {reason}"
    if results.counts["human_only"] and results.counts["machine_only"] and not results.counts["paired"]:
        yield LOOK, "Both sides send scores, but none pair: do they spell response, item and administration alike?"
    if results.counts["paired"] and results.raters.is_empty():
        yield LOOK, "No human score names its `rater`, so no rater would be watched"
