import sys
import time
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

import polars as pl

from raterwatch.cli import options, terminal
from raterwatch.sources import read_scores
from scorers import records, sources
from scorers.columns import FIELDS, Columns
from streams.errors import InputError
from streams.files import scores, sheet
from streams.kafka.cluster import CASES, SCORES, Cluster, Message, Publisher

_PART = 20_000
_LARGEST_MESSAGE = 10**6  # a broker's usual limit


def run(args: Namespace) -> None:
    """Reads every file before it sends any, so that a bad one stops the whole."""
    settings = options.settings(args)
    cluster = settings.cluster()
    found, cases = _read(args)
    now = time.time_ns() // 1000
    for source in cases:
        large = source.records.filter(pl.col("json").bin.size() > _LARGEST_MESSAGE)
        if large.height:
            raise InputError(f"{source.name}, row {large['row'][0]}: record: is over 1 MB, which Kafka refuses")
    for source in cases:
        problems = pl.concat(records.decode(part, now).heads["problem"] for part in chain([[]], source.parts()))
        _send(cluster, CASES, source.parts(), source.records.height, source.rejected(problems))
    if found:
        total = found.events.height + found.rejected.height
        _send(cluster, SCORES, scores.records(found, now, _PART), total, found.rejected)


def _read(args: Namespace) -> tuple[scores.Scores | None, list[sources.Source]]:
    """Tables are taken for score events, unless they are not and some have `record` and `case` columns."""
    columns = Columns({name: header for name, header in args.column if name in FIELDS}, groups=args.group)
    paths = [Path(name) for name in args.files]
    cases = list(filter(sources.holds_records, paths))

    def read() -> tuple[scores.Scores | None, list[sources.Source]]:
        rest = [path for path in paths if path not in cases]
        found = read_scores(rest, options.layout(args)) if rest else None
        return found, [sources.read(path, columns) for path in cases]

    try:
        return read()
    except InputError:
        if not (tables := [path for path in paths if path not in cases and _names_cases(path, columns)]):
            raise
    cases += tables
    return read()


def _names_cases(path: Path, columns: Columns) -> bool:
    with suppress(InputError):
        table = sheet.read(path, columns.knows)
        return all(columns.find(table, name) is not None for name in ("record", "case"))
    return False


def _send(cluster: Cluster, topic: str, parts: Iterable[Sequence[bytes]], total: int, rejected: pl.DataFrame) -> None:
    terminal.print_rejected(rejected)
    cluster.create_topics(topic)
    with closing(Publisher(cluster)) as publisher, terminal.progress("Sending") as progress:
        done = 0
        for part in parts:
            publisher.publish((Message(topic, record) for record in part), ordered=topic == SCORES)
            done += len(part)
            progress(done, total)
    kind, worker = ("events", "monitor") if topic == SCORES else ("case records", "scorer")
    note = f" The {worker} will reject the {rejected.height:,} above." if rejected.height else ""
    print(f"Sent {total:,} {kind} to {cluster.topic(topic)}.{note}", file=sys.stderr)
