import json
import shutil
from collections import Counter

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import raterwatch
from raterwatch import InputError
from scorers import fitting, records, rubric
from scorers.job import ScoreCases
from scorers.scoring import Scorer
from scorers.shelf import Shelf
from streams.kafka.batch import Batch
from tests.support import plain_scoring

GOOD = {"record": "a", "case": "asthma", "actions": [{"action": "oxygen", "minute": 1}]}
COUNTS = [{"case": "asthma", "treatment_low": i % 2, "rating": 2 + 3 * (i % 2)} for i in range(10)]


@pytest.fixture(scope="module")
def scorer():
    models = [*raterwatch.fit(COUNTS).values(), fitting.a_priori("unit", "pneumonia")]
    return Scorer(models, rubric.load(rubric.EXAMPLES))


def published(scorer, *values):
    values = [each if isinstance(each, bytes | None) else json.dumps(each).encode() for each in values]
    batch = Batch("cases", values, [1_772_870_400_000] * len(values), [0] * len(values), list(range(len(values))))
    found = {"rejected": [], "scores": [], "case_scores": []}
    work = ScoreCases(lambda: scorer).prepare(batch)
    for topic, value, _, headers, *_ in work.publish:
        found[topic].append((value, dict(headers)["reason"].decode()) if headers else json.loads(value))
    assert work.commit(list)
    return found


def test_a_record_becomes_a_case_score_and_a_machine_score(scorer):
    made = GOOD | {"record": 7.0, "candidate": "007", "administration": "may", "groups": {"school": 'a"b'}}
    found, version = published(scorer, made), scorer.models["asthma"].version
    shared = {"candidate": "007", "administration": "may", "groups": made["groups"], "time": "2026-03-07T08:00:00Z"}
    event = {"response": "7", "item": "asthma", "role": "machine", "rater": version, "score": 5, "code": None}
    assert found["scores"] == [shared | event]
    (result,) = found["case_scores"]
    assert result | shared | {"record": "7", "score": 5, "model": version, "needs_review": False} == result
    assert +Counter(result["counts"]) == {"treatment_low": 1}


