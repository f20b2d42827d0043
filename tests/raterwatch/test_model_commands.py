"""`simulate --cases`, `model` and `demo`, as a user runs them."""

import json
import shutil
import subprocess

import polars as pl
import pytest

import raterwatch
from raterwatch.simulation.cases import CaseSimulation
from scorers.rubric import EXAMPLES
from tests.support.browser import browse
from tests.support.services import COMMAND

RECORD = {"record": "é", "case": "asthma", "actions": [{"action": "oxygen", "minute": 1}] * 2}


def test_the_simulation_has_the_studys_sizes():
    table = CaseSimulation().table()
    rated = table.drop_nulls("rating_1")
    assert rated["case"].n_unique() == 18 and rated["case"].unique_counts().is_between(230, 250).all()
    assert set(rated.select(pl.sum_horizontal(pl.col("^rating_.$").is_not_null())).to_series()) == {3, 4, 5}
    assert (table["candidate"].unique_counts() == 6).sum() == 739 + 771 + 767


def test_from_records_to_a_sample_to_models_to_an_appeal(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(words):
        status, out, err = cli(*words.split())
        assert status == 0, err
        return out

    run("simulate --cases 3 --candidates 20 --out .")
    run("model score cases.jsonl --strategy unit --rubrics rubrics --out counts.csv")
    sample = pl.read_csv(run("model sample counts.csv --size 45").encode())
    sample.join(pl.read_csv("table.csv").select("record", "^rating_.$"), on="record").write_csv("rated.csv")
    assert sample.height == 135 and "pooled-" in run("model fit rated.csv --strategy pooled --rubrics rubrics --out m")
    scores = json.loads(run("model score cases.jsonl --models m --rubrics rubrics --json"))
    assert [row["score"] for row in json.loads(run("model score table.csv --models m --json"))] == [
        row["score"] for row in scores
    ]
    told = run(f"model explain cases.jsonl --models m --rubrics rubrics --record {scores[0]['record']}")
    assert f"score {scores[0]['score']:.2f}" in told and "intercept" in told
    totals = json.loads(run("model score table.csv --models m --totals --json"))
    assert sum(row["cases"] == 3 for row in totals) == 20
    assert "skew" in run("model features table.csv") and "median r" in run("model compare table.csv")
    strategies = json.loads(run("model compare table.csv --json"))["strategies"]
    assert len(strategies) == 6 and all(None not in (s["median_r"], s["sd_r"], s["alpha"]) for s in strategies)

    (tmp_path / "rubrics/extra.toml").write_text('format = 1\n[[rule]]\nname="x"\ncategory="harmful"\nactions=["x"]')
    status, _, err = cli("model", "score", "cases.jsonl", "--models", "m", "--rubrics", "rubrics")
    assert status == 2 and "fitted under rubric" in err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", f"\r\n{json.dumps(RECORD)}\r\n\r\n".encode("utf-8-sig")),
        ("a.jsonl", json.dumps(RECORD, ensure_ascii=False).encode("utf-16")),
        ("a.json", json.dumps([RECORD], indent=1).encode()),
        ("a.json", json.dumps(RECORD, indent=1).encode()),
        ("a.csv", "Record;Case;Action;Minute\né;asthma;Oxygen;1,5\né;asthma;oxygen;2\n".encode("cp1252")),
        ("a.jsonl", json.dumps(RECORD).replace("1}", '"1"}').encode()),
        ("a.csv", "record,case,administration,action,minute\né,asthma,default,oxygen,1\né,asthma,,oxygen,2".encode()),
        ("a.csv", "Counts\n\nID,case,Treatment low,neutral\né,asthma,1,1\n".encode()),
    ],
)
def test_a_record_gives_one_score_however_it_is_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    found, expected = (raterwatch.score(each, strategy="unit", rubrics=EXAMPLES) for each in (tmp_path / name, RECORD))
    assert found.scores.equals(expected.scores) and found.scores["score"].item() == 1


