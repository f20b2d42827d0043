"""Raterwatch and its peers, each as a worker that can be started on a backlog, followed, and asked for its sums."""

import json
import re
import struct
import subprocess
import sys
from contextlib import closing

import redis
from confluent_kafka import Consumer, TopicPartition

from benchmarks import harness
from streams.kafka.cluster import SCORES
from tests.support.services import ROOT, get

PEERS = ROOT / "benchmarks/peers"
SUMS = ("n", "x", "y", "xx", "yy", "xy")


class Contender:
    seconds = 600  # a slow one is timed on the start of the backlog only
    backlog = "whole"
    sample = "small"  # the backlog on which its sums are checked before each run

    def __init__(self, stack):
        self.stack, self.redis = stack, redis.Redis.from_url(stack.redis)
        self.helpers = [harness.redis_process(stack)]

    def judged(self, total):
        return True

    def launch(self, name, source, *command, **options):
        env = self.stack.env | {"PEER_NAME": name, "PEER_TOPIC": f"{source}.{SCORES}"}
        worker = subprocess.Popen(command, env=env, cwd=self.stack.folder, stdout=subprocess.DEVNULL, **options)
        self.stack.workers.append(worker)
        return worker


class Raterwatch(Contender):
    name = "Raterwatch"

    def start(self, name, source):
        self._worker = self.stack.start("monitor", "--namespace", name, "--source", source, "--scale", "1-4")
        return self._worker

    def done(self, name):
        return self.stack.counted(name)

    def judged(self, total):
        """Whether `/metrics` has the alerts on all of so many events."""
        found = re.search(r"\nraterwatch_events_total\S* (\S+)", get(f"{self._worker.url}/metrics") or "")
        return found and float(found[1]) >= total


class OneSitting(Raterwatch):
    name, backlog = "Raterwatch, one sitting", "sitting"


class LateEngine(Raterwatch):
    name, backlog = "Raterwatch, engine late", "late"


class FaustAgent(Contender):
    name, seconds = "Faust agent", 20

    def start(self, name, source):
        return self.launch(name, source, sys.executable, PEERS / "faust_agent.py", "worker")

    def done(self, name):
        return int(self.redis.get(f"{name}:events") or 0)

    def sums(self, name):
        keys = [key.decode() for kind in ("rater", "item", "group") for key in self.redis.keys(f"{name}:{kind}:*")]
        return {key.removeprefix(f"{name}:"): list(map(float, self.redis.hmget(key, SUMS))) for key in keys}


class Engine(Contender):
    """A peer that keeps its state in Kafka. Only what it has committed there counts."""

    def __init__(self, stack):
        super().__init__(stack)
        self.helpers, self._watchers = [], {}

    def done(self, name):
        """The events read, less the share whose terms still wait in the repartition topic."""
        if name not in self._watchers:
            self._watchers[name] = self._consumer(name)
        watcher = self._watchers[name]
        topics = watcher.list_topics(timeout=30).topics
        if not (inner := [topic for topic in topics if name in topic and self.is_repartition(topic)]):
            return 0
        source, inner = ([TopicPartition(t, number) for number in topics[t].partitions] for t in (self.topic, *inner))
        read, summed = (sum(max(at.offset, 0) for at in watcher.committed(each, 30)) for each in (source, inner))
        written = read and sum(watcher.get_watermark_offsets(each, 30)[1] for each in inner)
        markers = 4 * len(inner)  # the last transactions' markers are never read
        return read if summed + markers >= written else read * summed // written

    def changelog(self, name):
        found = {}
        with closing(self._consumer("check")) as consumer:
            topics = consumer.list_topics(timeout=30).topics
            (topic,) = (topic for topic in topics if name in topic and self.is_changelog(topic))
            unread = set(topics[topic].partitions)
            consumer.assign([TopicPartition(topic, number, 0) for number in unread])
            while unread:
                records = consumer.consume(10_000, 0.2)
                unread -= {record.partition() for record in records if record.error()}
                found |= {record.key().decode(): record.value() for record in records if not record.error()}
        return found

    def _consumer(self, group):
        settings = {"enable.auto.commit": False, "enable.partition.eof": True, "log_level": 0}
        return Consumer({"bootstrap.servers": self.stack.kafka, "group.id": group, **settings})


class KafkaStreams(Engine):
    name, options, sample = "Kafka Streams, in memory", (), "whole"

    def __init__(self, stack):
        super().__init__(stack)
        self._jars, self._jvm = harness.CACHE / "kafka-streams", None
        fetch = "dependency:copy-dependencies", f"-DoutputDirectory={self._jars}"
        subprocess.run(
            ["mvn", "-q", "-B", "-f", PEERS / "kafka_streams/pom.xml", *fetch], check=True, stdout=subprocess.DEVNULL
        )

    def start(self, name, source):
        """In the JVM of the last start, if that still runs, so that the check before each run warms it up."""
        if self._jvm is None or self._jvm.poll() is not None:
            command = (
                "java",
                "-XX:+UseParallelGC",
                *self.options,
                "-cp",
                f"{self._jars}/*",
                PEERS / "kafka_streams/Tally.java",
            )
            self._jvm = self.launch(name, source, *command, stdin=subprocess.PIPE, text=True)
        self.topic = f"{source}.{SCORES}"
        print(name, self.topic, file=self._jvm.stdin, flush=True)
        return self._jvm

    def is_repartition(self, topic):
        return topic.endswith("-repartition")

    def is_changelog(self, topic):
        return topic.endswith("-sums-changelog")

    def sums(self, name):
        return {tally: struct.unpack(">6d", value) for tally, value in self.changelog(name).items()}


class KafkaStreamsOnRocks(KafkaStreams):
    name, options = "Kafka Streams, RocksDB", ("-Drocks=true",)


class QuixStreams(Engine):
    name, seconds = "Quix Streams", 20

    def __init__(self, stack):
        super().__init__(stack)
        self._python = harness.install("quix", "quixstreams==3.28.1") / "python"

    def start(self, name, source):
        self.topic = f"{source}.{SCORES}"
        return self.launch(name, source, self._python, PEERS / "quix.py", stderr=subprocess.DEVNULL)

    def is_repartition(self, topic):
        return topic.startswith("repartition__")

    def is_changelog(self, topic):
        return topic.startswith("changelog__") and "tally" in topic

    def sums(self, name):
        return {json.loads(key.rpartition("|")[0]): json.loads(value) for key, value in self.changelog(name).items()}
