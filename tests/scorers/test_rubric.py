import shutil
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raterwatch
from scorers import rubric
from scorers.categories import WEIGHTED
from scorers.rubric import EXAMPLES
from streams.errors import InputError
from tests.support import plain_scoring

PLAIN = plain_scoring.rubrics(EXAMPLES)
HEAD = 'format = 1\ncase = "c"\n'
RULE = '[[rule]]\nname = "r"\ncategory = "treatment_high"\nactions = ["a"]\n'


def record(*orders, case="pneumonia", name="x"):
    return {"record": name, "case": case, "actions": [{"action": a, "minute": minute} for a, minute in orders]}


def explained(*records, rubrics=EXAMPLES):
    return raterwatch.explain(records, strategy="stratified", rubrics=rubrics).drop_nulls("action")


@pytest.mark.parametrize(
    ("orders", "categories"),
    [
        ([("blood culture", 5), ("ceftriaxone", 60)], ["diagnosis_high", "treatment_high"]),
        ([("ceftriaxone", 20), ("sputum culture", 5)], ["diagnosis_high", "treatment_high"]),
        ([("blood culture", 5), ("ceftriaxone", 61)], ["diagnosis_high", "least_beneficial"]),
        ([("ceftriaxone", 5), ("blood culture", 5)], ["beneficial", "diagnosis_high"]),
        ([("ceftriaxone", 90)], ["least_beneficial"]),
        ([("ceftriaxone", 1), ("levofloxacin", 2)], ["beneficial", "neutral"]),
        ([("CBC", 1), (" Complete  blood count", 2)] * 5, ["diagnosis_low"] + ["neutral"] * 9),
        ([("azithromycin", 1), ("serum lactate", 2)], ["beneficial"] * 2),
        ([("vital signs", 1)] * 4, ["monitoring_low"] * 3 + ["neutral"]),
        ([("laparotomy", 1)] * 2, ["most_harmful"] * 2),
        ([("furosemide", 1), ("prednisone", 1), ("leeches", 1)], ["harmful", "least_harmful", "unknown"]),
    ],
)
def test_actions_are_classed_by_time_order_and_repetition(orders, categories):
    assert explained(record(*orders))["category"].to_list() == categories


@st.composite
def batches(draw):
    records = []
    for number, case in enumerate(draw(st.lists(st.sampled_from(sorted(PLAIN)), min_size=1, max_size=6))):
        best = [name for name, (rule, _) in PLAIN[case].items() if plain_scoring.worth(rule["category"]) == 3]
        names = st.sampled_from(sorted(best)) | st.sampled_from([*sorted(PLAIN[case]), "leeches"])
        orders = st.lists(st.tuples(names, st.sampled_from([0, 10, 15, 30, 60, 61, 200])), min_size=1, max_size=30)
        records.append(record(*draw(orders), case=case, name=str(number)))
    return records


@given(batches())
def test_a_batch_is_classed_as_a_plain_loop_classes_each_record(records):
    expected = [found for each in records for found in plain_scoring.categories(PLAIN[each["case"]], each["actions"])]
    assert explained(*records)["category"].to_list() == expected


def test_an_unknown_action_is_counted_named_and_sent_for_review():
    records = [record(("leeches", 1), ("leeches", 2), ("oxygen", 3)), record(name="idle")]
    unknown, idle = raterwatch.score(records, strategy="unit", rubrics=EXAMPLES).scores.to_dicts()
    assert (unknown["counts"]["unknown"], unknown["counts"]["neutral"], unknown["score"]) == (2, 0, 1)
    assert (unknown["unknown_actions"], unknown["needs_review"]) == (["leeches"], True)
    assert (idle["score"], idle["needs_review"]) == (0, False)


