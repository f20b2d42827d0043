"""Small inputs with known answers, many of which other tools have got wrong."""

import json
import math

import pytest
from pytest import approx

import raterwatch
from raterwatch import settings
from streams.errors import InputError, StateError
from streams.monitor.ledger import Ledger
from streams.store.memory import MemoryStore
from tests.support.events import at, event, feed, firing, pairs, prepare


def reasons(*records, **options):
    ledger = Ledger(MemoryStore(), settings.load(overrides={"scale": "1-4"} | options))
    return [dict(letter.headers)["reason"].decode() for letter in prepare(ledger, records).publish]


def test_constant_scores_agree_exactly_and_leave_the_rest_undefined():
    overall = feed(pairs([3, 3, 3], [3, 3, 3]))["overall"]
    assert overall["exact"] == 1
    for figure in "qwk", "r", "smd":
        assert overall[figure] is None
        assert overall["undefined"][figure]


def test_a_constant_that_floats_cannot_hold_still_has_no_spread():
    overall = feed(pairs([1, 2, 3] * 50, [2.7] * 150))["overall"]
    assert (overall["machine_sd"], overall["r"], overall["sd_ratio"]) == (0, None, None)


def test_kappa_keeps_the_unused_level():
    assert feed(pairs([1, 2, 4, 4], [1, 4, 4, 2]))["overall"]["qwk"] == approx(0.4074, abs=5e-5)


def test_without_a_second_human_only_prmse_and_h1_h2_are_undefined():
    overall = feed(pairs([1, 2, 4, 3], [1.5, 2, 3, 3]))["overall"]
    undefined = {name for name, value in overall.items() if value is None}
    assert undefined == set(overall["undefined"]) == {"prmse", "h1_h2", "qwk_drop", "r_drop"}


def test_half_points_stay_and_the_engine_rounds_to_them_halves_up():
    overall = feed(pairs([2.5, 2.5], [2.25, 3.2]), scale="1-4:0.5")["overall"]
    assert (overall["human_mean"], overall["exact"], overall["adjacent"]) == (2.5, 0.5, 1)


def test_zero_is_a_score():
    overall = feed(pairs([0, 2], [0, 1]), scale="0-4")["overall"]
    assert (overall["n"], overall["human_mean"]) == (2, 1)


@pytest.mark.parametrize(("margin", "mean"), [(0, 4), (0.5, 4.5), ("off", 5.5)])
def test_engine_scores_are_truncated_to_the_margin(margin, mean):
    results = feed(pairs([4, 4], [5.5, 5.5]), truncate_margin=margin)
    assert (results["overall"]["machine_mean"], results["counts"]["truncated"]) == (mean, 2 * (margin != "off"))


@pytest.mark.parametrize(
    ("score", "options", "refused"),
    [
        (5.51, {}, "is far outside the scale 1-4"),
        (-0.51, {}, "is far outside the scale 1-4"),
        (0, {}, "is how engines report failure"),
        (-0.5, {}, None),
        (0, {"scale": "0-4"}, None),
        (0, {"truncate_margin": "off"}, None),
        (99, {"truncate_margin": "off"}, None),
        (6, {"truncate_margin": 2}, None),
    ],
)
def test_an_engines_failure_is_refused(score, options, refused):
    found = reasons(event(1, "machine", score), **options)
    assert [refused in reason for reason in found] == ([True] if refused else [])


def test_unpaired_scores_are_shown():
    results = feed(pairs([2] * 10, [2.5] * 6 + [None] * 4))
    assert (results["overall"]["n"], results["counts"]["human_only"], results["counts"]["responses"]) == (6, 4, 10)


def test_a_code_is_counted_and_never_averaged():
    coded = [event("x", "machine", 2), event("x", "h1", 0, code="Off_Topic", rater="ann")]
    results = feed(pairs([3], [2], rater="ann") + coded)
    assert (results["overall"]["human_mean"], results["counts"]["human_coded"]) == (3, 1)
    assert (results["raters"][0]["n"], results["raters"][0]["coded"]) == (1, 1)


