"""The rules that page, the warnings on habits and the rescore list, on simulated panels and real essays."""

import uuid

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import raterwatch
from benchmarks.detection import dealt
from raterwatch.simulation.programme import Simulation
from streams.errors import StateError
from streams.rules.catalogue import PAGING
from streams.store.memory import MemoryStore
from streams.store.redis import RedisStore
from tests.support.panels import SECOND, START, Panel, counted, events, run

col = pl.col
NEVER = 10**6
HABITS = ["rater_erratic", "rater_central", "rater_fast", "rater_accuracy"]


def pages(taken):
    return taken.alerts.filter(col("rule").is_in(PAGING))


def named(taken):
    """Each page's rule, rater, item and direction, and whether it still fires."""
    return pages(taken).select("rule", "rater", "item", "direction", col("cleared").is_null()).rows()


def second(number):
    return START + number * SECOND


def shifted(reads, by, first, end=NEVER, where=True):
    moved = col("time").is_between(second(first), second(end), closed="left") & where
    return reads.with_columns(col("machine") + by * moved)


def drifter(end=NEVER, reads=200):
    return Panel(1, raters=30, reads=reads, gaps={7: (0.6, 100, end)}).frame()


def in_bundles(reads, size=20):
    """The same reads, with each rater's handed in `size` at a time."""
    reads = reads.sort(col("time").max().over("rater", col("number") // size), "number")
    return reads.with_columns(time=second(pl.int_range(pl.len(), dtype=pl.Int64)))


def scored_late(reads, after):
    """Events in which the engine scores each response `after` the last human has finished."""
    engine = events(reads.with_columns(time=col("time").max() + SECOND + after)).filter(role=0)
    return pl.concat([events(reads).filter(role=1), engine])


def time_of(reads, rater, number):
    return reads.filter(rater=rater, number=number)["time"].item()


@pytest.mark.parametrize(("pool", "items"), [(200, 6), (200, 2), (10, 6)])
def test_an_engine_shift_is_one_alert_and_pages_no_rater(pool, items):
    taken = run(events(shifted(Panel(2, pool, 12_000 // pool, items).frame(), 0.4, 6000)))
    assert named(taken) == [("engine_shift", "", "", "harsh", True)]
    alert = pages(taken).row(0, named=True)
    assert alert["value"] == pytest.approx(-0.4, abs=0.06)
    assert abs(alert["onset"] - second(6000)) < 60 * SECOND < second(6400) - alert["raised"]


@pytest.mark.parametrize("items", [2, 6])
def test_a_shift_on_one_item_names_it(items):
    reads = shifted(Panel(3, 200, 60, items).frame(), -0.6, 6000, where=col("item") == "1")
    assert named(run(events(reads))) == [("engine_shift", "", "1", "lenient", True)]


def test_an_engine_alert_clears_when_the_engine_is_back_or_replaced():
    reads = Panel(4, 100, 100).frame()
    assert named(run(events(shifted(reads, 0.4, 3000, 6000)))) == [("engine_shift", "", "", "harsh", False)]
    replaced = shifted(reads, 0.4, 3000).with_columns(engine=pl.format("e{}", col("time") >= second(6000)))
    assert named(run(events(replaced))) == [("engine_shift", "", "", "harsh", False)]


def test_engine_versions_have_baselines_of_their_own():
    for newer in col("time") >= second(4000), col("number") % 2 == 0:
        reads = shifted(Panel(5, 40, 200).frame(), 0.6, 0, where=newer).with_columns(engine=pl.format("e{}", newer))
        assert named(run(events(reads))) == []


def test_a_drifting_rater_is_one_alert_with_its_onset_and_size():
    reads = drifter()
    taken = run(events(reads))
    assert named(taken) == [("rater_drift", "r7", "", "lenient", True)]
    alert = pages(taken).row(0, named=True)
    assert time_of(reads, "r7", 90) <= alert["onset"] <= time_of(reads, "r7", 110)
    assert alert["raised"] <= time_of(reads, "r7", 140)
    assert (alert["value"], alert["n"]) == (pytest.approx(0.6, abs=0.12), pytest.approx(100, abs=11))


def test_a_drifter_is_found_under_a_shifted_engine():
    found = named(run(events(shifted(drifter(), 0.4, 2000))))
    assert found == [("engine_shift", "", "", "harsh", True), ("rater_drift", "r7", "", "lenient", True)]


def test_drift_clears_on_fair_reads_and_never_on_silence():
    reads = drifter(end=150, reads=300)
    assert named(run(events(reads))) == [("rater_drift", "r7", "", "lenient", False)]
    silent = reads.filter((col("rater") != "r7") | (col("number") < 150))
    assert named(run(events(silent))) == [("rater_drift", "r7", "", "lenient", True)]


def test_a_small_steady_gap_is_shown_and_a_large_one_pages():
    taken = run(events(Panel(6, 30, 1000, gaps={0: (0.15, 0, NEVER), 1: (-0.45, 0, NEVER)}).frame()))
    assert {page[1] for page in named(taken)} == {"r1"}
    assert taken.raters["peer_gap"][:2].to_list() == pytest.approx([0.16, -0.46], abs=0.05)


def test_a_pool_too_small_to_tell_who_moved_pages_nobody():
    assert named(run(events(Panel(7, 2, 1000, gaps={0: (0.8, 500, NEVER)}).frame()))) == []


def test_one_busy_drifter_is_not_the_engine_and_accuses_no_peer():
    reads = Panel(8, 20, 400, gaps=dict.fromkeys(range(10), (0.7, 200, NEVER))).frame()
    reads = reads.with_columns(col("rater").replace([f"r{who}" for who in range(10)], "busy"))
    assert {page[:2] for page in named(run(events(reads)))} == {("rater_drift", "busy")}


@pytest.mark.parametrize(("seed", "pool", "items"), [(0, 20, 3), (1, 20, 3), (2, 20, 1), (3, 200, 3)])
def test_an_engine_shift_under_raters_who_work_in_bundles_pages_no_rater(seed, pool, items):
    reads = shifted(in_bundles(Panel(seed, pool, 8000 // pool, items).frame()), 0.4, 4400)
    assert named(run(events(reads))) == [("engine_shift", "", "" if items > 1 else "0", "harsh", True)]


@pytest.mark.parametrize(("gap", "items", "size"), [(0.6, 3, 20), (1.2, 3, 20), (0.6, 1, 20), (1.2, 30, 100)])
def test_a_drifter_who_works_in_bundles_is_not_the_engine(gap, items, size):
    reads = in_bundles(Panel(14, 20, 400, items, gaps={7: (gap, 200, NEVER)}).frame(), size)
    assert named(run(events(reads))) == [("rater_drift", "r7", "", "lenient", True)]


def test_a_drifter_who_works_alone_is_paged_once_a_peer_has_read_after_them():
    reads = drifter()
    own, last = (col("rater") == "r7") & (col("number") >= 100), (col("rater") != "r7") & (col("number") >= 197)
    alone = reads.with_columns(col("time") + 10_000 * SECOND * own)
    assert named(run(events(alone))) == []  # the engine might as well have moved
    followed = alone.with_columns(col("time") + 20_000 * SECOND * last)
    assert named(run(events(followed))) == [("rater_drift", "r7", "", "lenient", True)]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("size", "items"), [(100, 1), (100, 3), (400, 3)])
def test_long_runs_by_one_rater_during_an_engine_shift_are_one_page_for_the_engine(seed, size, items):
    reads = shifted(in_bundles(Panel(seed, 20, 800, items).frame(), size), 0.5, 8000 + 17 * seed)
    assert named(run(events(reads))) == [("engine_shift", "", "" if items > 1 else "0", "harsh", True)]


@pytest.mark.parametrize("size", [397, 3001])
def test_a_batch_may_end_within_a_bundle(size):
    stream = events(shifted(in_bundles(Panel(15, 20, 300, 3, gaps={3: (-0.8, 60, NEVER)}).frame(), 30), 0.5, 4000))
    whole = pages(run(stream))
    assert set(whole["rule"]) == {"rater_drift", "engine_shift"}
    assert_frame_equal(pages(run(*stream.iter_slices(size))), whole, check_exact=True)


@pytest.mark.parametrize(
    "after",
    [
        pl.lit(0),
        col("time") - START,
        col("response").hash() % 10**9,
        col("item").cast(int) * 10**10 + col("time") - START,
    ],
    ids=["one stamp", "the humans' order", "shuffled", "item by item"],
)
def test_a_late_engine_batch_gives_the_alerts_of_a_prompt_engine(after):
    reads = shifted(drifter(), 0.4, 2000)
    late = run(*scored_late(reads, after.cast(pl.Int64)).sort("time").iter_slices(1000))
    assert_frame_equal(late.alerts, run(events(reads)).alerts)
    assert pages(late).height == 2


def test_a_corrected_baseline_is_no_shift():
    reads = Panel(16, 20, 400, items=2).frame()
    wrong = events(reads.with_columns(machine=(col("machine") - (col("time") < second(600))).clip(0.01)))
    assert "engine_shift" in run(wrong).alerts["rule"]
    corrections = events(reads.head(600).with_columns(revision=1, time=second(9000))).filter(role=0)
    assert_frame_equal(run(wrong, corrections).alerts, run(events(reads)).alerts)
    assert named(run(wrong, corrections)) == []


def test_repeats_corrections_and_a_second_engine_are_no_new_evidence():
    reads = drifter()
    later = col("time") + 10_000 * SECOND
    rescored = events(reads.with_columns(later, col("machine") + 0.5, engine=pl.lit("e2"))).filter(role=0)
    corrected = events(reads.with_columns(later, revision=1)).filter(role=1)
    assert_frame_equal(pages(run(events(reads), events(reads), rescored, corrected)), pages(run(events(reads))))


def test_a_backlog_drained_unevenly_from_four_partitions_gives_the_same_pages():
    stream = events(shifted(Panel(9, 60, 200, gaps={7: (0.7, 90, NEVER)}).frame(), 0.4, 6000))
    parts = stream.with_columns(part=col("response").cast(int) % 4).sort("part", "time").partition_by("part")
    turns = [
        (number + 0.9 * lag, batch)
        for lag, part in enumerate(parts)
        for number, batch in enumerate(part.iter_slices(1400))
    ]
    batches = [batch for _, batch in sorted(turns, key=lambda turn: turn[0])]
    assert_frame_equal((drained := run(*batches)).alerts, run(stream).alerts)
    assert sorted(named(drained)) == [
        ("engine_shift", "", "", "harsh", True),
        ("rater_drift", "r7", "", "lenient", True),
    ]


@pytest.mark.parametrize("size", [397, 3001])
def test_live_history_is_the_replays_for_any_batch_size(size):
    reads = Panel(10, 20, 300, gaps={3: (-0.7, 40, 100), 4: (0.7, 200, NEVER)}).frame()
    reads = shifted(shifted(reads, 0.5, 2500, 3500), 0.9, 4500, where=col("item") == "2")
    stream = events(reads.with_columns(seconds=pl.when(rater="r5").then(5).otherwise(60)))
    whole = run(stream)
    assert pages(whole).height == 4 and "rater_fast" in whole.alerts["rule"]
    assert_frame_equal(run(*stream.iter_slices(size)).alerts, whole.alerts, check_exact=True)


def test_the_tests_carry_on_from_redis(stack):
    stream = events(shifted(drifter(), 0.4, 2000))
    store = RedisStore(stack.redis, uuid.uuid4().hex)
    *_, stored = (run(batch, store=store) for batch in stream.iter_slices(5000))  # each by a new worker
    assert_frame_equal(pages(stored), pages(run(stream)))


def test_a_changed_window_is_refused():
    run(events(drifter()), store=(store := MemoryStore()))
    with pytest.raises(StateError, match=r"drift\.window = 300, not 100"):
        run(store=store, drift={"window": 100})


@pytest.mark.parametrize("shuffled", [False, True])
def test_real_essays_dealt_at_random_page_no_rater(shared, shuffled):
    scores = dealt(pl.read_csv(shared / "data/ellipse/scores.csv").drop("source"), 0, 230)
    taken = raterwatch.replay(scores.sample(fraction=1, shuffle=shuffled, seed=0), scale="1-5").snapshot
    assert "rater_drift" not in taken.alerts["rule"] and "rater_bias" in taken.alerts["rule"]


def test_each_planted_habit_has_its_warning_and_no_fair_rater_has_one():
    planted = {"harsh": 0, "lenient": 0, "drifting": 0, "erratic": 1, "central": 1, "fast": 1}
    simulation = Simulation(administrations=1, raters=30, **planted)
    alerts = raterwatch.replay(pl.concat(simulation.events()), scale="1-4").firing.filter(col("rule").is_in(HABITS))
    expected = simulation.planted().select("rater", pl.format("rater_{}", "kind"))
    assert sorted(alerts.select("rater", "rule").rows()) == sorted(expected.rows())


def test_missing_seeded_responses_is_a_warning():
    reads = Panel(11, 4, 15).frame().with_columns(score=2)
    experts = events(reads.with_columns(score=2 + ((col("rater") == "r1") & (col("number") < 9)))).filter(role=1)
    taken = run(events(reads), experts.with_columns(role=pl.lit(102, pl.Int8), rater=pl.lit("")))
    assert taken.alerts.filter(col("cleared").is_null()).select("rule", "rater", "value", "n").rows() == [
        ("rater_accuracy", "r1", pytest.approx(0.6), 15)
    ]


@pytest.mark.parametrize(("miss", "fires"), [(1, False), (19, False), (20, True)])
def test_a_seeded_miss_is_a_share_of_its_own_items_scale(miss, fires):
    reads = Panel(11, 1, 15, items=1).frame().with_columns(score=60 + miss)
    experts = events(reads.with_columns(score=60)).filter(role=1)
    experts = experts.with_columns(role=pl.lit(102, pl.Int8), rater=pl.lit(""))
    taken = run(experts, events(reads).filter(role=1), items={"0": {"scale": "0-100"}})
    assert taken.alerts.select("rule", "value").rows() == [("rater_accuracy", miss)] * fires


def test_gaps_and_habits_match_numpy_in_any_order():
    reads = Panel(12, 5, 80, items=2).frame()
    reads = reads.with_columns(seconds=np.random.default_rng(0).uniform(5, 90, reads.height))
    taken = counted(*events(reads).sample(fraction=1, shuffle=True, seed=0).iter_slices(300))
    own, others = reads.filter(rater="r0"), reads.filter(col("rater") != "r0")
    lines = {item: np.polyfit(part["machine"], part["score"], 1) for (item,), part in others.group_by("item")}
    gaps = [read["score"] - np.polyval(lines[read["item"]], read["machine"]) for read in own.iter_rows(named=True)]
    found = taken.reads("r0").cast({"time": pl.Int64})
    assert found["residual"].to_list() == pytest.approx(gaps)
    shown = "time", "response", "item", "score", "machine"
    assert_frame_equal(found.select(shown), own.select(shown))

    def measures(part):
        human, engine, seconds = (part[name].to_numpy() for name in ("score", "machine", "seconds"))
        return np.array([np.std(human - engine, ddof=1), human.std() / engine.std(), np.exp(np.log(seconds).mean())])

    figures = taken.raters.select("peer_gap", "noise_ratio", "spread_ratio", "pace_ratio").row(0)
    assert figures == pytest.approx([np.mean(gaps), *measures(own) / measures(others)], abs=1e-4)


def test_the_rescore_list_is_the_reads_since_the_onset_largest_gap_first():
    taken = (results := counted(events(reads := drifter()))).snapshot
    onset, unflagged = pages(taken)["onset"].item(), min(set(reads["rater"]) - set(taken.alerts["rater"]))
    listed = results.rescore("r7")
    assert sorted(listed["response"]) == sorted(reads.filter(col("time") >= onset, rater="r7")["response"])
    assert listed["residual"].abs().is_sorted(descending=True)
    assert results.rescore(unflagged).is_empty()


def test_a_warning_lists_the_reads_behind_it():
    reads = Panel(13, 1, 300, items=3).frame().with_columns(score=3, machine=3 - 0.5 * (col("item") == "1"))
    assert sorted(counted(events(reads)).rescore("r0")["response"]) == sorted(reads.filter(item="1")["response"])
    reads = reads.with_columns(machine=3 - 0.5 * (col("number") >= 200))
    assert sorted(counted(events(reads)).rescore("r0")["response"]) == sorted(reads.tail(100)["response"])
