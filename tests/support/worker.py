"""A monitor worker without Kafka or Redis."""

from collections import defaultdict
from types import SimpleNamespace
from uuid import uuid4

import msgspec

from raterwatch import api, settings
from streams.admin.apply import apply_commands
from streams.events.commands import Command, digest
from streams.figures.catalogue import OF_RASCH, names
from streams.kafka.batch import Batch
from streams.kafka.commands import Standing
from streams.kafka.scores import CountScores
from streams.monitor.ledger import Ledger
from streams.store.memory import MemoryStore
from tests.support import stored


def command(kind, *names, **more):
    return Command(**{"kind": kind, "names": names, "topic": "scores", "id": uuid4().hex} | more)


def close(*names, **more):
    return command("administration", *names, **more)


def erase_rater(name):
    return command("rater", digest("rater", name))


class Worker:
    """Takes records, each of them alone or with its partition. A Command is authorized; its like as a dict is not."""

    def __init__(self, store=None, partitions=1, **options):
        self.ledger = Ledger(store or MemoryStore(), settings.load(overrides={"scale": "1-4"} | options))
        self.ledger.adopt("scores", dict.fromkeys(range(partitions), 0))
        self.reasons, self._unread, self._logged = [], defaultdict(list), set()
        self._job = CountScores(self.ledger)
        self._job.log = SimpleNamespace(
            refresh=list, standing=lambda given, *_: Standing.HERE if given in self._logged else Standing.FORGED
        )

    def read(self, *records):
        """As far as the records can be read: a partition waits at a command for the others."""
        for partition, record in (each if isinstance(each, tuple) else (0, each) for each in records):
            self._logged |= {record} if isinstance(record, Command) else set()
            self._unread[partition].append(msgspec.json.encode(record))
        before = None
        while before != (before := self.ledger.head()):
            self._read_once(before.offsets)
        return self

    def _read_once(self, offsets):
        batch = Batch("scores")
        for partition, values in self._unread.items():
            start = offsets.get(partition, 0)
            batch.spans[partition] = range(start, start + len(values))
            batch.values += values
            batch.offsets += batch.spans[partition]
            batch.partitions += [partition] * len(values)
            batch.timestamps += [10**12] * len(values)
        if batch.values:
            letters = list((work := self._job.prepare(batch)).publish)
            work.commit(letters.extend)
            self.reasons += [dict(letter.headers)["reason"].decode() for letter in letters]
        apply_commands(self.ledger)
        for partition, span in batch.spans.items():
            del self._unread[partition][: self.ledger.head().offsets.get(partition, 0) - span.start]

    def results(self):
        return api.results(self.ledger)

    def figures(self):
        """Without what is worked out from the open responses alone, which commands are bound to change."""
        found, fitted = self.results().to_dict(), names(OF_RASCH)
        for rater in found["raters"]:
            for figures in rater, rater["undefined"]:
                for name in figures.keys() & fitted:
                    del figures[name]
        return {key: value for key, value in found.items() if key not in ("findings", "engines")}

    def text(self):
        return stored.of_memory(self.ledger.store)
