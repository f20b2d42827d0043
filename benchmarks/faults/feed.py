"""What a fault run sends, and the check of what became of it."""

import json
import random
import threading
from collections import Counter
from contextlib import closing

import polars as pl
from confluent_kafka import Consumer, Producer, TopicPartition

import raterwatch
from benchmarks import harness
from raterwatch.simulation.cases import CaseSimulation
from raterwatch.simulation.programme import Simulation
from streams.kafka import dead_letters
from streams.kafka.cluster import Cluster
from tests.support import oracle
from tests.support.events import settled, without_rescores

BAD = (b'{"response": "x", "role": "h1", "score": 9}', b'{"response": ', b'{"response": "x", "role": "h1"}')
TICK_SECONDS = 0.1
TRICKLE = 20  # events a tick, so that there is always a commit to interrupt


class Feed(threading.Thread):
    """Sends as far as `allow` says, and a trickle beyond. Every tick has a bad record, a repeat and a case record."""

    def __init__(self, stack, namespace, seed, events):
        super().__init__(daemon=True)
        self.stack, self.namespace, self.folder = stack, namespace, stack.folder / namespace
        self._rng, self._allowed, self._ending = random.Random(seed), 0, threading.Event()
        candidates = min(1100, events // 20)
        simulation = Simulation(seed=seed, candidates=candidates, administrations=events // (candidates * 12) + 1)
        self._events = [line for part in simulation.events() for line in harness.lines(part)][:events]
        examination = CaseSimulation(seed=seed, cases=3, candidates=10)
        examination.write(self.folder)
        rated = examination.table().with_columns((pl.col("^rating.*$") / 2.5).ceil())  # on the monitor's scale
        raterwatch.fit(rated, scale="1-4", rubrics=self.folder / "rubrics").save(self.folder / "models")
        self._cases = examination.records().to_dicts()
        self.sent, self.bad, self.records, self.closed = [], 0, set(), []

    def allow(self, share):
        self._allowed = int(share * len(self._events))

    def finish(self):
        self.allow(1)
        self._ending.set()
        self.join()

    def run(self):
        options = {"enable.idempotence": True, "queue.buffering.max.messages": 0, "reconnect.backoff.max.ms": 300}
        producer = Producer({"bootstrap.servers": self.stack.kafka, "log_level": 0, **options})
        at, last = 0, False
        while not last:
            last = self._ending.wait(TICK_SECONDS)
            part = self._events[at : max(at + TRICKLE, self._allowed)]
            at += len(part)
            part += [self._rng.choice(self._events[:at]), self._rng.choice(BAD)]
            for line in part:
                producer.produce(f"{self.namespace}.scores", line)
            case = self._rng.choice(self._cases) | {"record": f"case-{len(self.records)}"}
            producer.produce(f"{self.namespace}.cases", json.dumps(case, default=str))
            self.sent += part
            self.bad += 1
            self.records.add(case["record"])
            producer.poll(0)
        producer.flush(120)

    def machine_scores(self):
        """What the scorer has published, repeats too. Only its records have keys."""
        settings = {"bootstrap.servers": self.stack.kafka, "group.id": "check", "enable.partition.eof": True}
        topic, found = f"{self.namespace}.scores", []
        with closing(Consumer(settings | {"enable.auto.commit": False, "queued.min.messages": 10**7})) as consumer:
            unread = set(consumer.list_topics(topic, 30).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, number, 0) for number in unread])
            while unread:
                records = consumer.consume(50_000, 0.2)
                unread -= {record.partition() for record in records if record.error()}
                found += [record.value() for record in records if record.key()]
        return found

    def check(self):
        """The end state must be that of a replay of what was sent. Returns the counts."""
        scored = self.machine_scores()
        assert sorted(json.loads(line)["response"] for line in set(scored)) == sorted(self.records), "case records"
        (path := self.folder / "sent.jsonl").write_bytes(b"\n".join(self.sent + scored))
        expected, live = raterwatch.replay(path, scale="1-4").to_dict(), self.stack.status(self.namespace)
        expected["closed"] = self.closed
        del expected["engines"]  # that table leaves out closed administrations
        assert live["counts"] == expected["counts"], f"live {live['counts']}, but replay {expected['counts']}"
        oracle.assert_matches(without_rescores(settled(live)), without_rescores(settled(expected)), tolerance=1e-12)
        letters = Counter(letter.reason for letter in dead_letters.waiting(Cluster(self.stack.kafka, self.namespace)))
        assert letters.total() == self.bad == live["counts"]["rejected"], f"{self.bad} bad records, but {letters}"
        return live["counts"]
