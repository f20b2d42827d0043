from itertools import groupby

import numpy as np
import polars as pl
import pytest

from streams.stats.lanes import Lanes, by_lane
from streams.stats.peers import Window, speakers


def in_batches(lane, size, step):
    """Apply `step(lanes_of_a_batch, its_rows)` batch by batch, and put the results back in order."""
    parts = [start + by_lane(lane[start : start + size]) for start in range(0, len(lane), size)]
    return np.concatenate([step(lane[rows], rows) for rows in parts])[np.argsort(np.concatenate(parts))]


def test_cusum_gives_the_sums_printed_by_nist(shared):
    table = pl.read_csv(shared / "data/worked_examples/cusum.csv")
    lanes, gap = Lanes(np.zeros(table.height, int), {"hi": np.zeros(1), "lo": np.zeros(1)}), table["x"].to_numpy() - 325
    high, low = lanes.cusum("hi", gap - 0.3175), lanes.cusum("lo", -gap - 0.3175)
    assert high == pytest.approx(table["s_hi_printed"].to_numpy(), abs=0.0051)
    assert low == pytest.approx(table["s_lo_printed"].to_numpy(), abs=0.0051)
    assert table["t"][int(np.argmax(np.maximum(high, low) > 4.1959))] == 14


@pytest.mark.parametrize("size", [1, 7, 600])
@pytest.mark.parametrize("cap", [3, np.inf])
def test_cusums_of_interleaved_series_match_a_plain_loop(size, cap):
    rng = np.random.default_rng(size)
    lane, steps = rng.integers(5, size=600), rng.integers(-9, 9, 600) / 4
    heights, expected = [0] * 5, []
    for own, step in zip(lane, steps, strict=True):
        heights[own] = min(cap, max(0, heights[own] + step))
        expected.append(heights[own])
    memory = {"s": np.zeros(5)}
    assert (
        in_batches(lane, size, lambda own, rows: Lanes(own, memory).cusum("s", steps[rows], cap)).tolist() == expected
    )


@pytest.mark.parametrize("size", [1, 13, 400])
def test_overflow_matches_a_plain_loop(size):
    rng = np.random.default_rng(size)
    lane, steps, anew = rng.integers(3, size=400), rng.integers(-8, 12, 400) / 4, rng.random(400) < 0.2
    heights, expected, memory = [0] * 3, [], {"s": np.zeros(3)}
    for own, step, again in zip(lane, steps, anew, strict=True):
        reached = max(0, step + (0 if again else heights[own]))
        heights[own] = min(reached, 2)
        expected.append(reached - heights[own])
    found = in_batches(lane, size, lambda own, rows: Lanes(own, memory).overflow("s", steps[rows], anew[rows], 2))
    assert found.tolist() == expected


@pytest.mark.parametrize("size", [1, 13, 400])
def test_peers_window_matches_a_plain_loop(size):
    rng = np.random.default_rng(size)
    lane, rater = rng.integers(2, size=400), np.repeat(rng.integers(1, 9, 400), rng.choice([1, 1, 9], 400))[:400] * 1.0
    machine = rng.integers(0, 24, 400) / 8
    diff, anew = machine / 4 + rng.integers(-8, 8, 400) / 8, rng.random(400) < 0.02
    memory = {name: np.zeros((2, 30)) for name in ("raters", "diffs", "machines")}
    memory |= {"last_raters": np.zeros((2, 2)), "last_runs": np.zeros((2, 4))}
    memory |= {name: np.zeros(2) for name in ("spoken", "rater", "place", "rested")}

    def step(own, rows):
        lanes = Lanes(own, memory)
        window = Window(lanes, rater[rows], diff[rows], machine[rows], speakers(lanes, rater[rows], 3))
        return np.column_stack([window.raters, *window.residuals(anew[rows])])

    found, checked = in_batches(lane, size, step), 0
    reads, spoken, since = [[], []], [[], []], [0, 0]
    for i, own in enumerate(lane):
        since[own] = i if anew[i] else since[own]
        window = [j for j in spoken[own][-30:] if j >= since[own]]
        others = [j for j in window if rater[j] != rater[i]]
        assert found[i, [0, 3]].tolist() == [len(set(rater[spoken[own][-30:]])), len(others)]
        if len(others) > 10:
            (mm, md), (_, dd) = np.cov(machine[window], diff[window], bias=True)
            slope = md / (mm + dd / len(window))
            assert found[i, 1] == pytest.approx(
                diff[i] - diff[others].mean() - slope * (machine[i] - machine[others].mean())
            )
            line = np.polyval(np.polyfit(machine[window], diff[window], 1), machine[window])
            assert found[i, 2] == pytest.approx((diff[window] - line).std(ddof=2), rel=0.05)
            checked += 1
        runs = [(who, len(list(run))) for who, run in groupby([*reads[own], rater[i]])]
        if rater[i] not in reads[own][-2:] or (runs[-1][1] <= 3 and rater[i] not in dict(runs[-5:-1])):
            spoken[own].append(i)
        reads[own].append(rater[i])
    assert checked > 150
