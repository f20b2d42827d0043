"""The workers of one seed, and each thing that is done to them. A fault returns only once it has really happened."""

import json
import os
import random
import shutil
import signal
import time
from contextlib import closing, contextmanager, suppress
from functools import partial

import psutil
import redis
from confluent_kafka import Producer

from benchmarks.faults import worker
from benchmarks.faults.feed import Feed
from streams.events.commands import Command
from streams.kafka import commands
from streams.kafka.cluster import CASES, SCORES, Cluster
from streams.kafka.topic import Topic
from streams.store.head import read_head
from tests.support.events import pairs
from tests.support.services import until

PAUSE_SECONDS = worker.SESSION_SECONDS + 0.5


class Run:
    def __init__(self, stack, seed, events, broken=False):
        self.stack, self.broken, self.rng = stack, broken, random.Random(seed)
        self.namespace = f"faults-{seed}{'-broken' * broken}"
        self.cluster, self.redis = Cluster(stack.kafka, self.namespace), redis.Redis.from_url(stack.redis)
        self.cluster.create_topics(SCORES, CASES)
        self.feed = Feed(stack, self.namespace, seed, events)
        self.trap, self.log, self.workers = worker.Trap(self.feed.folder), self.feed.folder / "workers.log", {}

    @contextmanager
    def going(self):
        try:
            for command in "monitor", "monitor", "scorer":
                self.start(command)
            self.feed.start()
            yield
        finally:
            for process in self.workers.values():
                process.kill()
                process.join()
            self.feed.finish()

    def start(self, command):
        folder = self.feed.folder
        own = ["--models", folder / "models", "--rubrics", folder / "rubrics"] if command == "scorer" else []
        words = list(map(str, [command, "--namespace", self.namespace, "--port", 0, *(own or ["--scale", "1-4"])]))
        arguments = words, self.stack.env, self.log, self.trap, self.broken
        (process := worker.processes.Process(target=worker.run, args=arguments, name=command, daemon=True)).start()
        self.workers[process.pid] = process

    def head(self):
        with suppress(redis.RedisError):
            return read_head(self.redis.get(f"{{{self.namespace}}}:head"))

    def wait(self, check, seconds=90):
        """Nobody restarts a worker that stops of its own accord: that fails the run."""

        def checked():
            ended = {pid: process.exitcode for pid, process in self.workers.items() if not process.is_alive()}
            ended.pop(self.trap.sprung(), None)
            assert not ended, f"a worker ended with {list(ended.values())}"
            return check()

        return until(checked, seconds, 0.03)

    def recover(self):
        before = self.wait(self.head).events
        self.wait(lambda: (head := self.head()) and head.events > before)

    def settle(self):
        self.feed.finish()
        with closing(Topic(self.cluster, CASES, f"{self.namespace}.scorer")) as cases:
            self.wait(lambda: _reached(cases.noted(), cases.end()))
        with closing(Topic(self.cluster, SCORES, self.namespace)) as scores:
            end = scores.end()
        self.wait(lambda: (head := self.head()) and _reached(head.offsets, end) and not head.pending, 300)

    def faults(self):
        """By name: those that are dealt again and again, and those that are slow or heavy enough to come once."""
        often = {
            f"{verb} {command}, {step}": partial(fault, command, step)
            for verb, fault in (("kill", self.kill), ("pause", self.pause))
            for command, steps in worker.STEPS.items()
            for step in steps
        }
        often |= {f"kill monitor, {step}": partial(self.kill, "monitor", step) for step in ("merging", "merged")}
        more = (
            self.terminate,
            self.join_and_leave,
            self.kill_redis,
            self.stall_redis,
            self.fill_redis,
            self.restore_redis,
            self.kill_while_closing,
        )
        often |= {fault.__name__.replace("_", " "): fault for fault in (*more, self.abort_transaction)}
        once = self.wipe_redis, self.add_partitions, self.restart_kafka, self.kill_kafka
        return often, {fault.__name__.replace("_", " "): fault for fault in once}

    def kill(self, command, step, number=signal.SIGKILL):
        self.trap.arm(command, step, number)
        self._replace(command, number)

    def _replace(self, command, number):
        (process := self.workers[self.wait(self.trap.sprung)]).join(30)
        assert process.exitcode == (0 if number == signal.SIGTERM else -number), f"it ended with {process.exitcode}"
        del self.workers[process.pid]
        self.start(command)

    def pause(self, command, step):
        """Past its session; a monitor, until the other has taken over and committed."""
        with self._paused(command, step):
            time.sleep(PAUSE_SECONDS)
            if command == "monitor":
                self.recover()

    def terminate(self):
        """SIGTERM in the middle of a batch, which must end in a clean exit."""
        self.kill("monitor", "reading", signal.SIGTERM)

    def join_and_leave(self):
        leaving = self.rng.choice(list(self.workers.values()))
        self.start(leaving.name)
        leaving.terminate()
        leaving.join(30)
        assert leaving.exitcode in (0, -signal.SIGTERM), f"SIGTERM gave {leaving.exitcode}"  # the latter, if starting
        del self.workers[leaving.pid]

    def kill_redis(self):
        with self._down("redis"):
            pass

    def stall_redis(self):
        """With a commit on its way, so that the worker cannot know whether it was applied."""
        with self._paused("monitor", "watching"):
            os.kill(self._pid("redis"), signal.SIGSTOP)
        time.sleep(worker.REDIS_TIMEOUT_SECONDS + 0.3)
        os.kill(self._pid("redis"), signal.SIGCONT)

    def fill_redis(self):
        def refusals():
            return self.redis.info("errorstats").get("errorstat_OOM", {}).get("count", 0)

        before = refusals()
        with self._paused("monitor", self.rng.choice(["computed", "half sent"])):
            self.redis.config_set("maxmemory", 1)
        self.wait(lambda: refusals() > before)
        self.redis.config_set("maxmemory", 0)

    def restore_redis(self):
        """From a copy of its files that is at least a commit old, under a worker that is halfway through its reads."""
        files, backup = self.stack.folder / "redis/appendonlydir", self.stack.folder / "backup"
        self.wait(lambda: not self.redis.info("persistence")["aof_rewrite_in_progress"])
        os.kill(self._pid("redis"), signal.SIGSTOP)
        shutil.copytree(files, backup)
        os.kill(self._pid("redis"), signal.SIGCONT)
        self.recover()
        with self._paused("monitor", "reading"), self._down("redis"):
            shutil.rmtree(files)
            backup.rename(files)

    def wipe_redis(self):
        with self._paused("monitor", "reading"):
            self.redis.flushall()

    def abort_transaction(self):
        producer = Producer({"bootstrap.servers": self.stack.kafka, "transactional.id": self.namespace, "log_level": 0})
        producer.init_transactions(60)
        producer.begin_transaction()
        for number in range(100):
            event = f'{{"response": "aborted-{number}", "role": "h1", "score": 1}}'
            producer.produce(self.cluster.topic(SCORES), event, partition=number % 4)
        assert producer.flush(60) == 0
        producer.abort_transaction(60)

    def kill_while_closing(self):
        """An administration of its own, since the feed's repeats would be rejected."""
        self.feed.closed.append(name := f"ended-{len(self.feed.closed):03}")
        events = [json.dumps(made).encode() for made in pairs([3] * 9, [2] * 9, administration=name, rater="r001")]
        producer = Producer({"bootstrap.servers": self.stack.kafka, "enable.idempotence": True, "log_level": 0})
        for event in events:
            producer.produce(self.cluster.topic(SCORES), event)
        assert producer.flush(60) == 0
        self.feed.sent += events
        self.trap.arm("monitor", "archiving", signal.SIGKILL)
        commands.send(self.cluster, self.wait(self.head).topic, Command(kind="administration", names=(name,)))
        self._replace("monitor", signal.SIGKILL)

    def add_partitions(self):
        topic = self.cluster.topic(SCORES)
        with closing(self.cluster.admin()) as admin:
            admin.create_partitions({topic: 6})
            until(lambda: len(admin.describe_topics([topic])[0]["partitions"]) == 6)
        producer = Producer({"bootstrap.servers": self.stack.kafka, "enable.idempotence": True, "log_level": 0})
        for number in 4, 5:
            self.feed.sent.append(event := self.feed.sent[number])
            producer.produce(topic, event, partition=number)
        assert producer.flush(60) == 0

    def restart_kafka(self):
        self.stack.local("down", "kafka")
        self.stack.local("up", "kafka")

    def kill_kafka(self):
        with self._down("kafka"):
            pass

    @contextmanager
    def _paused(self, command, step):
        self.trap.arm(command, step, signal.SIGSTOP)
        process = psutil.Process(self.wait(self.trap.sprung))
        until(lambda: process.status() == "stopped", step=0.005)
        yield
        process.resume()

    @contextmanager
    def _down(self, service):
        server = psutil.Process(self._pid(service))
        for process in server, *server.children():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.stack.local("down", service)
        yield
        self.stack.local("up", service)

    def _pid(self, service):
        return int((self.stack.folder / f"{service}.pid").read_text())


def _reached(done, end):
    return all(done.get(number, 0) == offset for number, offset in end.items())
