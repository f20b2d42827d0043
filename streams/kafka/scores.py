"""The monitor's job on the batch loop: count the usable score events, and send back the rest."""

import logging
import time
from collections.abc import Mapping
from functools import partial

import polars as pl
from msgspec.structs import replace

from streams.admin.apply import apply_commands
from streams.events import commands, decoding, schema
from streams.events.commands import Command
from streams.kafka import continuity
from streams.kafka.batch import Batch, Publish, Work
from streams.kafka.commands import CommandLog, Standing
from streams.kafka.topic import Topic
from streams.monitor.ledger import Delivery, Ledger, Packed, clock
from streams.store.head import Head, Pending, update

GRACE_SECONDS = 5  # for all the copies of a command to be published
FORGED = "record: is a command, and did not come by way of `raterwatch close` or `raterwatch erase`"

log = logging.getLogger(__name__)


class CountScores:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._scale_checks = schema.scale_checks(ledger.config)
        self._checked: Topic | None = None  # each connection has its own
        self.log: CommandLog | None = None

    def offsets(self, topic: Topic) -> Mapping[int, int]:
        ledger, adopted = self._ledger, False
        while not (head := ledger.head()).topic:
            continuity.adopt(ledger, topic)
            adopted = True
        if adopted or topic is not self._checked or head.topic != topic.identity:
            continuity.check_topic(topic, head)
            ledger.declare()
            self.log = CommandLog(topic.cluster, topic, ledger.replica().archive.summary.restated())
            self._expect({each: {} for each in self.log.commands.values()})  # even if the feed has lost their copies
            self._checked = topic
        overdue = clock() - GRACE_SECONDS * 10**6
        if any(pending.ends is None and pending.since < overdue for pending in head.pending):
            update(ledger.store, lambda head, _: _with_ends(head, topic.end(), overdue))
        return head.offsets

    def prepare(self, batch: Batch) -> Work:
        events, problems = self._decode(batch)
        # A command is no score event, so it is among the records with a problem.
        found = {i: command for i in problems.is_not_null().arg_true() if (command := commands.read(batch.values[i]))}
        if found:
            return Work([], partial(self._commit_with_commands, batch, found))
        return self._work(batch, events, problems)

    def _decode(self, batch: Batch) -> tuple[pl.DataFrame, pl.Series]:
        """The usable events, each with its `row` in the batch, and every record's problem."""
        text, problem = decoding.columns(batch.payloads(), schema.FIELDS, ["groups"])
        parsed = schema.parse(text.with_columns(problem), clock(), batch.timestamps)
        parsed = schema.check_scale(parsed, self._scale_checks).with_row_index("row")
        problems = parsed["problem"]
        return parsed if problems.null_count() == len(problems) else parsed.filter(problems.is_null()), problems

    def _work(self, batch: Batch, events: pl.DataFrame, problems: pl.Series) -> Work:
        letters, packed = batch.dead_letters(problems), Packed(events).ready()

        def commit(publish: Publish) -> bool:
            def refuse(refused: pl.DataFrame, reasons: pl.Series) -> None:
                publish(batch.dead_letters(problems.clear(len(problems)).scatter(refused["row"], reasons)))

            apply_commands(self._ledger)
            return self._ledger.add(packed, len(letters), Delivery(batch.spans, batch.last(), refuse))

        return Work(letters, commit)

    def _commit_with_commands(self, batch: Batch, found: dict[int, Command], publish: Publish) -> bool:
        """Count each partition up to its first command that is still to be carried out. The rest is read again."""
        done, stops, skipped = self._ledger.replica().archive.summary.commands, dict[int, int](), []
        copies: dict[Command, dict[int, int]] = {}
        if self.log:
            self.log.refresh(found.values())
        for i, command in found.items():
            partition, offset = batch.partitions[i], batch.offsets[i]
            standing = self.log.standing(command, partition, offset) if self.log else Standing.FORGED
            if partition in stops or standing is Standing.FORGED:
                continue
            if command.id not in done and standing is Standing.HERE:
                copies.setdefault(command, {})[partition] = stops[partition] = offset
            else:
                copies.setdefault(command, {})
                skipped.append(i)
        self._expect(copies)

        before = batch.until(stops, skipped)
        events, problems = self._decode(before)
        if forged := [i for i in problems.is_not_null().arg_true() if commands.read(before.values[i])]:
            log.warning("%s has %d records that claim to be commands; they are rejected", batch.topic, len(forged))
            problems = problems.scatter(forged, FORGED)
        work = self._work(before, events, problems)
        publish(work.publish)
        counted = work.commit(publish)
        apply_commands(self._ledger)
        if stops and not before.values:  # it waits for other workers' partitions
            time.sleep(0.1)
        return counted and not stops

    def _expect(self, copies: Mapping[Command, dict[int, int]]) -> None:
        """Enter commands among the pending, each with the places of some copies, unless they are carried out."""

        def change(head: Head, _: object) -> Head | None:
            done = self._ledger.replica().archive.summary.commands
            pending = {each.command.id: each for each in head.pending}
            for command, places in copies.items():
                if command.id not in done:
                    known = pending.get(command.id, Pending(command, clock()))
                    pending[command.id] = replace(known, copies=places | known.copies)
            return None if list(pending.values()) == head.pending else replace(head, pending=list(pending.values()))

        update(self._ledger.store, change)


def _with_ends(head: Head, ends: dict[int, int], overdue: int) -> Head:
    """Some copies may never come: their sender has failed, they have expired, or the topic is a copy."""
    pending = [
        replace(each, ends=ends) if each.ends is None and each.since < overdue else each for each in head.pending
    ]
    return replace(head, pending=pending, offsets=dict.fromkeys(ends, 0) | head.offsets)
