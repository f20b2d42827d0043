"""Events that arrive late, wrong, twice or ahead of the clock, through the Python API."""

import time
from datetime import UTC, datetime

import polars as pl
import pytest

import raterwatch
from scorers.job import ScoreCases
from scorers.scoring import Scorer
from streams.kafka.batch import Batch
from streams.kafka.scores import CountScores
from tests.raterwatch.test_live import records
from tests.support.events import event, feed, firing, pairs
from tests.support.panels import Panel
from tests.support.worker import Worker

GOOD = [event(1, "machine", 2, rater="e1", groups={"language": "German"}), event(1, "h1", 3, 5, rater="ann")]


def test_a_drift_whose_reads_are_all_corrected_is_withdrawn():
    drifted, fair = (records(Panel(1, 8, 150, gaps=gaps).frame()) for gaps in ({7: (0.9, 40, 90)}, {}))
    monitor = raterwatch.Monitor(scale="1-4")
    for part in drifted[:1400], drifted[1400:]:
        monitor.add(part)
        (cleared,) = monitor.results().alerts.filter(rule="rater_drift")["cleared"]
    assert cleared and monitor.results().withdrawn.filter(rule="rater_drift").is_empty()

    monitor.add(corrections := [made | {"revision": 1} for made in fair if made["rater"] == "r7"])
    live, replayed = monitor.results(), raterwatch.replay(drifted + corrections, scale="1-4")
    assert live.alerts.equals(replayed.alerts) and "rater_drift" not in live.alerts["rule"]
    page = live.withdrawn.filter(rule="rater_drift").row(0, named=True)
    assert page["rater"] == "r7" and abs(page["withdrawn"].timestamp() - time.time()) < 60
    assert monitor.results().withdrawn.equals(live.withdrawn) and replayed.withdrawn.is_empty()


@pytest.mark.parametrize(
    "stray",
    [
        event(1, "expert", 1, 9),
        event(1, "h1", 1, 9, rater="bo", candidate="other", groups={"team": "x", "language": "Thai"}),
        event(1, "h1", 1, 2, rater="bo"),
        event(1, "machine", 4, -9, rater="e11"),
        event(1, "h1", 1, 9, rater="ann", item="mistyped"),
    ],
)
def test_a_voided_stray_is_as_if_never_sent(stray):
    void, expected = stray | {"code": "void", "revision": 1}, feed(GOOD)
    assert feed([*GOOD, stray])["items"] != expected["items"] or stray["time"] < GOOD[1]["time"]
    found = feed([*GOOD, stray], [void])
    for key in "items", "groups", "rater_items", "engine", "other_engines":
        assert found[key] == expected[key]
    assert [(rater["rater"], rater["reads"]) for rater in found["raters"]] == [("ann", 1)]


def test_a_void_is_counted_among_the_codes():
    results = raterwatch.replay(
        [*GOOD, GOOD[1] | {"code": "void", "revision": 1}, *pairs([3], [2], rater="ann")], scale="1-4"
    )
    assert (results.counts["human_coded"], results.counts["paired"], results.raters["coded"].item()) == (1, 1, 1)
    assert results.codes.select("scorer", "code", "n").rows() == [("h1", "void", 1)]


@pytest.mark.parametrize(("revision", "groups"), [(1, []), (0, ["German"])])
def test_only_a_correction_clears_a_dimension(revision, groups):
    blank = GOOD[1] | {"revision": revision, "groups": {"language": ""}}
    assert [group["group"] for group in feed([*GOOD, blank])["groups"]] == groups


def test_an_event_ahead_of_the_clock_counts_and_moves_no_window_or_date():
    now = time.time()
    events = [made | {"time": now - 3600 * 20 + 600 * (i // 2)} for i, made in enumerate(pairs([3] * 100, [2] * 100))]
    ahead = [made | {"time": now + 14 * 3600} for made in pairs([4] * 30, [2] * 30, 100, rater="ann")]
    worker = Worker().read(*events).read(*ahead)
    results = worker.results()
    assert results.to_dict()["overall"]["rolling"]["n"] == 130 and "rater_bias" in results.firing["rule"]
    assert results.alerts["raised"].max() <= datetime.now(UTC) and worker.ledger.head().newest <= now * 10**6


def test_a_second_engine_changes_nothing_until_the_setting_names_it_and_that_needs_no_rebuild():
    events = records(Panel(2, 20, 100).frame().with_columns(machine=pl.col("score")))
    shadow = [
        made | {"rater": "e2", "score": made["score"] - 0.6, "time": made["time"] + 10**6} for made in events[::2]
    ]
    worker = Worker().read(*events)
    before, after = worker.figures(), worker.read(*shadow).figures()
    assert (after["engine"], after["other_engines"], firing(after)) == ("e1", ["e2"], [])
    assert [after[key] for key in ("raters", "alerts")] == [before[key] for key in ("raters", "alerts")]
    switched = Worker(worker.ledger.store, engine="e2").figures()
    assert (switched["engine"], len(firing(switched, "rater_bias"))) == ("e2", 20)


def test_where_most_responses_have_a_rescore_a_finding_asks_about_the_role(cli, tmp_path):
    rows = [f"{i},{role},{rater},3" for i in range(9) for role, rater in (("machine", "e"), ("h1", "a"), ("h1", "b"))]
    (path := tmp_path / "scores.csv").write_text("\n".join(["response,role,rater,score", *rows]))
    said = cli("replay", path, "--scale", "1-4")[1]
    assert "100% of responses have a second `h1`" in said and "The engine that counts is 'e'." in said


@pytest.mark.parametrize("stamp", [1_770_000_000 * 10**9, -9 * 10**15, -1, 2**63 - 1])
def test_a_record_with_no_time_and_an_impossible_timestamp_is_rejected_by_both_workers(stamp):
    for job, record in (
        (CountScores(Worker().ledger), b'{"response": "a", "role": "h1", "score": 3'),
        (ScoreCases(lambda: Scorer({}, {})), b'{"record": "a", "case": "b", "features": {}'),
    ):
        letters = job.prepare(Batch.of([record + b"}", record + b', "time": "2026-03-10"}'], stamp)).publish
        reasons = [dict(letter.headers).get("reason", b"").decode() for letter in letters]
        assert [f"the record's timestamp {stamp} is not a time" in reason for reason in reasons].count(True) == 1
