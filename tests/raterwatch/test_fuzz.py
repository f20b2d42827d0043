"""Whatever a record or a config file holds, it is used or refused with a reason."""

import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from benchmarks.harness import lines
from raterwatch import api
from raterwatch.settings import load
from raterwatch.simulation.programme import Simulation
from streams.errors import InputError
from streams.events.schema import FIELDS
from streams.monitor.ledger import Ledger
from streams.store.memory import MemoryStore
from tests.support.events import event, pairs, prepare
from tests.support.services import ROOT

TEXT = st.text(st.characters(), max_size=8) | st.sampled_from(
    ["1e400", "nan", "2999-01-01", "0001-01-01", "\ud800", "h1"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
CHANGED = st.builds(
    lambda role, more: json.dumps(event("a", role, 3, rater="ann") | more).encode(),
    st.sampled_from(["h1", "machine"]),
    st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=2),
)
SPLICED = st.builds(lambda whole, at, piece: whole[:at] + piece + whole[at:], CHANGED, st.integers(0, 99), st.binary())
CONFIG = [
    line for line in (ROOT / "examples/raterwatch.toml").read_text().splitlines() if re.match(r"\[|(# )?\w+ =", line)
]
SCHEMA = Draft202012Validator(json.loads((ROOT / "examples/score-event.schema.json").read_text()))
ODD = ["", "[]", '""', "0", "-1", "1e400", "nan", "inf", "true", "{}", "[1]", '"1-4"', "1979-05-27", "9" * 30, "1e-300"]


@settings(max_examples=25)
@given(st.lists(CHANGED | SPLICED | st.binary() | st.none(), max_size=30))
def test_every_record_counts_or_is_rejected_with_a_reason(records):
    ledger = Ledger(MemoryStore(), load(overrides={"scale": "1-4"}))
    letters = list((work := prepare(ledger, [*records, *pairs([3], [2], item="sound")])).publish)
    assert work.commit(letters.extend)
    found = json.loads(json.dumps(api.results(ledger).to_dict(), allow_nan=False))
    assert (found["counts"]["events"], found["counts"]["rejected"]) == (len(records) + 2, len(letters))
    assert all(b": " in dict(letter.headers)["reason"] for letter in letters)
    assert [item["mean_diff"] for item in found["items"] if item["item"] == "sound"] == [1]


@settings(max_examples=25)
@given(st.lists(CHANGED, min_size=20, max_size=20))
def test_the_monitor_takes_every_event_that_the_schema_allows(records):
    events = [made for made in map(json.loads, records) if SCHEMA.is_valid(made)]
    work = prepare(Ledger(MemoryStore(), load(overrides={"scale": "1-4"})), events)
    beyond_a_schema = rb"the scale|malformed"  # NaN and lone surrogates, which Python lets into JSON
    assert [each for each in work.publish if not re.search(beyond_a_schema, dict(each.headers)["reason"])] == []


def test_the_schema_allows_simulated_events_and_not_broken_ones():
    assert all(SCHEMA.is_valid(json.loads(line)) for line in lines(next(Simulation(candidates=20, fast=1).events())))
    broken = {"role": "boss"}, {"code": "void"}, {"response": " "}, {"groups": {"a": []}}, {"revision": -1}
    assert not any(SCHEMA.is_valid(event("a", "h1", 3) | more) for more in broken)


@settings(max_examples=60)
@given(st.integers(0, len(CONFIG) - 1), st.sampled_from(ODD) | st.text(max_size=5))
def test_a_damaged_config_works_or_is_refused_in_one_line(tmp_path, at, value):
    lines = [*CONFIG[:at], f"{CONFIG[at].removeprefix('# ').partition('=')[0]}= {value}", *CONFIG[at + 1 :]]
    (path := tmp_path / "settings.toml").write_text("\n".join(lines), errors="replace")
    try:
        ledger = Ledger(MemoryStore(), load(path))
    except InputError as error:
        assert "\n" not in str(error) and str(path) in str(error)
    else:
        letters = list((work := prepare(ledger, pairs([3, 2], [2, 2], rater="ann"))).publish)
        assert work.commit(letters.extend)
        assert api.results(ledger).counts["events"] == 4