@pytest.mark.parametrize(("human", "machine", "direction"), [(3, 2.7, "lenient"), (2, 2.3, "harsh")])
@pytest.mark.parametrize(("reads", "fires"), [(21, True), (20, False)])
def test_a_bias_of_exactly_the_threshold_fires_after_twenty_reads(human, machine, direction, reads, fires):
    results = feed(pairs([human] * reads, [machine] * reads, rater="ann"))
    for rule in "rater_bias", "rater_item_bias":
        assert [(alert["direction"], alert["n"]) for alert in firing(results, rule)] == [(direction, 21)] * fires


def test_an_event_sent_again_changes_nothing():
    events = pairs([3, 2], [2, 2], rater="ann")
    results = feed(events, events[1:2])
    assert (results["raters"][0]["n"], results["raters"][0]["bias"], results["counts"]["duplicates"]) == (2, 0.5, 1)


def test_ids_are_text_and_a_json_number_is_one():
    events = [event("007", "h1", 3), event("7", "h1", 2), event("", "machine", 1) | {"response": 7}]
    results = feed([*events, event("", "machine", 1) | {"response": 7.0}])
    assert (results["counts"]["responses"], results["overall"]["human_mean"]) == (2, 2)


def test_the_highest_revision_wins_over_a_later_time():
    events = [event(1, "machine", 2), event(1, "h1", 4, 1, rater="ann", revision=1), event(1, "h1", 1, 9, rater="ann")]
    assert feed(events)["overall"]["human_mean"] == 4


def test_a_rescore_replaces_h1_and_is_only_in_the_first_raters_record():
    results = feed([event(1, "machine", 2), event(1, "h1", 4, 1, rater="ann"), event(1, "h1", 1, 2, rater="bo")])
    assert results["overall"]["human_mean"] == 1
    assert [(rater["rater"], rater["bias"]) for rater in results["raters"]] == [("ann", 2)]


@pytest.mark.parametrize(("named", "mean"), [(None, 2), ("new", 3)])
def test_the_engine_longest_at_work_counts_unless_one_is_named(named, mean):
    events = [event(1, "machine", 2, 0, rater="old"), event(1, "machine", 3, 1, rater="new"), event(1, "h1", 4)]
    assert feed(events, engine=named)["overall"]["machine_mean"] == mean


def test_a_seeded_response_counts_only_toward_accuracy():
    results = feed([event(1, "machine", 2), event(1, "h1", 4, rater="ann")], [event(1, "expert", 3)])
    rater = results["raters"][0]
    assert (results["overall"]["n"], rater["n"], rater["seeded_n"], rater["seeded_bias"]) == (0, 0, 1, 1)


def test_a_groups_rolling_figures_empty_when_the_stream_moves_on():
    old = pairs([3], [2], groups={"language": "German"})
    for minutes, expected in (24 * 60 - 1, 1), (24 * 60, 0):
        group = feed(old, [event("other", "machine", 2, minutes)])["groups"][0]
        assert (group["n"], group["rolling"]["n"]) == (1, expected)


def test_frozen_limits_stay_when_a_point_is_far_outside():
    results = feed(pairs([4, 3] * 60, [2.6] * 120), shewhart={"center": 0, "limit": 0.30})
    chart = results["administrations"][0]["shewhart"]
    assert (chart["point"], chart["lower"], chart["upper"]) == approx((0.9, -0.3, 0.3))
    assert len(firing(results, "shewhart_administration")) == 1


@pytest.mark.parametrize("gap", [None, math.nan])
def test_a_baseline_skips_its_missing_points(gap):
    chart = feed(pairs([1, 2, 3], [2, 2, 2]), shewhart={"center": [0.1, gap, 0.3]})["administrations"][0]["shewhart"]
    assert (chart["center"], chart["upper"]) == approx((0.2, 0.2 + 6 / math.sqrt(3)))


