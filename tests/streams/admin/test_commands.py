"""Closing and erasing, and the limits on distinct values."""

import pytest
from hypothesis import given

import raterwatch
from streams.admin import erasure
from streams.errors import InputError
from streams.store import journal
from tests.streams.monitor.test_properties import HASTY
from tests.support import oracle
from tests.support.events import at, chunks, event, pairs, random_events, randoms
from tests.support.worker import Worker, close, command, erase_rater

SCOPES = ("overall", "administrations", "items", "groups")


def without_candidates(worker, *names, within="AB"):
    found = erasure.find_candidates(worker.ledger.store, names, within)
    return [command(each.kind, *each.names, within=each.within) for each, _ in found]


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
    assert worker.read(close("A")).figures() == before | {"closed": ["A"]}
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
    worker = Worker().read(*closed, *later[:180]).read(close("A"))
    assert "essay-" not in worker.text()
    (ann,) = worker.read(*voids).figures()["raters"]
    assert (ann["rolling_n"], ann["rolling_bias"]) == (30, 1)

    worker = Worker().read(*closed, *later[:240]).read(close("A"))
    (ann,) = worker.read(*voids).figures()["raters"]
    assert (ann["n"], ann["rolling_n"], ann["rolling_bias"]) == (60, 60, 0.5)


def test_each_partition_waits_at_its_copy_of_a_command_until_all_have_come_to_theirs():
    order, scores = close("A", partitions=2), pairs([3] * 4, [2] * 4, administration="A")
    worker = Worker(partitions=2).read((0, scores[0]), (0, order), (0, scores[2]), (1, scores[1]))
    assert (worker.reasons, worker.figures()["closed"], worker.figures()["counts"]["events"]) == ([], [], 2)
    worker.read((1, scores[3]), (1, order), (1, scores[4])).read((2, scores[5]))
    found = worker.figures()
    assert (len(worker.reasons), found["closed"]) == (3, ["A"])
    assert [found["counts"][name] for name in ("events", "rejected", "responses", "paired")] == [6, 3, 2, 1]


def test_an_event_that_was_unread_at_an_erasure_is_erased_live_and_in_a_rebuild_alike():
    known, unread = (event(name, "machine", 2, candidate="Xavier") for name in ("known", "unread"))
    live = Worker().read(known)
    stream = [known, unread, *without_candidates(live, "Xavier", within=["default"]), event("unread", "h1", 3)]
    for record in stream[1:]:
        live.read(record)
    rebuilt = Worker().read(*stream)
    assert live.reasons == rebuilt.reasons == ["response: 'unread' is an erased candidate's"]
    assert live.figures() == rebuilt.figures() and "unread" not in live.text() + rebuilt.text()


def test_erasing_a_rater_who_shares_an_id_with_an_engine_and_has_a_corrected_read_keeps_prmse():
    events = [
        event(i, role, 1 + (i + offset) % 4, i, rater=rater)
        for i in range(20)
        for role, rater, offset in (("machine", "same", 0), ("h1", "same", i % 3 == 0), ("h2", "other", i % 5 == 0))
    ]
    worker = Worker().read(*events, events[1] | {"score": 4, "revision": 1})
    before = worker.figures()
    after = worker.read(erase_rater("same")).figures()
    assert after["overall"] == before["overall"] and after["overall"]["prmse"] is not None
    assert (after["engine"], [rater["rater"] for rater in after["raters"]]) == ("same", ["other"])


@given(randoms)
def test_closing_and_erasing_candidates_change_no_alert_then_or_later(rng):
    """The administrations overlap, and later events are no earlier than an open read."""
    events = named(random_events(rng, 500, responses=40))
    for made in events:
        made["administration"] = rng.choice("AB" if made["time"] < at(1500) else "BC")
        made["rater"] = "e1" if made["role"] == "machine" else made.get("rater", "")
    later = [made for made in events if made["administration"] == "C" and made["time"] > at(2000)]
    early = [made for made in events if made not in later]
    later = [
        made | {"time": made["time"].replace(":00+", ":01+")} for made in later
    ]  # in a tie, a closed read has no id
    worker, twin = Worker(**HASTY).read(*early), Worker(**HASTY).read(*early)
    for commands in [close("A")], without_candidates(worker, "candidate-p", within="B"), [close("B")]:
        oracle.assert_matches(worker.read(*commands).figures() | {"closed": []}, twin.figures(), tolerance=1e-9)
    oracle.assert_matches(worker.read(*later).figures() | {"closed": []}, twin.read(*later).figures(), tolerance=1e-9)
    oracle.assert_matches(worker.read(close("C")).figures() | {"closed": []}, twin.figures(), tolerance=1e-9)
    archive = worker.ledger.replica().archive
    assert archive.reads.is_empty() and not any(entry.size for entry in journal.read(worker.ledger.store))


@given(randoms)
def test_an_erased_rater_is_nowhere_and_their_scores_still_count(rng):
    events = named(random_events(rng, 120, distinct_times=True))
    early, later = events[:80], events[80:]
    worker = Worker(rolling_reads=4, thresholds={"reads": 1}).read(*early).read(erase_rater("rater-bo"))
    assert "rater-bo" not in worker.text()
    worker.read(*later).read(erase_rater("rater-cy"))
    assert "rater-bo" not in worker.text() and "rater-cy" not in worker.text() and "rater-ann" in worker.text()

    counted = early + [made for made in later if made.get("rater") != "rater-bo"]
    assert worker.reasons == ["rater: 'rater-bo' has been erased"] * (120 - len(counted))
    expected, found = oracle.report(counted, window=4), worker.figures()
    oracle.assert_matches({key: found[key] for key in SCOPES}, {key: expected[key] for key in SCOPES})
    others = [rater for rater in expected["raters"] if rater["rater"] == "rater-ann"]
    oracle.assert_matches([rater for rater in found["raters"] if rater["n"]], others)


