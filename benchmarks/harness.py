"""What the benchmarks share: services of their own, a backlog, and timing a process."""

import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from confluent_kafka import Producer

from tests.support.services import Services

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "raterwatch")


def install(name, *packages):
    """A peer in an environment of its own. Returns the folder of its commands."""
    uv, folder = Path(sys.executable).parent / "uv", CACHE / name
    subprocess.run([uv, "venv", "--quiet", "--allow-existing", "--python", "3.11", folder], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", folder, *packages], check=True)
    return folder / "bin"


@contextmanager
def services(*names, **settings):
    with tempfile.TemporaryDirectory() as folder:
        stack = Services(folder)
        try:
            stack.configure(**settings)
            stack.up(*names)
            yield stack
        finally:
            stack.stop_workers()
            stack.local("down")


def hardware():
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory = psutil.virtual_memory().total / 2**30
    processor = model[1] if model else platform.machine()
    return f"{psutil.cpu_count()} cores of {processor}, {memory:.0f} GiB, Python {platform.python_version()}"


def lines(frame):
    return re.sub(rb',"\w+":null', b"", frame.write_ndjson().encode()).splitlines()


def fill(stack, topic, frames, key="response"):
    """Publish each frame's rows as JSON, without their null fields. Returns their number."""
    producer = Producer({"bootstrap.servers": stack.kafka, "linger.ms": 50, "enable.idempotence": True})
    count = 0
    for frame in frames:
        for part in frame.iter_slices(50_000):
            for line, name in zip(lines(part), part[key], strict=True):
                producer.produce(topic, line, name)
            assert producer.flush(60) == 0
            count += part.height
    return count


def redis_process(stack):
    return psutil.Process(int((stack.folder / "redis.pid").read_text()))


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def peak_megabytes(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6


@dataclass
class Drain:
    rate: float  # events a second
    per_cpu: float  # events a CPU second
    megabytes: float


def time_drain(worker, done, total, helpers=(), seconds=600, judged=bool):
    """Time a worker from its first counted events, which leaves out its start, until `total` are `judged`.

    A slow worker is timed for so many `seconds`.
    """
    processes = [psutil.Process(worker.pid), *helpers]
    deadline = time.monotonic() + 120
    while not (first := done()):
        assert worker.poll() is None and time.monotonic() < deadline, "the worker did not start"
        time.sleep(0.02)
    start, cpu = time.monotonic(), cpu_seconds(processes)
    while ((last := done()) < total or not judged(total)) and time.monotonic() < start + seconds:
        assert worker.poll() is None, "the worker died"
        time.sleep(0.05)
    elapsed = time.monotonic() - start
    return Drain(
        (last - first) / elapsed, (last - first) / (cpu_seconds(processes) - cpu), peak_megabytes(processes[0])
    )


def time_process(command, **options):
    """The seconds and the peak megabytes of a whole process."""
    # Started from a bare Python, since a child's peak counts the memory of the parent that it was forked from.
    timer = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    run = subprocess.run([sys.executable, "-c", timer, *map(str, command)], capture_output=True, text=True, **options)
    assert run.returncode == 0, run.stderr
    seconds, kilobytes = map(float, run.stdout.split())
    return seconds, kilobytes * 1024 / 1e6


def spread(values):
    return f"{statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"