def test_the_mean_of_means_weighs_each_charted_point_alike():
    events = [
        made
        for name, count, machine in (("A", 101, 2.9), ("B", 300, 2.7), ("tiny", 5, 1))
        for made in pairs([3] * count, [machine] * count, administration=name)
    ]
    assert feed(events, shewhart={"center": "mean"})["administrations"][0]["shewhart"]["center"] == approx(0.2)


@pytest.mark.parametrize(("candidates", "fires"), [(100, False), (101, True)])
def test_a_shewhart_point_needs_more_than_a_hundred_candidates(candidates, fires):
    results = feed(pairs([3] * candidates, ([2.4, 2.6] * 51)[:candidates], groups={"region": "west"}))
    assert len(firing(results, "shewhart_administration")) == len(firing(results, "shewhart_group")) == fires


@pytest.mark.parametrize(("count", "machine", "fires"), [(100, 2.84, True), (99, 2.84, False), (100, 2.85, False)])
def test_mean_diff_fires_beyond_its_threshold_on_a_hundred_responses(count, machine, fires):
    alerts = firing(feed(pairs([3] * count, [machine] * count, item="3")), "mean_diff")
    assert [alert.get("item") for alert in alerts] == [None, "3"] * fires


@pytest.mark.parametrize(("disagreements", "fires"), [(61, False), (62, True)])
def test_kappa_and_correlation_are_rounded_before_they_are_judged(disagreements, fires):
    # Of 400 pairs on each of two levels, d disagree: kappa = r = 1 - d / 200, which is 0.695 for 61.
    machines = [3] * disagreements + [2] * (400 - disagreements) + [2] * disagreements + [3] * (400 - disagreements)
    results = feed(pairs([2] * 400 + [3] * 400, machines))
    assert results["overall"]["qwk"] == approx(1 - disagreements / 200)
    assert len(firing(results, "qwk")) == len(firing(results, "correlation")) == 2 * fires


def test_h1_h2_smd_fires_for_an_item():
    events = [event(i, role, 2 + i % 2 + (role == "h2"), item="3") for i in range(100) for role in ("h1", "h2")]
    assert [(alert["item"], alert["direction"]) for alert in firing(feed(events), "h1_h2_smd")] == [("3", "harsh")]


def test_an_item_has_its_own_scale_and_inherits_the_other_thresholds():
    options = {"thresholds": {"reads": 2}, "items": {"essay": {"scale": "0-100", "thresholds": {"bias": 10}}}}
    for machine, fires in (71, 0), (70, 1):
        results = feed(pairs([80] * 3, [machine] * 3, item="essay", rater="ann"), **options)
        assert len(firing(results, "rater_item_bias")) == fires
    assert reasons(event(1, "h1", 80, item="talk"), **options) == ["score: '80.0' is not on the scale 1-4"]


def test_an_episode_keeps_its_start_and_shows_its_latest_value():
    results = feed(pairs([4] * 30 + [1] * 30, [3] * 60, rater="ann"))
    episodes = [alert for alert in results["alerts"] if alert["rule"] == "rater_bias"]
    # (30 - 2k) / (30 + k) falls under 0.30 at k = 10, and reaches -0.30 at k = 23.
    assert [(alert["direction"], alert["raised"], alert["cleared"], alert["n"]) for alert in episodes] == [
        ("lenient", "2026-03-10T00:20:00Z", "2026-03-10T00:39:00Z", 39),
        ("harsh", "2026-03-10T00:52:00Z", None, 60),
    ]


def test_the_other_rules_are_judged_at_the_end_of_each_interval():
    results = feed(pairs([3] * 150 + [2] * 450, [2.5] * 150 + [2.1] * 450))
    episode = next(alert for alert in results["alerts"] if alert["rule"] == "mean_diff")
    # 100 responses are in by 01:39; the mean (90 - 0.1n) / n is down to 0.15 at n = 360, at 05:59.
    assert (episode["raised"], episode["cleared"]) == ("2026-03-10T02:00:00Z", "2026-03-10T06:00:00Z")


