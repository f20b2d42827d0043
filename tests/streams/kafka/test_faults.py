"""A short fault run; `python -m benchmarks.faults` is the whole."""

import pytest

from benchmarks.faults import migration, plan
from tests.raterwatch.test_stops import counting, last_words, send
from tests.support.events import pairs

SHORT = [
    "wipe redis",
    "kill monitor, half sent",
    "pause monitor, computed",
    "kill scorer, published",
    "kill monitor, merging",
    "kill while closing",
    "restore redis",
    "stall redis",
]


@pytest.fixture(scope="module")
def own():
    with plan.services() as services:
        yield services


def test_nothing_is_lost_or_doubled_through_faults(own):
    assert plan.survive(own, 1, 10_000, SHORT)["events"] > 10_000


def test_a_migration_survives_a_kill_at_every_step(own):
    assert migration.survive(own, "test") == 5


def test_the_run_fails_when_the_commit_does_not_check_the_head(own):
    with pytest.raises(AssertionError, match=r"but replay|ended with \[2\]"):
        plan.survive(own, 1, 3000, ["pause monitor, computed"] * 2, broken=True)


def test_a_log_that_was_cut_back_stops_the_worker_even_once_it_has_grown_again(own, namespace):
    counting(own, namespace)
    own.stop_workers()
    own.local("down", "kafka")
    for path in own.folder.glob(f"kafka/{namespace}.scores-0/0*"):
        path.unlink()
    own.local("up", "kafka")
    send(own, namespace, pairs([1] * 50, [4] * 50, 100))
    said = last_words(own.start("monitor", "--namespace", namespace, "--scale", "1-4"))
    assert "has lost records that were counted, up to offset 59 of partition 0" in said
