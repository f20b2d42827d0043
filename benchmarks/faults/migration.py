"""Kill a worker at each step of migrating a released state, and let the next one finish."""

import signal

from benchmarks.faults import worker
from tests.support import released
from tests.support.services import until


def survive(stack, name):
    """Raises AssertionError unless each state ends as the release had it. Returns the number of kills."""
    for number, step in enumerate(worker.MIGRATION_STEPS):
        namespace = f"migration-{name}-{number}"
        before = released.restore(stack, namespace)
        (folder := stack.folder / namespace).mkdir()
        (trap := worker.Trap(folder)).arm("monitor", step, signal.SIGKILL)
        words = ["monitor", "--namespace", namespace, "--port", "0", "--scale", "1-4"]
        process = worker.processes.Process(target=worker.run, args=(words, stack.env, folder / "log", trap, False))
        process.start()
        process.join(60)
        process.kill()
        assert until(trap.sprung, 1) == process.pid, (folder / "log").read_text()
        stack.monitor(namespace)
        released.check_survival(before, stack.status(namespace))
        assert released.old_keys(stack.redis, namespace) == {"head": b'{"format":2}'}
        stack.stop_workers()
    return len(worker.MIGRATION_STEPS)
