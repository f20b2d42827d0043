"""A short fault run; `python -m benchmarks.faults` is the whole."""

import pytest

from benchmarks.faults import plan

SHORT = [
    "wipe redis",
    "kill monitor, half sent",
    "pause monitor, computed",
    "kill scorer, published",
    "restore redis",
    "stall redis",
]


@pytest.fixture(scope="module")
def own():
    with plan.services() as services:
        yield services


def test_nothing_is_lost_or_doubled_through_faults(own):
    assert plan.survive(own, 1, 10_000, SHORT)["events"] > 10_000


def test_the_run_fails_when_the_commit_does_not_check_the_head(own):
    with pytest.raises(AssertionError, match="but replay"):
        plan.survive(own, 1, 3000, ["pause monitor, computed"], broken=True)
