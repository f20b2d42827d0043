"""What a rater's peers have lately given on the same item, for the same engine score."""

import numpy as np

from streams.stats.lanes import Flags, Floats, Indices, Lanes, exact


def line_terms(diff: Floats, machine: Floats) -> dict[str, Floats]:
    """What each read adds to the sums that `fit` takes."""
    return {"d": diff, "m": machine, "dd": diff * diff, "mm": machine * machine, "md": machine * diff}


def fit(
    n: Floats, d: Floats, m: Floats, dd: Floats, mm: Floats, md: Floats, least_slope: float
) -> tuple[Floats, Floats]:
    """The least-squares slope of diff on machine, and the SD about that line. It needs three reads.

    One read's variance is added to the scatter of the engine's scores, so that a constant engine gives no slope.
    """
    dd, mm, md = dd - d * d / n, mm - m * m / n, md - m * d / n
    slope = np.maximum(md / np.maximum(mm + dd / n, 1e-3), least_slope)
    return slope, np.sqrt(np.maximum(dd - slope * md, 0) / (n - 2))


def speakers(lanes: Lanes, rater: Floats, bundle: int) -> Flags:
    """A read speaks for the pool unless its rater gave one of the last few, so that no busy rater becomes the norm.

    Where raters work in bundles, that would leave one read of each. So the first `bundle` reads of a run all
    speak, if their rater gave none of the last few runs. A busy rater has seldom rested so long.
    """
    opens = rater != lanes.previous("rater", rater)
    rested = opens.copy()
    rested[opens] = ~lanes.only(opens).seen("last_runs", rater[opens])
    speaks = ~lanes.seen("last_raters", rater)
    runs, at = lanes.runs(opens)
    early = runs.total("place", np.ones(len(at)), opens[at]) <= bundle
    speaks[at] |= early & (runs.hold("rested", rested[at], opens[at]) > 0)
    return speaks


class Window:
    """For each read, the latest earlier reads of its lane that speak for the pool. A lane is an engine on an item.

    `rater` is a whole number above zero, and `diff` the human's score minus `machine`.
    """

    def __init__(self, lanes: Lanes, rater: Floats, diff: Floats, machine: Floats, speaks: Flags) -> None:
        self._speaks = speaks
        self._lanes, self._size = lanes, lanes.memory["raters"].shape[1]
        self._diff, self._machine = diff, machine
        lines, self._stop = lanes.recall({"raters": rater, "diffs": diff, "machines": machine}, self._speaks)
        raters, self._diffs, self._machines = (line.astype(np.float64) for line in lines)

        # Sorted by rater and then place, a rater's own reads in any window are one slice.
        keys = np.sort(raters.astype(np.int64) << 32 | np.arange(len(raters)))
        self._keys, self._by_rater = keys, keys & 0xFFFFFFFF
        self._rater = rater.astype(np.int64) << 32
        self._asking = np.argsort(self._rater | self._stop)  # a search is far quicker for sorted keys
        self._own_stop = self._find(self._stop)

        # A read stands for its rater until their next one, or until it leaves the window.
        keys = keys[keys >> 32 > 0]
        places, stay = keys & 0xFFFFFFFF, np.minimum(np.diff(keys, append=2**62), self._size)
        size = len(raters) + self._size + 1
        present = np.cumsum(np.bincount(places + 1, minlength=size) - np.bincount(places + stay + 1, minlength=size))
        self.raters: Indices = present[self._stop]  # how many different ones speak

    def residuals(self, anew: Flags) -> tuple[Floats, Floats, Floats]:
        """Each read's gap from its peers' line, the SD about that line, and how many peers' reads drew it.

        gap = diff - (mean diff + slope × (machine - mean machine)); above zero is lenient. The means leave
        out the rater's own reads. Reads before the latest row of `anew` are forgotten. Without peers'
        reads, the gap means nothing.
        """
        spoken = self._lanes.total("spoken", self._speaks, anew) - self._speaks
        n = np.minimum(spoken, self._size)
        start = self._stop - n.astype(np.intp)
        own_start = self._find(start)
        d, m = self._diffs, self._machines
        sums = {name: _between(term, start, self._stop) for name, term in line_terms(d, m).items()}
        slope, sd = fit(np.maximum(n, 3), **sums, least_slope=-np.inf)

        others = n - (self._own_stop - own_start)
        own_d, own_m = (_between(x[self._by_rater], own_start, self._own_stop) for x in (d, m))
        level = (sums["d"] - own_d - slope * (sums["m"] - own_m)) / np.maximum(others, 1)
        return self._diff - level - slope * self._machine, sd, others

    def _find(self, places: Indices) -> Indices:
        found = np.empty_like(places)
        found[self._asking] = np.searchsorted(self._keys, (self._rater | places)[self._asking])
        return found


def _between(values: Floats, start: Indices, stop: Indices) -> Floats:
    sums = np.concatenate(([0], np.cumsum(exact(values))))
    return np.asarray(sums[stop] - sums[start])