@given(randoms)
def test_no_command_changes_a_figure_even_where_ids_break_ties(rng):
    def figures():
        found = worker.figures()
        own = [
            [rater[key] for key in ("n", "rolling_n", "rolling_bias")]
            for rater in found["raters"]
            if rater["rater"] == "rater-ann"
        ]
        return [*(found[key] for key in SCOPES), own]

    events = [made | {"time": at(rng.choice([0, 60]))} for made in named(random_events(rng, 400, responses=30))]
    worker = Worker(rolling_reads=5, thresholds={"reads": 1}).read(*events)
    before = figures()
    nudge = [
        event("new", role, 3, -99_999, rater=rater, administration="C")
        for role, rater in (("machine", "e"), ("h1", "rater-ann"))
    ]
    twin = Worker(rolling_reads=5, thresholds={"reads": 1}).read(*events).read(*nudge)
    for order in erase_rater("rater-cy"), erase_rater("rater-bo"), close("A"):
        worker.read(order).read(*without_candidates(worker, "candidate-p", within="B"))
        oracle.assert_matches(figures(), before, tolerance=1e-12)
    worker.read(*nudge, *(made for made in events if made["administration"] == "B"))  # all repeats, or rejected
    after, worker = figures(), twin
    oracle.assert_matches(after, figures(), tolerance=1e-12)


@given(randoms)
def test_batches_change_nothing_in_a_stream_with_commands(rng):
    def order_free(worker):
        found = worker.figures()
        return [found[key] for key in (*SCOPES, "raters", "closed")], found["counts"]["rejected"]

    parts = chunks(named(random_events(rng, 160, distinct_times=True)), 40)
    live, stream = Worker(), []
    for part, orders in zip(
        parts,
        (
            lambda: without_candidates(live, "candidate-p", "response-0"),
            lambda: [erase_rater("rater-bo")],
            lambda: [close("A")],
            list,
        ),
        strict=True,
    ):
        stream += part + (given := live.read(*part) and orders())
        live.read(*given)
    rebuilt = Worker()
    for batch in chunks(stream, rng.randint(20, 200)):
        rebuilt.read(*batch)
    assert order_free(rebuilt) == order_free(live)


def test_an_erasure_spares_a_response_that_was_corrected_to_someone_else():
    worker = Worker().read(
        event("r", "machine", 2, candidate="Xavier"), event("r", "machine", 2, candidate="Yara", revision=1)
    )
    worker.read(*without_candidates(worker, "Xavier", within=["default"])).read(event("r", "h1", 3))
    assert "Xavier" not in worker.text()
    assert worker.results().responses.select("candidate", "h1").rows() == [("Yara", 3)]


def test_erasing_a_rater_keeps_which_candidate_counts():
    wrong = event("r", "h1", 3, rater="zoe", candidate="Xavier")
    worker = Worker().read(wrong, event("r", "machine", 2, rater="engine", candidate="Yara", revision=1))
    worker.read(erase_rater("zoe"))
    worker.read(*without_candidates(worker, "Xavier", within=["default"]))
    assert worker.results().responses["candidate"].to_list() == ["Yara"]


def test_commands_that_cross_between_partitions_leave_nothing_pending():
    first, second = close("A", partitions=2), close("B", partitions=2)
    worker = Worker(partitions=2).read((0, first), (0, second), (1, second)).read((1, first))
    assert (worker.ledger.head().pending, worker.figures()["closed"]) == ([], ["A", "B"])


@pytest.mark.parametrize(
    "more",
    [{}, {"raterwatch": "command-2"}, {"names": ["a\x1fb"]}, {"names": [""]}, {"partitions": 10**40}, {"kind": "x"}],
)
def test_a_producers_command_is_only_a_bad_record(more):
    worker = Worker().read({"raterwatch": "order-1", "kind": "administration", "names": ["A"]} | more)
    assert len(worker.reasons) == 1 and worker.figures()["closed"] == []
    assert worker.figures()["counts"]["rejected"] == 1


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
    assert worker.read(*without_candidates(worker, "Xavier")).figures() == before
    assert "Xavier" not in worker.text()
    after = worker.read(*theirs, *events).figures()
    assert len(worker.reasons) == 8 and all("erased" in reason for reason in worker.reasons)
    assert [after[key] for key in (*SCOPES, "raters")] == [before[key] for key in (*SCOPES, "raters")]


def test_a_candidate_known_only_by_their_response_is_erased_from_one_administration():
    events = [made | {"response": "Xavier"} for name in "AB" for made in pairs([3], [2], administration=name)]
    worker = Worker().read(*events)
    worker.read(*without_candidates(worker, "Xavier", within="A"))
    assert worker.results().responses["administration"].to_list() == ["B"]
    worker.read(*events, events[0] | {"item": "another"})
    assert worker.figures()["counts"]["responses"] == 2 and len(worker.reasons) == 3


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
