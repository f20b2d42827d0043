"""Closing and erasing, and the limits on distinct values."""

import pytest
from hypothesis import given

import raterwatch
from streams.errors import InputError
from streams.monitor import forgetting
from streams.monitor.orders import Order, digest
from tests.support import oracle
from tests.support.events import chunks, event, pairs, random_events, randoms
from tests.support.worker import Worker

SCOPES = ("overall", "administrations", "items", "groups")


def erase(kind, *names, **more):
    return Order(kind, tuple(digest(kind, name) for name in names), **more)


def named(events):
    """With ids that nothing else in a store could contain."""
    return [
        made
        | {"response": f"response-{made['response']}"}
        | {field: f"{field}-{made[field]}" for field in ("rater", "candidate") if field in made}
        for made in events
    ]


@given(randoms)
def test_closing_frees_the_responses_keeps_every_figure_and_rejects_late_events(rng):
    events = named(random_events(rng, 150))
    early = [made | {"response": made["response"] + made["administration"]} for made in events[:90]]
    later = [made | {"response": made["response"] + made["administration"]} for made in events[90:]]
    worker = Worker().read(*early)
    before = worker.figures()
    assert worker.read(Order("administration", ("A",))).figures() == before | {"closed": ["A"]}
    assert set(worker.results().responses["administration"]) <= {"B"}

    worker.read(*later)
    counted = early + [made for made in later if made["administration"] == "B"]
    assert worker.reasons == ["administration: 'A' is closed"] * (150 - len(counted))
    expected, found = oracle.report(counted), worker.figures()
    oracle.assert_matches({key: found[key] for key in SCOPES}, {key: expected[key] for key in SCOPES})
    oracle.assert_matches([rater for rater in found["raters"] if rater["n"]], expected["raters"])


def test_a_closed_administration_leaves_no_response_id_and_stays_in_its_raters_windows():
    closed = pairs([4] * 30, [3] * 30, rater="ann", administration="A")
    closed = [made | {"response": f"essay-{made['response']}", "candidate": "c"} for made in closed]
    later = pairs([2] * 300, [2] * 300, 100, rater="ann", administration="B")
    voids = [made | {"code": "void", "revision": 1} for made in later[1:180:2]]
    worker = Worker().read(*closed, *later[:180]).read(Order("administration", ("A",)))
    assert "essay-" not in worker.text()
    (ann,) = worker.read(*voids).figures()["raters"]
    assert (ann["rolling_n"], ann["rolling_bias"]) == (30, 1)

    worker = Worker().read(*closed, *later[:240]).read(Order("administration", ("A",)))
    (ann,) = worker.read(*voids).figures()["raters"]  # the tail of 128 had kept only the last 8 of A
    assert (ann["n"], ann["rolling_n"], ann["rolling_bias"]) == (60, 38, pytest.approx(8 / 38))


def test_each_partition_is_cut_off_at_its_own_copy_of_an_order():
    order, scores = Order("administration", ("A",), partitions=2), pairs([3] * 4, [2] * 4, administration="A")
    worker = Worker().read((0, scores[0]), (0, order), (0, scores[2]), (1, scores[1]))
    assert (len(worker.reasons), worker.figures()["closed"]) == (1, [])
    worker.read((1, scores[3]), (1, order), (1, scores[4]), (2, scores[5]))
    found = worker.figures()
    assert (len(worker.reasons), found["closed"]) == (3, ["A"])
    assert [found["counts"][name] for name in ("events", "rejected", "responses", "paired")] == [6, 3, 2, 1]


@given(randoms)
def test_an_erased_rater_is_nowhere_and_their_scores_still_count(rng):
    events = named(random_events(rng, 120, distinct_times=True))
    early, later = events[:80], events[80:]
    worker = Worker(rolling_reads=4, thresholds={"reads": 1}).read(*early).read(erase("rater", "rater-bo"))
    assert "rater-bo" not in worker.text()
    worker.read(*later).read(erase("rater", "rater-cy"))
    assert "rater-bo" not in worker.text() and "rater-cy" not in worker.text() and "rater-ann" in worker.text()

    counted = early + [made for made in later if made.get("rater") != "rater-bo"]
    assert worker.reasons == ["rater: 'rater-bo' has been erased"] * (120 - len(counted))
    expected, found = oracle.report(counted, window=4), worker.figures()
    oracle.assert_matches({key: found[key] for key in SCOPES}, {key: expected[key] for key in SCOPES})
    others = [rater for rater in expected["raters"] if rater["rater"] == "rater-ann"]
    oracle.assert_matches([rater for rater in found["raters"] if rater["n"]], others)


def test_an_erased_name_that_broke_a_tie_leaves_the_sums_true():
    tied = [event("x", "machine", 2), event("x", "h1", 1, rater="ann"), event("x", "h1", 4, rater="zoe")]
    worker = Worker().read(*tied).read(erase("rater", "zoe"))
    overall = worker.read(event("x", "machine", 3, revision=1)).figures()["overall"]
    assert [(each["n"], each["human_mean"], each["machine_mean"]) for each in (overall, overall["rolling"])] == [
        (1, 1, 3)
    ] * 2


@given(randoms)
def test_an_erased_candidate_is_nowhere_and_a_repeat_cannot_count_twice(rng):
    events = named(random_events(rng, 80))
    theirs = [
        event(f"Xavier-{item}", role, 3, 2990, item=item, administration=administration, rater="rater-ann", **more)
        for item in "xy"
        for administration in "AB"
        for role, more in (("machine", {"candidate": "Xavier"}), ("h1", {}))
    ]
    worker = Worker()
    for batch in chunks(rng.sample(events + theirs, 88), 30):
        worker.read(*batch)
    before = worker.figures()
    assert "Xavier" in worker.text()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forgetting, "_STEP", 0)
        assert worker.read(erase("candidate", "Xavier")).figures() == before
    assert "Xavier" not in worker.text()
    after = worker.read(*theirs, *events).figures()
    assert len(worker.reasons) == 8 and all("erased" in reason for reason in worker.reasons)
    assert [after[key] for key in (*SCOPES, "raters")] == [before[key] for key in (*SCOPES, "raters")]


def test_a_candidate_known_only_by_their_response_is_erased_from_one_administration():
    events = [made | {"response": "Xavier"} for name in "AB" for made in pairs([3], [2], administration=name)]
    worker = Worker().read(*events).read(erase("candidate", "Xavier", within="A"))
    assert worker.results().responses["administration"].to_list() == ["B"]
    assert worker.read(*events).figures()["counts"]["paired"] == 2 and len(worker.reasons) == 2


@pytest.mark.parametrize("field", ["rater", "item", "administration", "groups"])
def test_values_past_the_limit_are_rejected_and_known_ones_still_count(field):
    def scored(number):
        return event(number, "h1", 3, **{field: {"school": number % 5} if field == "groups" else f"v{number % 5}"})

    setting = field.removesuffix("s") + "s"
    worker = Worker(limits={setting: 3}).read(*map(scored, range(2))).read(*map(scored, range(2, 10)))
    assert worker.figures()["counts"]["responses"] == 6
    assert len(worker.reasons) == 4 and worker.reasons[0].endswith(f"than 3 distinct {setting} (limits.{setting})")
    with pytest.raises(InputError, match=f"limits.{setting}"):
        raterwatch.replay(list(map(scored, range(10))), scale="1-4", limits={setting: 3})
