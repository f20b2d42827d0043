"""The journal: every usable event of the open administrations, in numbered entries.

Each commit gives its entry a random mark, and names the mark before it. So a reader notices when the
journal is no longer the one that it has followed, as after Redis is restored from an older copy.
"""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec
import polars as pl
from msgspec.structs import replace

from streams.events.block import Block
from streams.store.head import Head
from streams.store.interface import Store, Writes

FULL = 20_000  # events; smaller entries are merged, since they compress badly and load slowly
MOST_LOOSE = 100
_FETCHED = 16  # entries at a time


class Entry(msgspec.Struct, frozen=True, array_like=True):
    first: int  # the numbers of the commits that it holds
    number: int
    after: int  # the mark before it
    ends: list[tuple[int, int]]  # of each part that was merged into it: its mark, and the events up to there
    administrations: list[str]
    compressed: bytes

    @property
    def mark(self) -> int:
        return self.ends[-1][0]

    @property
    def size(self) -> int:
        return self.ends[-1][1]

    def block(self) -> Block:
        return Block.decompress(self.compressed)


def new_mark() -> int:
    return secrets.randbits(48) + 1


def read(store: Store, after: int = 0) -> Iterator[Entry]:
    while stored := store.entries(after, _FETCHED):
        for each in stored:
            yield (entry := msgspec.msgpack.decode(each, type=Entry))
        if len(stored) < _FETCHED:
            return
        after = entry.number


def events(store: Store, administrations: Iterable[str] | None = None) -> Iterator[pl.DataFrame]:
    """The events of each entry that has any of some administrations, or of every entry."""
    wanted = None if administrations is None else set(administrations)
    for entry in read(store):
        if wanted is None or not wanted.isdisjoint(entry.administrations):
            yield entry.block().events()


def append(head: Head, writes: Writes, compressed: bytes, size: int, administrations: list[str]) -> Head:
    number, mark = head.entry + 1, new_mark()
    _write(writes, Entry(number, number, head.mark, [(mark, size)], administrations, compressed))
    head = replace(head, entry=number, mark=mark)
    return replace(head, compacted=number, loose=0) if size >= FULL else replace(head, loose=head.loose + 1)


def compact(store: Store, head: Head, writes: Writes) -> Head | None:
    """Merge the latest small entries, if there are many."""
    if head.loose < MOST_LOOSE:
        return None
    compacted, run = head.compacted, list[Entry]()
    for entry in read(store, compacted):
        run.append(entry)
        full = sum(each.size for each in run) >= FULL
        if full or entry.number == head.entry:
            _replace(writes, run, [each.block() for each in run])
            compacted, run = entry.number if full else compacted, []
    return replace(head, compacted=compacted, loose=0)


def rewrite(
    store: Store,
    head: Head,
    writes: Writes,
    administrations: Iterable[str] | None,
    change: Callable[[pl.DataFrame], pl.DataFrame],
) -> Head:
    """Change the events of the entries that have any of some administrations, or of every entry."""
    wanted = None if administrations is None else set(administrations)
    run: list[tuple[Entry, Block]] = []

    def end_run() -> None:
        if run:
            _replace(writes, *zip(*run, strict=True))
            run.clear()

    for entry in read(store):
        if entry.size == 0:  # it only keeps the chain of marks, and can go into a neighbour
            run.append((entry, entry.block()))
            continue
        if wanted is None or not wanted.isdisjoint(entry.administrations):
            events = entry.block().events()
            if not (changed := change(events)).equals(events):
                run.append((entry, Block.of(changed)))
                if sum(block.size for _, block in run) < FULL:
                    continue
        end_run()
    end_run()
    return replace(head, generation=new_mark(), compacted=head.entry, loose=0)


def _replace(writes: Writes, entries: Sequence[Entry], blocks: Sequence[Block]) -> Entry:
    """Put one entry, of these blocks, in the place of some adjacent ones."""
    block, ends, size = Block.merged(blocks), [], 0
    for entry, part in zip(entries, blocks, strict=True):
        ends.append((entry.mark, size := size + part.size))
    first, last = entries[0], entries[-1]
    merged = Entry(first.first, last.number, first.after, ends, block.administrations(), block.compress())
    writes.dropped_entries.append((merged.first, merged.number))
    _write(writes, merged)
    return merged


def _write(writes: Writes, entry: Entry) -> None:
    writes.entries[entry.number] = msgspec.msgpack.encode(entry)
