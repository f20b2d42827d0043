"""Carrying out commands. Each is one commit, which rewrites the journal and the archive."""

import logging
from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from streams.admin import archiving, erasure
from streams.count.counter import Counter
from streams.count.table import LOWER
from streams.detect.state import without_raters
from streams.events.block import Block
from streams.events.commands import IDS, Command, among, digest, is_erased
from streams.events.schema import MACHINE, RESPONSE, SCHEMA
from streams.monitor import exported, published
from streams.monitor.ledger import Ledger, clock
from streams.monitor.replica import Replica
from streams.store import journal
from streams.store.archive import Archive
from streams.store.head import Head, Pending, update
from streams.store.interface import Store, Writes

col = pl.col
log = logging.getLogger(__name__)


def apply_commands(ledger: Ledger) -> None:
    """Carry out every command whose place in the feed has been reached."""
    while commands := due(ledger.head()):
        with ledger.lock:
            _apply(ledger.store, ledger.replica(), commands[0])


def due(head: Head) -> list[Command]:
    stops = {stop for pending in head.pending for stop in pending.copies.items()}

    def has_come(pending: Pending, partition: int, offset: int) -> bool:
        if partition in pending.copies:
            return offset >= pending.copies[partition]
        if pending.ends is not None and offset >= pending.ends.get(partition, 0):
            return True
        # Another command may lie before this one here and after it elsewhere; or the partition is newer than it.
        newer = pending.command.topic == head.topic and partition >= pending.command.partitions
        return bool(pending.copies) and ((partition, offset) in stops or newer)

    return [
        pending.command
        for pending in head.pending
        if all(has_come(pending, partition, offset) for partition, offset in head.offsets.items())
    ]


def _apply(store: Store, replica: Replica, command: Command) -> None:
    """Nothing is done if the state has moved on from the replica's."""
    carry_out = {"administration": _close, "candidate": _erase_candidates, "rater": _erase_raters}[command.kind]

    def change(head: Head, writes: Writes) -> Head | None:
        if head != replica.head or command not in due(head):
            return None
        with replica.lock:
            head, archive = carry_out(store, replica, command, writes)
        _with(archive, commands=[*archive.summary.commands, command.id]).write(writes)
        return msgspec.structs.replace(head, pending=[each for each in head.pending if each.command.id != command.id])

    if update(store, change):
        log.info("carried out command %s: %s", command.id, command.describe())


def _close(store: Store, replica: Replica, command: Command, writes: Writes) -> tuple[Head, Archive]:
    counter, theirs = replica.counter, col("administration").is_in(command.names)
    leaving = Counter(replica.config, counter.engines_since())

    def remove(events: pl.DataFrame) -> pl.DataFrame:
        leaving.add(Block.of(events.filter(theirs)))
        return events.filter(~theirs)

    head = journal.rewrite(store, replica.head, writes, command.names, remove)
    closing = counter.names.administrations.all().is_in(command.names).to_numpy()
    archive = archiving.archive(replica, leaving, closing[counter.administrations()], command.names, clock())
    erased = {name: digests for name, digests in archive.summary.erased.items() if name not in command.names}
    return head, _with(archive, erased=erased)


def _erase_candidates(store: Store, replica: Replica, command: Command, writes: Writes) -> tuple[Head, Archive]:
    """Their responses' digests stay, since a repeat of an event would now count twice."""
    administration, summary = command.within or "", replica.archive.summary
    if administration in summary.closed:
        return journal.rewrite(store, replica.head, writes, [], lambda events: events), replica.archive
    named = is_erased("candidate", administration, command.names)
    theirs = _responses_of(store, replica, command)
    leaving = Counter(replica.config, replica.counter.engines_since())

    def remove(events: pl.DataFrame) -> pl.DataFrame:
        leaving.add(Block.of(events.join(theirs, on=RESPONSE, how="semi")))
        # Others were once said to be theirs, and then corrected.
        others = events.join(theirs, on=RESPONSE, how="anti", maintain_order="left")
        return others.with_columns(candidate=pl.when(named).then(pl.lit("")).otherwise("candidate"))

    head = journal.rewrite(store, replica.head, writes, [administration], remove)
    marked = np.zeros(replica.counter.filed.responses.size[0], bool)
    marked[theirs["number"].to_numpy()] = True
    archive = archiving.archive(replica, leaving, marked, [], clock())
    responses = (digest("response", name) for name in theirs.select(IDS["response"]).to_series())
    digests = sorted({*summary.erased.get(administration, ()), *command.names, *responses})
    return head, _with(archive, erased=summary.erased | {administration: digests})


def _responses_of(store: Store, replica: Replica, command: Command) -> pl.DataFrame:
    """The responses that an event gives to the candidates, unless a higher event gives them to another."""
    administration, counter = command.within or "", replica.counter
    named, unnamed, known = (
        is_erased(kind, administration, command.names) for kind in ("candidate", "unnamed", "response")
    )
    hit = named | unnamed | known
    parts = (events.filter(hit) for events in journal.events(store, [administration]))
    hits = pl.concat([pl.DataFrame(schema=SCHEMA), *parts]).select(RESPONSE).unique()

    names = counter.names
    numbers = np.flatnonzero(counter.administrations() == (names.administrations.all().index_of(administration) or -1))
    keys = counter.filed.responses.rows["key"][numbers]
    filed = pl.DataFrame({"number": numbers, "response": names.ids.text(keys >> 32), "item": keys & LOWER})
    hits = hits.join(names.named(filed, item=names.items), on=["response", "item"])
    resolved, _ = counter.resolve(hits["number"].to_numpy().astype(np.int32))
    hits = hits.with_columns(candidate=names.ids.text(resolved["candidate"]))
    own_id = col("candidate") == col("response")  # as when no event names one
    by_response = own_id & (among("unnamed", command.names, col("response")) | known)
    return hits.filter((col("candidate") == "") | named | by_response)


def _erase_raters(store: Store, replica: Replica, command: Command, writes: Writes) -> tuple[Head, Archive]:
    """Their scores stay, under stand-ins. Their own figures and alerts go."""
    archive = replica.archive
    renamed = erasure.stand_ins(replica.counter.names.raters.all(), command.names)
    rater = pl.when(col("role") != MACHINE).then(col("rater").replace(renamed)).otherwise("rater")
    head = journal.rewrite(store, replica.head, writes, None, lambda events: events.with_columns(rater=rater))

    others = ~col("rater").is_in(list(renamed))
    exported.write(writes, exported.read(store).filter(others), afresh=True)
    writes.dropped_hashes.append(published.RATERS)
    numbers = [number for number, name in enumerate(archive.summary.raters, 1) if name in renamed]
    archive = replace(
        archive,
        alerts=archive.alerts.filter(others),
        reads=archive.reads.filter(~col("rater").is_in(numbers)) if archive.reads.height else archive.reads,
        detector=without_raters(archive.detector, numbers),
    )
    raters = [renamed.get(name, name) for name in archive.summary.raters]
    return head, _with(archive, raters=raters, erased_raters=sorted({*archive.summary.erased_raters, *command.names}))


def _with(archive: Archive, **summary: object) -> Archive:
    return replace(archive, summary=msgspec.structs.replace(archive.summary, **summary))
