"""The head: the one record that guards every commit. A change to anything stored is a new FORMAT."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from streams.config import Config
from streams.errors import StateError
from streams.events.commands import Command
from streams.store.interface import ConflictError, Store, Writes

FORMAT = 2
ADMINISTRATIONS = "administrations"  # the hash of each one's Activity


class Pending(msgspec.Struct, frozen=True):
    """A command that waits until every event before it has been counted."""

    command: Command
    since: int = 0  # when it became known
    copies: dict[int, int] = {}  # the offset of each partition's, as they are met. Reading stops there
    ends: dict[int, int] | None = None  # of the partitions, a little later; for those that have no copy


class Head(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    config: Config = Config()  # of the last worker to start, so that readers judge as it does
    topic: str = ""  # the one that the offsets are in, told apart from any other of its name
    offsets: dict[int, int] = {}  # the next record of each partition
    last: dict[int, tuple[int, int]] = {}  # the offset and the checksum of the last record read in each
    events: int = 0
    rejected: int = 0
    newest: int | None = None  # the latest time of an event that was not ahead of the clock
    touched: int = 0  # when the last event was counted
    active: int = 0  # a clock on which no silence of the whole feed lasts over a day
    entry: int = 0  # the number of the journal's last entry
    mark: int = 0  # and its mark
    compacted: int = 0  # the last entry that will not be merged with later ones
    loose: int = 0  # the small entries that have come since the last merging
    generation: int = 0  # changes whenever the archive does, or events leave the journal
    pending: list[Pending] = []


class Activity(msgspec.Struct, frozen=True):
    """When an administration's last event was counted, on the head's two clocks."""

    touched: int
    active: int


class _Versioned(msgspec.Struct):
    format: int


def read_head(stored: bytes | None, config: Config | None = None) -> Head:
    """The head, once it is known to be of this format, and counted on the basis of this config."""
    if stored is None:
        return Head()
    if (found := msgspec.json.decode(stored, type=_Versioned).format) != FORMAT:
        raise StateError(f"the stored state has format {found}, and this release reads {FORMAT}: upgrade Raterwatch")
    head = msgspec.json.decode(stored, type=Head)
    if config:
        check_basis(head, config)
    return head


def check_basis(head: Head, config: Config) -> None:
    if head.events > head.rejected:
        was, now = head.config.basis(), config.basis()
        for name in was | now:
            if was.get(name) != now.get(name):
                raise StateError(
                    f"the stored figures were tallied with {name} = {was.get(name) or 'unset'}, not"
                    f" {now.get(name) or 'unset'}: restore the setting, or rebuild into a new namespace"
                )


def read_activity(store: Store) -> dict[str, Activity]:
    return {name: msgspec.json.decode(value, type=Activity) for name, value in store.fields(ADMINISTRATIONS).items()}


def update(store: Store, change: Callable[[Head, Writes], Head | None]) -> Head | None:
    """Commit a change, working it out again until no other commit comes between. None is no change."""
    while True:
        stored, writes = store.head(), Writes()
        if (changed := change(head := read_head(stored), writes)) is None:
            return None
        writes.head = None if changed is head else msgspec.json.encode(changed)
        with suppress(ConflictError):
            store.commit(stored, writes)
            return changed
