import asyncio
import logging
import sys
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from raterwatch import api
from raterwatch.cli import options, simulate, summary
from raterwatch.cli.monitor import watch
from raterwatch.findings import wording
from raterwatch.simulation.cases import SET_SIZE, CaseSimulation
from raterwatch.simulation.examination import PROGRAMME, Examination, lines
from raterwatch.web.cache import BACKLOG, SnapshotCache
from streams.errors import InputError
from streams.kafka.app import pause
from streams.kafka.batch import Batch
from streams.kafka.scores import CountScores
from streams.monitor.ledger import Ledger
from streams.rules.episodes import SUBJECT
from streams.store.memory import MemoryStore

RATE = 2000
BATCHES_A_SECOND = 4

log = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    if args.rate is not None and not args.rate >= 1:
        raise InputError("--rate: must be at least 1")
    if args.cases is None:
        simulation = options.simulation(args)
        settings = replace(options.settings(args), scale=simulation.scale)
        planted = [f"{rater['rater']} ({rater['kind']})" for rater in simulation.planted().iter_rows(named=True)]
        events: Iterable[list[bytes]] = map(lines, simulation.events())
    else:
        cases = simulate.examination(args)
        settings = replace(options.settings(args, PROGRAMME), scale=PROGRAMME.scale)
        planted, events = [f"{rater} (harsh)" for rater in cases.planted], [Examination(cases).events()]
    cache = SnapshotCache(Ledger(MemoryStore(), settings), lambda: 0)
    log.info("all data is simulated; the planted raters are %s", ", ".join(planted) or "none")
    watch(settings, cache, _Feed(events, cache, args).run)


def _discard(letters: object) -> None:
    """The demo has no topic for rejected records; it only counts them."""


def _examine(seed: int) -> str:
    """A small examination in a programme of its own, since its scale is not the speaking test's."""
    cases = CaseSimulation(seed, cases=SET_SIZE, candidates=0)
    ledger, events = Ledger(MemoryStore(), PROGRAMME), Examination(cases).events()
    CountScores(ledger).prepare(Batch.of(events)).commit(_discard)
    alerts = api.results(ledger).firing.filter(rule="rater_bias")
    flagged = ", ".join("{rater} ({value:+.2f})".format(**alert) for alert in alerts.iter_rows(named=True))
    return (
        f"\nThe scorer, on {cases.records().height:,} simulated records of {cases.cases} clinical cases:"
        f" rater_bias fires for {flagged or 'none'} of {cases.raters} physicians."
        f"\nPlanted as harsh: {', '.join(cases.planted)}. `raterwatch demo --cases` shows such an examination in full."
    )


@dataclass
class _Feed:
    """Stands in for Kafka: the same records, to the same job."""

    events: Iterable[list[bytes]]
    cache: SnapshotCache
    args: Namespace
    announced: set[tuple[str, ...]] = field(default_factory=set)

    async def run(self, stop: asyncio.Event) -> None:
        rate = self.args.rate or (float("inf") if self.args.exit else RATE)
        job = CountScores(self.cache.ledger)
        for values in self._records(int(min(rate / BATCHES_A_SECOND + 1, BACKLOG))):
            due = time.monotonic() + len(values) / rate
            work = await asyncio.to_thread(job.prepare, Batch.of(values))
            await asyncio.to_thread(work.commit, _discard)
            await asyncio.to_thread(self._announce)
            await pause(stop, due - time.monotonic())
            if stop.is_set():
                return
        summary.show(api.results(self.cache.ledger), self.args)
        if self.args.cases is None:
            told = await asyncio.to_thread(_examine, self.args.seed or 0)
            print(told, file=sys.stderr if self.args.json else sys.stdout)
        sys.stdout.flush()
        if not self.args.exit:
            log.info("the simulated programme is over; still serving, until Ctrl-C")
            await stop.wait()

    def _records(self, size: int) -> Iterator[list[bytes]]:
        for part in self.events:
            for start in range(0, len(part), size):
                yield part[start : start + size]

    def _announce(self) -> None:
        """Each subject once, so that a rater who hovers at a threshold is one line."""
        firing = self.cache.judge().firing
        for alert in firing.with_columns(subject=wording.subject()).iter_rows(named=True):
            if (key := tuple(alert[name] for name in SUBJECT)) not in self.announced:
                self.announced.add(key)
                line = "{raised:%Y-%m-%d %H:%M}  {rule:<24}{subject}: {value:.2f} {how}on {n:,}"
                how = f"({alert['direction']}) " if alert["direction"] else ""
                print(line.format(**alert, how=how), file=sys.stderr if self.args.json else sys.stdout, flush=True)