def test_a_rubric_over_the_pisa_logs_gives_every_published_count(shared, tmp_path):
    published = pl.read_csv(shared / "data/pisa2012/counts_and_scores.csv")
    columns = dict(zip(published.select("^freq.apply.*$").columns, WEIGHTED, strict=False))
    rules = (
        f'[[rule]]\nname = "{name}"\ncategory = "{category}"\nactions = ["{name[5:]}"]\ntimes = "every"\n'
        for name, category in columns.items()
    )
    (tmp_path / "climate.toml").write_text('format = 1\ncase = "default"\n' + "".join(rules))
    events = pl.read_csv(shared / "data/pisa2012/events.csv", infer_schema=False)
    action = pl.concat_str("event_type", "^.*_setting$", separator="_", ignore_nulls=True).replace("", None)
    log = events.select("response_id", action=action.fill_null(pl.col("event")), minute=pl.col("time").cast(float) / 60)
    found = raterwatch.score(log, strategy="unit", rubrics=tmp_path)
    assert found.rejected["problem"].to_list() == ["record: is missing"]  # the events without a student
    ours = published.select(record="response_id").join(found.table, on="record", maintain_order="left")
    assert (len(columns), ours.height) == (12, 1465)
    assert ours.select(columns.values()).rows() == published.select(columns.keys()).rows()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + RULE.replace("treatment_high", "treatmnt_high"), "rule 'r': category: .*did you mean 'treatment_high'"),
        (HEAD + RULE + "deadlin = 3", "rule 'r': .*unknown field 'deadlin'"),
        (HEAD + RULE + "deadline = 3", "rule 'r': deadline and late go together"),
        (HEAD + RULE + 'deadline = "soon"\nlate = "neutral"', "rule 'r': deadline: Expected"),
        (HEAD + RULE + 'after = ["s"]\nout_of_order = "neutral"', "rule 'r': after: 's' is not a rule"),
        (HEAD + RULE + 'after = ["r"]\nout_of_order = "neutral"', "rule 'r': after: goes in a circle"),
        (HEAD + RULE + "times = 0", "rule 'r': times: "),
        (HEAD + RULE + RULE, "rule 'r': another rule has this name"),
        (HEAD + RULE + RULE.replace('"r"', '"s"').replace('"a"', '" A"'), "rule 's': 'a' is also in the rule 'r'"),
        (HEAD + RULE.replace('name = "r"', ""), "rule 1: .*'name'"),
        (HEAD + '[synonyms]\na = ["x"]\nb = ["x"]\n' + RULE, "synonyms: 'x' stands for both"),
        (HEAD + '[synonyms]\nb = ["x"]\n' + RULE, "synonyms: no rule names the action 'b'"),
        ("format = 1\n" + RULE, "rule 'r': only a case's rule can be beneficial"),
        (HEAD.replace("1", "2"), "format: is 2, but this release reads rubric format 1"),
        (RULE, "format: is missing"),
        (HEAD + "[[rule", "cannot be read as a rubric"),
        (HEAD + "x = " + "[" * 5000, "cannot be read as a rubric"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_names_its_file_and_rule(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=f"mine.toml: {message}"):
        rubric.load(tmp_path)


@settings(max_examples=100)
@given(st.integers(0, 70), st.sampled_from(["", "[]", '""', "0", "nan", "true", "{}", "[1]", '"neutral"']) | st.text())
def test_a_damaged_rubric_loads_or_is_refused_in_one_line(tmp_path, number, value):
    shutil.copy(EXAMPLES / "generic.toml", tmp_path)
    lines = [line for line in (EXAMPLES / "pneumonia.toml").read_text().splitlines() if line]
    at = number % len(lines)
    lines[at] = f"{lines[at].partition('=')[0]}= {value}" if value else ""
    (tmp_path / "p.toml").write_text("\n".join(lines))
    try:
        (case,) = rubric.load(tmp_path)
    except InputError as error:
        assert "\n" not in str(error) and str(tmp_path) in str(error)
    else:
        assert explained(record(("laparotomy", 1), case=case), rubrics=tmp_path)["points"].item() == -3


def test_identity_follows_the_meaning_and_not_the_wording(tmp_path):
    def identity(text):
        (tmp_path / "c.toml").write_text(HEAD + text)
        return rubric.load(tmp_path)["c"].identity

    other = RULE.replace('"r"', '"s"').replace('"a"', '"b"')
    assert identity(RULE + other) == identity("# a comment\n" + other.replace('"s"', '"t"') + RULE)
    changes = "", "times = 2", 'deadline = 1\nlate = "neutral"', 'after = ["r"]\nout_of_order = "neutral"'
    assert len({identity(RULE + other + change) for change in changes}) == 4


def test_a_rubric_holds_thousands_of_actions(tmp_path):
    actions = [f"drug {i}" for i in range(20_000)]
    (tmp_path / "g.toml").write_text(f'format = 1\n[[rule]]\nname = "g"\ncategory = "harmful"\nactions = {actions}')
    (tmp_path / "c.toml").write_text(HEAD + RULE.replace('"a"', '"drug 7"'))
    lines = explained(record(("drug 7", 1), ("drug 19999", 2), case="c"), rubrics=tmp_path)
    assert lines.select("category", "rule", "generic").rows() == [
        ("treatment_high", "r", False),
        ("harmful", "g", True),
    ]


def test_the_stored_format_1_rubric_and_model_still_give_their_score():
    samples = Path(__file__).with_name("samples")
    made = record(("culture", 5), ("antibiotic", 10), ("surgery", 20), case="sample")
    (result,) = raterwatch.score([made], samples, rubrics=samples).scores.to_dicts()
    assert result["score"] == pytest.approx(4 + 1 + 2 - 1.5)