def test_a_new_threshold_needs_no_rebuild_but_a_new_scale_does():
    store = MemoryStore()
    assert firing(feed(pairs([3] * 30, [2.6] * 30, rater="ann"), store=store), "rater_bias")
    assert not firing(feed(store=store, thresholds={"bias": 0.5}), "rater_bias")
    with pytest.raises(StateError, match="scale = 1-4, not 1-5"):
        feed([], store=store, scale="1-5")


def test_a_live_monitor_needs_its_scale():
    with pytest.raises(InputError, match="--scale"):
        raterwatch.Monitor()


GOOD = event("a", "h1", 3)


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (GOOD | {"score": 9}, "score: '9.0' is not on the scale 1-4"),
        (GOOD | {"score": 2.5}, "score: '2.5' is not on the scale"),
        (GOOD | {"score": 1e300}, "is not on the scale"),
        (GOOD | {"role": "machine", "score": "inf"}, "score: 'inf' is not a finite number"),
        (GOOD | {"score": "NaN"}, "score: 'NaN' is not a finite number"),
        (GOOD | {"score": math.inf}, "record: is not one JSON object"),
        (GOOD | {"score": None}, "score: is missing"),
        (GOOD | {"score": True}, "score: Expected text or a number, got `bool`"),
        (GOOD | {"code": "0"}, "code: '0' stands beside a score"),
        (GOOD | {"response": None}, "response: is missing"),
        (GOOD | {"response": ["a"]}, "response: Expected text or a number, got `array`"),
        (GOOD | {"response": "a" * 513}, "is longer than 512 bytes"),
        (GOOD | {"rater": "a\x1fb"}, "rater: 'a?b' contains a control character"),
        (GOOD | {"rater": "\ud800"}, "record: is not one JSON object"),
        (GOOD | {"role": "boss"}, "role: 'boss' is not"),
        (GOOD | {"time": "yesterday"}, "time: 'yesterday' is not a time"),
        (GOOD | {"time": at(10**8)}, "in the future"),
        (GOOD | {"revision": -1}, "revision: '-1' is not a whole number"),
        (GOOD | {"seconds": -1}, "seconds: '-1' is not a reading time"),
        (GOOD | {"groups": "German"}, "groups: expected an object"),
        (GOOD | {"groups": {"a": {"b": 1}}}, "groups: 'a' must be text or a number"),
        (GOOD | {"groups": dict.fromkeys(map(str, range(33)), "x")}, "groups: more than 32 dimensions"),
        (json.dumps(GOOD).encode() * 2, "record: is not one JSON object"),
        (json.dumps(GOOD).encode()[:-3], "record: is not one JSON object"),
        (b'{"response": "\xff", "role": "h1", "score": 3}', "UTF-8"),
        (b'{"response": "a", "role": "h1", "score": 3, "groups": {"a": "\xff"}}', "undecodable"),
        (b'{"x":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "record: is nested too deeply"),
        (b"[]", "record: is not one JSON object"),
        (None, "record: is empty"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_bad_record_is_refused_with_its_cause_and_the_others_count(record, reason):
    (found,) = reasons(GOOD, record, GOOD)
    assert reason in found
    counts = feed([event("a", "machine", 2), record, GOOD])["counts"]
    assert (counts["events"], counts["rejected"], counts["paired"]) == (3, 1, 1)


@pytest.mark.parametrize(
    "time",
    [
        "2026-03-10T08:00:00Z",
        "2026-03-10T10:00:00+02:00",
        "2026-03-10 08:00:00",
        "2026-03-10T08:00",
        1773129600,
        1773129600000,
    ],
)
def test_times_as_producers_write_them(time):
    events = [made | {"time": time} for made in pairs([4] * 21, [2] * 21, rater="ann")]
    assert firing(feed(events), "rater_bias")[0]["raised"] == "2026-03-10T08:00:00Z"


def test_a_record_over_several_lines_counts():
    assert feed([json.dumps(made, indent=2).encode() for made in pairs([3], [2])])["counts"]["paired"] == 1
