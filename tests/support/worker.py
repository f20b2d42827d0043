"""A monitor worker without Kafka or Redis."""

import msgspec

from raterwatch import api, settings
from streams.kafka.batch import Batch
from streams.kafka.scores import CountScores
from streams.monitor.ledger import Ledger
from streams.store.memory import MemoryStore
from tests.support import stored


class Worker:
    """Takes records, each of them alone or with its partition."""

    def __init__(self, store=None, **options):
        self.ledger = Ledger(store or MemoryStore(), settings.load(overrides={"scale": "1-4"} | options))
        self.reasons, self._offset = [], 0

    def read(self, *records):
        placed = [record if isinstance(record, tuple) else (0, record) for record in records]
        values = [msgspec.json.encode(record) for _, record in placed]
        offsets = list(range(self._offset, self._offset + len(values)))
        self._offset += len(values)
        batch = Batch("scores", values, [10**12] * len(values), [partition for partition, _ in placed], offsets)
        work = CountScores(self.ledger).prepare(batch)
        letters = list(work.publish)
        assert work.commit(letters.extend)
        self.reasons += [dict(letter.headers)["reason"].decode() for letter in letters]
        while self.ledger.obey():
            pass
        return self

    def results(self):
        return api.results(self.ledger.store, self.ledger.programme)

    def figures(self):
        return self.results().to_dict()

    def text(self):
        return stored.of_memory(self.ledger.store)
