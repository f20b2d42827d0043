"""Several ledgers on one journal, while it is merged, restored and damaged under them."""

import copy
import random

import pytest
from hypothesis import given

from raterwatch import api
from streams.config import Config
from streams.errors import StateError
from streams.monitor.ledger import Ledger
from streams.scale import Scale
from streams.store import journal
from streams.store.memory import MemoryStore
from tests.support.events import chunks, feed, pairs, prepare, random_events, randoms

CONFIG = Config(scale=Scale(1, 4))


def figures(ledger):
    return api.results(ledger).to_dict()


@given(randoms)
def test_workers_that_take_turns_agree_while_entries_are_merged(monkeypatch, rng):
    monkeypatch.setattr(journal, "MOST_LOOSE", 4)
    monkeypatch.setattr(journal, "FULL", 40)
    events, store = random_events(rng, 200), MemoryStore()
    ledgers = [Ledger(store, CONFIG) for _ in range(3)]
    for batch in chunks(events, 5):
        prepare(rng.choices(ledgers, [10, 5, 1])[0], batch).commit(print)
    assert len(list(journal.read(store))) < 12
    assert [figures(ledger) for ledger in (*ledgers, Ledger(store, CONFIG))] == [feed(events)] * 4


def test_a_worker_goes_on_from_the_middle_of_a_merged_entry_without_loading_again(monkeypatch):
    monkeypatch.setattr(journal, "MOST_LOOSE", 4)
    writer, reader = (Ledger(store, CONFIG) for store in [MemoryStore()] * 2)
    for number, batch in enumerate(chunks(pairs([3] * 10, [2] * 10), 4)):
        prepare(writer, batch).commit(print)
        if number == 1:
            replica = reader.replica()
    assert reader.replica() is replica and figures(reader) == figures(writer)


@pytest.mark.parametrize("later_batches", [0, 1, 3])
def test_a_worker_notices_an_older_copy_even_once_it_has_grown_again(later_batches):
    batches, store = chunks(random_events(random.Random(0), 120), 20), MemoryStore()
    ledger = Ledger(store, CONFIG)
    prepare(ledger, batches[0]).commit(print)
    backup = store.head(), copy.copy(store._journal)
    prepare(ledger, batches[1]).commit(print)
    store._head, store._journal = backup
    for batch in batches[2 : 2 + later_batches]:
        prepare(Ledger(store, CONFIG), batch).commit(print)
    assert figures(ledger) == feed(batches[0], *batches[2 : 2 + later_batches])


@pytest.mark.parametrize("lost", range(3))
def test_a_journal_with_a_gap_is_a_loud_stop(lost):
    feed(*chunks(pairs([3] * 3, [2] * 3), 2), store=(store := MemoryStore()))
    del store._journal[lost]
    with pytest.raises(StateError, match="has a gap"):
        Ledger(store, CONFIG).replica()
