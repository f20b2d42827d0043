import pytest

from streams.errors import UnavailableError
from streams.kafka import progress


def test_a_partition_that_waits_its_turn_is_stuck_only_once_nothing_moves(monkeypatch):
    watched, end = progress.Progress("t"), {0: 100, 1: 100}
    monkeypatch.setattr(progress, "STUCK_SECONDS", -1)
    for at in 10, 20, 30:
        watched.measure(end, {0: at}, awaited=[0])
    assert (watched.lag, watched.stuck) == (170, None)
    with pytest.raises(UnavailableError, match="offset 0 of partition 1"):
        watched.measure(end, {0: 40}, awaited=[0, 1])
    with pytest.raises(UnavailableError):
        watched.measure(end, {0: 40}, awaited=[])
    watched.measure(end, end, awaited=[0, 1])
    assert (watched.lag, watched.stuck) == (0, None)