def test_a_bad_row_is_named_and_the_rest_are_scored(cli, tmp_path):
    (path := tmp_path / "counts.csv").write_text("record,case,harmful\na,c,1\nb,c,many\nc,c,\n")
    status, out, err = cli("model", "score", path, "--strategy", "stratified", "--json")
    assert (status, [row["score"] for row in json.loads(out)]) == (0, [-2])
    assert "row 3: harmful: 'many' is not a number" in err and "row 4: harmful: an empty value" in err
    status, _, err = cli("model", "score", path, "--strategy", "regression")
    assert status == 2 and "must be fitted first" in err


def test_the_report_draws_offline_and_a_cases_name_stays_text(tmp_path):
    table = CaseSimulation(cases=3, rated=60, candidates=30).table()
    raterwatch.compare(table.with_columns(pl.col("case").replace("asthma-1", "<b>x</b>"))).write_report(
        tmp_path / "r.html"
    )
    with browse((tmp_path / "r.html").as_uri(), offline=True) as page:
        for chart in page.locator("figure.chart").all():
            chart.scroll_into_view_if_needed()
            chart.locator(".main-svg").first.wait_for()
        assert page.locator("figure.chart").count() == 4
        assert "<b>x</b>" in page.inner_text("main") and page.locator("b").count() == 0


def test_the_demo_finds_the_harsh_physician():
    words = ["demo", "--cases", "3", "--candidates", "0", "--exit", "--json", "--port", "0"]
    results = json.loads(subprocess.run([*COMMAND, *words], capture_output=True, check=True, timeout=60).stdout)
    firing = [alert for alert in results["alerts"] if alert["rule"] == "rater_bias" and not alert["cleared"]]
    assert [(alert["rater"], alert["direction"]) for alert in firing] == [(*CaseSimulation().planted, "harsh")]


def test_ratings_in_a_table_of_their_own_give_the_same_model():
    table = CaseSimulation(cases=2, candidates=0).table()
    counts = table.drop("^rating_.*$")
    wide = table.select("record", "^rating_.*$")
    long = wide.unpivot(index="record", value_name="Mark").drop_nulls().rename({"record": "Session"}).drop("variable")
    expected = raterwatch.fit(table).weights
    assert raterwatch.fit(counts, ratings=wide).weights.equals(expected)
    assert raterwatch.fit(counts, ratings=long, columns={"record": "Session", "rating": "Mark"}).weights.equals(
        expected
    )
    for wrong, cause in (
        ({"record": "typo", "rating": 5}, "is not in the table"),
        ({"record": long[0, 0], "rating": 99}, "outside the scale"),
    ):
        with pytest.raises(raterwatch.InputError, match=f"ratings, row 1: .* {cause}"):
            raterwatch.fit(counts, ratings=[wrong], scale="1-9")


def test_counts_from_an_older_rubric_are_refused(tmp_path):
    rubrics = shutil.copytree(EXAMPLES, tmp_path / "rubrics")
    counts = raterwatch.score([RECORD], strategy="unit", rubrics=rubrics).table
    raterwatch.fit(counts, "unit", rubrics=rubrics)
    (path := rubrics / "asthma.toml").write_text(path.read_text().replace('"propranolol"', '"sotalol"'))
    with pytest.raises(raterwatch.InputError, match="was counted under rubric"):
        raterwatch.fit(counts, "unit", rubrics=rubrics)


def test_with_one_case_no_strategy_is_said_to_need_no_ratings_because_of_other_cases(cli, tmp_path):
    CaseSimulation(cases=1, candidates=0).table().write_csv(path := tmp_path / "table.csv")
    out = cli("model", "compare", path, "--strategies", "pooled,small-sample,mean-regression,regression")[1]
    assert "mean-regression is within" not in out and "Only one case is rated" in out


def test_with_one_rated_case_regression_is_named_at_its_cost_and_the_unrated_case_is_noted(cli, tmp_path):
    table = CaseSimulation(cases=2, candidates=120).table()
    unrated = pl.col("case") == table["case"].max()
    table.with_columns(pl.when(~unrated).then(pl.col("^rating.*$"))).write_csv(path := tmp_path / "table.csv")
    said = cli("model", "compare", path, "--strategies", "regression,mean-regression,unit")[1]
    cost = table.filter(~unrated).drop_nulls("rating_1").height
    assert "\nregression agrees best" in said and f"on {cost} rated records for a new case" in said
    assert "mean-regression is within" not in said and "gets no machine score" in said
    assert "needs a criterion column" not in said
