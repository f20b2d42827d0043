"""Real services from deploy/local, and Raterwatch's commands as processes."""

import json
import os
import shlex
import socket
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import redis
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from streams.store.head import read_head

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "raterwatch"]
_client = cache(redis.Redis.from_url)


def until(check, seconds=60, step=0.2):
    """Poll until `check` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(step)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def get(url):
    """The body, or None while the server does not answer."""
    with suppress(OSError), urllib.request.urlopen(url, timeout=10) as response:
        return response.read().decode()


class Services:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("RATERWATCH_")}
        self.env["RATERWATCH_LOCAL"] = str(folder)
        self.workers = []

    def local(self, *words):
        return subprocess.run(
            [ROOT / "deploy/local", *words], env=self.env, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def configure(self, kafka="", redis=""):
        """Add lines to the servers' settings, before they start. A later line overrides an earlier one."""
        self.local("prepare")
        for name, lines in ("kafka.properties", kafka), ("redis.conf", redis):
            with (self.folder / name).open("a") as file:
                file.write(lines)

    def up(self, *names):
        self.local("up", *names)
        exports = dict(shlex.split(line)[1].split("=", 1) for line in self.local("env").splitlines())
        self.env |= exports | {"PATH": exports["PATH"].replace("$PATH", os.environ["PATH"])}
        self.kafka, self.redis = self.env["RATERWATCH_KAFKA"], self.env["RATERWATCH_REDIS"]

    def run(self, *words, **options):
        return subprocess.run(
            [*COMMAND, *map(str, words)], env=self.env, capture_output=True, text=True, timeout=300, **options
        )

    def start(self, *words, port=None):
        """A worker. It has `url`, and `log` for the path of its output."""
        port = port or free_port()
        log = self.folder / f"worker-{port}.log"
        with log.open("ab") as output:
            worker = subprocess.Popen(
                [*COMMAND, *map(str, words), "--port", str(port)], env=self.env, stdout=output, stderr=output
            )
        worker.url, worker.log, worker.port = f"http://127.0.0.1:{port}", log, port
        self.workers.append(worker)
        return worker

    def monitor(self, namespace, *words, scale="1-4", port=None):
        worker = self.start("monitor", "--namespace", namespace, "--scale", scale, *words, port=port)
        until(lambda: worker.poll() is not None or "reading" in worker.log.read_text())
        assert worker.poll() is None, worker.log.read_text()
        return worker

    def stop_workers(self, gently=False):
        for worker in self.workers:
            worker.terminate() if gently else worker.kill()
            worker.wait()
        self.workers.clear()

    def status(self, namespace):
        return json.loads(self.run("status", "--json", "--namespace", namespace, check=True).stdout)

    def head(self, namespace):
        return read_head(_client(self.redis).get(f"{{{namespace}}}:head"))

    def counted(self, namespace):
        return self.head(namespace).events

    def settled(self, namespace, events, seconds=90):
        until(lambda: self.counted(namespace) >= events, seconds)
        return self.status(namespace)

    def publish(self, topic, records, key=None):
        with closing(KafkaProducer(bootstrap_servers=self.kafka, linger_ms=20, batch_size=2**17)) as producer:
            for record in records:
                value = record if isinstance(record, bytes | None) else json.dumps(record).encode()
                producer.send(topic, value, key(record) if key else None)
            producer.flush()

    def records(self, topic):
        with closing(KafkaConsumer(bootstrap_servers=self.kafka)) as consumer:
            partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            ends, found = consumer.end_offsets(partitions), []
            while any(consumer.position(each) < ends[each] for each in partitions):
                found += [record for records in consumer.poll(200, max_records=10_000).values() for record in records]
        return found

    def scrape(self, worker, job="monitor"):
        """Add a worker to Prometheus's targets."""
        (self.folder / f"targets/{job}-{worker.port}.yml").write_text(f"[{{targets: ['127.0.0.1:{worker.port}']}}]")

    def query(self, promql):
        url = f"{self.env['PROMETHEUS_URL']}/api/v1/query?{urllib.parse.urlencode({'query': promql})}"
        return json.loads(get(url))["data"]["result"]

    def alerts(self, namespace, name):
        return [
            row["metric"]
            for row in self.query(f'ALERTS{{programme="{namespace}",alertname="{name}",alertstate="firing"}}')
        ]
