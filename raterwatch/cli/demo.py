import asyncio
import logging
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from raterwatch import api, wording
from raterwatch.cli import options, summary
from raterwatch.cli.monitor import watch
from raterwatch.simulation.programme import Simulation
from raterwatch.web.board import Board
from streams.errors import InputError
from streams.kafka.app import pause
from streams.kafka.batch import Batch
from streams.kafka.loop import BATCH_RECORDS
from streams.kafka.scores import CountScores
from streams.monitor.ledger import Ledger
from streams.monitor.state import SUBJECT
from streams.store.memory import MemoryStore

RATE = 2000
BATCHES_A_SECOND = 4

log = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    simulation = options.simulation(args)
    settings = replace(options.settings(args), scale=simulation.scale)
    if args.rate is not None and not args.rate >= 1:
        raise InputError("--rate: must be at least 1")
    board = Board(Ledger(MemoryStore(), settings), lambda: asyncio.sleep(0, 0))
    planted = ", ".join(f"{rater['rater']} ({rater['kind']})" for rater in simulation.planted().iter_rows(named=True))
    log.info("all data is simulated; the planted raters are %s", planted or "none")
    watch(settings, board, _Feed(simulation, board, args).run)


@dataclass
class _Feed:
    """Stands in for Kafka: the same records, to the same job."""

    simulation: Simulation
    board: Board
    args: Namespace
    announced: set[tuple[str, ...]] = field(default_factory=set)

    async def run(self, stop: asyncio.Event) -> None:
        rate = self.args.rate or (float("inf") if self.args.exit else RATE)
        job = CountScores(self.board.ledger)
        for values in self._records(int(min(rate / BATCHES_A_SECOND + 1, BATCH_RECORDS))):
            due = time.monotonic() + len(values) / rate
            work = await asyncio.to_thread(job.prepare, Batch("demo", list(values), [0] * len(values)))
            await asyncio.to_thread(work.commit)
            await asyncio.to_thread(self._announce)
            await pause(stop, due - time.monotonic())
            if stop.is_set():
                return
        summary.show(api.results(self.board.ledger.store, self.board.ledger.programme), self.args)
        sys.stdout.flush()
        if not self.args.exit:
            log.info("the simulated programme is over; still serving, until Ctrl-C")
            await stop.wait()

    def _records(self, size: int) -> Iterator[list[bytes]]:
        for events in self.simulation.events():
            for part in events.iter_slices(size):
                yield part.write_ndjson().encode().splitlines()

    def _announce(self) -> None:
        """Each subject once, so that a rater who hovers at a threshold is one line."""
        firing = self.board.judge().firing
        for alert in firing.with_columns(subject=wording.subject()).iter_rows(named=True):
            if (key := tuple(alert[name] for name in SUBJECT)) not in self.announced:
                self.announced.add(key)
                line = "{raised:%Y-%m-%d %H:%M}  {rule:<24}{subject}: {value:.2f} {how}on {n:,}"
                how = f"({alert['direction']}) " if alert["direction"] else ""
                print(line.format(**alert, how=how), file=sys.stderr if self.args.json else sys.stdout, flush=True)
