"""Finding a person in the stored state, and the names that stand in for erased raters."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from streams.events.commands import IDS, Command, digest
from streams.events.schema import ERASED, RESPONSE, SCHEMA
from streams.store import journal
from streams.store.archive import Archive
from streams.store.interface import Store

col = pl.col


def find_raters(store: Store) -> set[str]:
    """Everyone who has had an event, and has not been erased."""
    found = set(Archive.read(store).summary.raters)
    for events in journal.events(store):
        found.update(events.select(IDS["rater"].drop_nulls().unique()).to_series())
    return {name for name in found if name and ERASED not in name}


def find_candidates(
    store: Store, ids: Sequence[str], administrations: Iterable[str]
) -> Iterator[tuple[Command, set[str]]]:
    """A command for each administration that has some of the candidates, and which of them it has."""
    places = list(administrations)
    wanted = (col("candidate").is_in(ids) | col("response").is_in(ids)) & col("administration").is_in(places)
    events = pl.concat([pl.DataFrame(schema=SCHEMA), *(part.filter(wanted) for part in journal.events(store, places))])
    for (administration,), own in events.sort("administration").group_by("administration", maintain_order=True):
        named = set(own["candidate"]) & set(ids)
        unnamed = set(own.filter((col("candidate") == "").all().over(RESPONSE))["response"]) - named
        if named or unnamed:
            names = [digest("candidate", name) for name in named | unnamed]
            names += [digest("unnamed", name) for name in unnamed]
            yield Command(kind="candidate", names=tuple(sorted(names)), within=str(administration)), named | unnamed


def stand_ins(names: Iterable[str], digests: Iterable[str]) -> dict[str, str]:
    """A new name for each erased rater, and for each earlier stand-in that begins with theirs.

    Names break ties between reads, so their order must outlive them. A stand-in is the name before it, and a mark.

    >>> stand_ins(["ann", "bo", "cy"], [digest("rater", "bo")])
    {'bo': 'ann\\x04'}
    """
    erased, renamed, previous = set(digests), {}, ""
    for name in sorted(filter(None, names)):
        if digest("rater", name.partition(ERASED)[0]) in erased or (ERASED in name and name <= previous):
            renamed[name] = previous + ERASED
        previous = renamed.get(name, name)
    return renamed
