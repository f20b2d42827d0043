"""Whether the stored state and the topic still belong together."""

import logging
from zlib import crc32

from streams.errors import StateError
from streams.kafka.topic import Topic
from streams.monitor.ledger import Ledger
from streams.store.head import Head

log = logging.getLogger(__name__)


def adopt(ledger: Ledger, topic: Topic) -> None:
    """Empty state is new or lost. Only the consumer group remembers which, and that matters if records expired."""
    first = topic.first()
    if expired := sum(first.values()):
        if topic.noted() and not ledger.head().topic:
            raise StateError(
                f"Redis has lost the state, and {topic.name} no longer has its first {expired:,} records."
                f" Restore Redis from a backup or, to go on with those that remain, {topic.rebuild}"
            )
        log.warning("the first %d records of %s have expired, and will be in no figure", expired, topic.name)
    ledger.adopt(topic.identity, first)


def check_topic(topic: Topic, head: Head) -> None:
    """Stop unless counting can go on from the head without loss."""
    if head.topic not in ("", topic.identity):
        raise StateError(
            f"{topic.name} is not the topic that the stored figures were counted from: it was recreated, or"
            f" --kafka or --source has changed. Restore the setting, or {topic.rebuild}"
        )
    if "compact" in topic.configs().get("cleanup.policy", ""):
        raise StateError(
            f"{topic.name} is compacted, so Kafka may drop events that share a key before they are counted:"
            " set its cleanup.policy to delete"
        )
    # Kafka can lose the end of a partition and reuse its offsets, and no client would notice.
    first = topic.first()
    kept = {number: offset for number, (offset, _) in head.last.items() if offset >= first.get(number, 0)}
    found = topic.values(kept) if kept else {}
    for number, offset in kept.items():
        if number not in found or crc32(found[number] or b"") != head.last[number][1]:
            raise StateError(
                f"{topic.name} has lost records that were counted, up to offset {offset} of partition {number},"
                f" as after a power cut or an unclean election. Send the latest events again, and {topic.rebuild}"
            )