def test_a_sum_without_a_calibration_never_reaches_the_monitor(scorer):
    found = published(scorer, GOOD | {"case": "pneumonia"})
    assert found["scores"] == [] and (found["case_scores"][0]["score"], found["case_scores"][0]["rating"]) == (1, None)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b"{", "record: is not one JSON object"),
        (None, "record: is empty"),
        (b'{"groups":' + b"[" * 100_000, "record: is nested too deeply"),
        (b" " * (records.LARGEST_RECORD + 1), "record: is larger than 4 MiB"),
        (GOOD | {"case": "gout"}, "case: 'gout' has no model"),
        (GOOD | {"record": " "}, "record: is missing"),
        (GOOD | {"actions": None}, "actions: a record needs either"),
        (GOOD | {"features": {}}, "actions: a record needs either"),
        (GOOD | {"actions": [{"action": "x"}]}, "actions[0]: Object missing required field `minute`"),
        (GOOD | {"actions": [{"action": "x", "minute": -1}]}, "actions[0].minute: "),
        (GOOD | {"actions": [{"action": "x", "minute": "nan"}]}, "actions[0].minute: "),
        (GOOD | {"actions": None, "features": {"words": "nan"}}, "features[...]: "),
        (GOOD | {"actions": GOOD["actions"] * (records.MOST_ACTIONS + 1)}, "actions: Expected `array` of length <="),
        (GOOD | {"actions": None, "features": {"harmful": 0.5}}, "harmful: 0.5 is not a count"),
        (GOOD | {"groups": [1]}, "groups: "),
        (GOOD | {"time": "soon"}, "time: 'soon'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_rejected_with_its_reason_and_costs_only_itself(scorer, bad, reason):
    found = published(scorer, GOOD, bad, GOOD)
    ((value, said),) = found["rejected"]
    sent = json.dumps(bad).encode() if isinstance(bad, dict) else bad
    assert said.startswith(reason) and value == (sent and sent[:900_000])  # a larger one would not fit the topic
    assert found["case_scores"] == published(scorer, GOOD)["case_scores"] * 2


TEXT = st.text(st.characters(), max_size=5) | st.sampled_from(["asthma", "harmful", "unknown", "oxygen", "^.*$"])
LEAF = st.none() | st.booleans() | st.integers() | st.floats() | TEXT
VALUE = (
    LEAF
    | st.dictionaries(TEXT, LEAF, max_size=3)
    | st.lists(LEAF | st.fixed_dictionaries({"action": TEXT, "minute": LEAF}), max_size=3)
)
CHANGES = st.dictionaries(st.sampled_from([*records.IDS, "time", "groups", "actions", "features"]), VALUE, max_size=2)
STARTS = st.sampled_from([GOOD, GOOD | {"actions": None, "features": {"harmful": 1}}])


@settings(max_examples=2 * settings().max_examples)
@given(st.lists(st.tuples(STARTS, CHANGES).map(lambda two: two[0] | two[1]) | st.binary(), min_size=1, max_size=8))
@example([GOOD | {"record": 10**50}, GOOD | {"time": -1e300}, GOOD | {"case": "\ud800"}, GOOD | {"actions": []}])
def test_any_record_is_scored_or_rejected_and_the_monitor_takes_every_score(scorer, values):
    found = published(scorer, *values)
    assert len(found["case_scores"]) + len(found["rejected"]) == len(values)
    assert raterwatch.Monitor(scale="1-9").add(found["scores"]).is_empty()


def test_scores_explanations_and_totals_agree_with_a_plain_loop(simulation, tmp_path):
    simulation.write(tmp_path)
    paths = raterwatch.fit(tmp_path / "table.csv", "pooled").save(tmp_path / "models")
    models = {path.stem: json.loads(path.read_text()) for path in paths}
    rules, expected, totals = plain_scoring.rubrics(tmp_path / "rubrics"), [], Counter()
    for made in simulation.records().to_dicts():
        counts = Counter(plain_scoring.categories(rules[made["case"]], made["actions"]))
        expected.append(plain_scoring.score(models[made["case"]], counts))
        totals[made["candidate"]] += expected[-1]
    given = tmp_path / "cases.jsonl", tmp_path / "models"
    found = raterwatch.score(*given, rubrics=tmp_path / "rubrics")
    lines = raterwatch.explain(*given, rubrics=tmp_path / "rubrics").group_by("record", maintain_order=True)
    assert found.scores["score"].to_list() == pytest.approx(expected)
    assert lines.agg(pl.col("points").sum())["points"].to_list() == pytest.approx(expected)
    assert dict(found.totals.select("candidate", "total").rows()) == pytest.approx(dict(totals))


def test_the_shelf_takes_sound_changes_and_keeps_what_was_in_force_through_faults(tmp_path):
    rules, folder = shutil.copytree(rubric.EXAMPLES, tmp_path / "rubrics"), tmp_path / "models"

    def fit(shift):
        rows = [row | {"rating": row["rating"] + shift} for row in COUNTS]
        return raterwatch.fit(rows, rubrics=rules).save(folder)[0]

    def state():
        return published(shelf.current(), GOOD)["scores"][0]["score"], len(shelf.faults)

    fit(0)
    shelf = Shelf(folder, rules)
    assert state() == (5, 0)
    fit(1).write_text("{")
    assert state() == (5, 1)
    with pytest.raises(InputError, match=r"asthma\.json: cannot be read"):
        Shelf(folder, rules)
    path = fit(1)
    assert state() == (6, 0)
    original = (rules / "asthma.toml").read_text()
    (rules / "asthma.toml").write_text("format = ")
    assert state() == (6, 1)
    (rules / "asthma.toml").write_text(original.replace('["oxygen"]', '["bed rest"]'))
    assert state() == (6, 1) and "fitted under rubric" in shelf.faults[0]
    fit(1)
    assert state() == (3, 0)  # under the new rubric, oxygen earns nothing
    shutil.copy(path, folder / "copy.json")
    assert state() == (3, 1)
    shutil.rmtree(folder)
    assert state() == (3, 1)
