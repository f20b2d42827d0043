"""How far behind the workers are, and whether they have stopped moving."""

import time
from collections.abc import Collection, Mapping

from streams.errors import UnavailableError

STUCK_SECONDS = 60  # that a partition with waiting records may stand still


class Progress:
    def __init__(self, name: str) -> None:
        self._name = name
        self.stuck: tuple[int, int] | None = None  # a partition and its offset, until it moves
        self.restart()

    def restart(self) -> None:
        self.lag: int | None = None
        self._done: Mapping[int, int] = {}
        self._since: dict[int, float] = {}

    def advance(self, records: int) -> None:
        """Between measurements, so that the end of a backlog is known at once."""
        if self.lag:
            self.lag = max(self.lag - records, 0)

    def measure(self, end: Mapping[int, int], done: Mapping[int, int], awaited: Collection[int]) -> None:
        """A partition that is not `awaited` may be waiting at a command, as long as another moves."""
        now, before, self._done = time.monotonic(), self._done, done
        behind = {number: at for number in end if (at := done.get(number, 0)) < end[number]}
        self.lag = sum(end[number] - at for number, at in behind.items())
        if self.stuck and self.stuck not in behind.items():
            self.stuck = None
        still = [n for n, at in behind.items() if (at == before.get(n, 0) if n in awaited else done == before)]
        self._since = {number: self._since.get(number, now) for number in still}
        for number, since in self._since.items():
            if now - since > STUCK_SECONDS:
                self.stuck = number, behind[number]
                raise UnavailableError(
                    f"{self._name} is stuck at offset {behind[number]} of partition {number};"
                    " look for a producer's open transaction, or a worker that hangs"
                )
