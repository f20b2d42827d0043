"""Running statistics of many interleaved series at once, which carry on from one batch to the next."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Memory = Mapping[str, Floats] | NDArray[np.void]  # named arrays, with a row for each series

_GRID = 2.0**16
_SHALLOW = 8  # up to this depth, a pass for each place back is far quicker than a window for each row


def exact(values: ArrayLike) -> Floats:
    """Round to a binary grid, on which sums are exact, and so the same however a stream is cut into batches."""
    grid = np.multiply(values, _GRID, dtype=np.float64)
    np.rint(grid, out=grid)
    grid *= 1 / _GRID
    return grid


def by_lane(lane: Indices) -> Indices:
    """The order that brings each lane's rows together, and keeps their own order."""
    return np.argsort(lane.astype(np.min_scalar_type(lane.max(initial=0))), kind="stable")  # narrow keys sort by radix


class Lanes:
    """Rows in runs, one run for each series. `lane` is each row's series, which is its row of `memory`.

    Each method starts from what `memory` holds under `name`, and leaves there what the next batch needs.

    >>> memory = {"sum": np.array([10.0, 0.0])}
    >>> Lanes(np.array([0, 0, 1]), memory).total("sum", [1, 2, 5]), memory["sum"]
    (array([11., 13.,  5.]), array([13.,  5.]))
    """

    def __init__(self, lane: Indices, memory: Memory) -> None:
        self.lane, self.memory = lane, memory
        self.first = np.flatnonzero(np.diff(lane, prepend=-1))
        self.lengths = np.diff(self.first, append=len(lane))
        self.last = self.first + self.lengths - 1
        self._own = lane[self.first]

    def only(self, rows: Flags) -> "Lanes":
        return Lanes(self.lane[rows], self.memory)

    def runs(self, opens: Flags) -> tuple["Lanes", Indices]:
        """Without the runs of one row, for speed; and the rows kept. A lane's last run stays, as it may yet go on."""
        kept = ~(opens & np.roll(opens, -1))
        kept[self.last] = True
        at = np.flatnonzero(kept)
        return Lanes(self.lane[at], self.memory), at

    def stored(self, name: str) -> Floats:
        """What each row's lane holds now."""
        return np.asarray(self.memory[name][self.lane])

    def total(self, name: str, values: ArrayLike, anew: Flags | None = None) -> Floats:
        """The running sum, which begins again at each row of `anew`."""
        terms = exact(values)
        carried = self.memory[name][self._own]
        terms[self.first] += carried if anew is None else carried * ~anew[self.first]
        return self._keep(name, self._sums(terms, self.first if anew is None else self._with_firsts(anew)))

    def earlier(self, name: str, values: ArrayLike) -> Floats:
        """The sum of the rows before each one."""
        carried = self.memory[name][self._own]
        return self._shifted(self.total(name, values), carried)

    def previous(self, name: str, values: ArrayLike) -> Floats:
        """The value of the row before each one."""
        carried = self.memory[name][self._own]
        return self._shifted(self._keep(name, np.asarray(values, np.float64)), carried)

    def hold(self, name: str, values: ArrayLike, when: Flags) -> Floats:
        """The value of the latest row of `when`."""
        held = np.array(values, np.float64)
        held[self.first] = np.where(when[self.first], held[self.first], self.memory[name][self._own])
        marks = self._with_firsts(when)
        return self._keep(name, np.repeat(held[marks], np.diff(marks, append=len(held))))

    def cusum(self, name: str, steps: ArrayLike, cap: float = np.inf) -> Floats:
        """Page's cumulative sum, with a ceiling: S = min(cap, max(0, S before + step)).

        Without the ceiling, a long shift would take as long again to be forgotten.
        """
        terms = exact(steps)
        terms[self.first] += self.memory[name][self._own]
        walk = self._sums(terms, self.first)
        # Set each lane below all before it, and one running minimum serves for all.
        drop = np.repeat(np.arange(len(self.first)) * np.floor(walk.min(initial=0)), self.lengths)
        heights = walk - np.minimum(np.minimum.accumulate(walk + drop) - drop, 0)
        if (over := heights > cap).any():
            rows = np.repeat(np.logical_or.reduceat(over, self.first), self.lengths)
            heights[rows] = _bounded(terms[rows], np.diff(self.lane[rows], prepend=-1) != 0, cap)
        return self._keep(name, heights)

    def overflow(self, name: str, steps: ArrayLike, anew: Flags, cap: float) -> Floats:
        """What the ceiling cuts off each step of a `cusum` that begins again at each row of `anew`."""
        terms, carried, starts = exact(steps), self.memory[name][self._own] * ~anew[self.first], anew.copy()
        starts[self.first] = True
        terms[self.first] += carried
        heights = self._keep(name, _bounded(terms, starts, cap))
        return np.maximum(np.roll(heights, 1) * ~starts + terms - cap, 0)

    def recall(self, names: Mapping[str, Floats], kept: Flags) -> tuple[list[Floats], Indices]:
        """For each name, the values of the `kept` rows, each lane's behind the latest that it remembers.

        Also returns each row's place there: what lies before that place came before the row.
        """
        depth = self.memory[next(iter(names))].shape[1]
        places = np.cumsum(kept) - kept + np.repeat(np.arange(1, len(self.first) + 1) * depth, self.lengths)
        old, new = (ends[:, None] + np.arange(-depth, 0) for ends in (places[self.first], (places + kept)[self.last]))
        lines = []
        for name, values in names.items():
            line = np.empty(old.size + np.count_nonzero(kept), self.memory[name].dtype)
            line[old], line[places[kept]] = self.memory[name][self._own], values[kept]
            self.memory[name][self._own] = line[new]
            lines.append(line)
        return lines, places

    def seen(self, name: str, values: Floats) -> Flags:
        """Whether each value is among the latest that its lane remembers."""
        depth = self.memory[name].shape[1]
        if not len(values):
            return np.zeros(0, bool)
        (line,), places = self.recall({name: values}, np.ones(len(values), bool))
        if depth <= _SHALLOW:
            found = np.zeros(len(line), bool)
            for back in range(1, depth + 1):
                found[back:] |= line[back:] == line[:-back]
            return found[places]
        recent = np.lib.stride_tricks.sliding_window_view(line, depth)[places - depth]
        return np.asarray((recent == line[places, None]).any(axis=1))

    def _shifted(self, values: Floats, carried: Floats) -> Floats:
        shifted = np.empty_like(values)
        shifted[1:] = values[:-1]
        shifted[self.first] = carried
        return shifted

    def _with_firsts(self, rows: Flags) -> Indices:
        rows = rows.copy()
        rows[self.first] = True
        return np.flatnonzero(rows)

    def _keep(self, name: str, values: Floats) -> Floats:
        self.memory[name][self._own] = values[self.last]
        return values

    @staticmethod
    def _sums(terms: Floats, starts: Indices) -> Floats:
        """Take each run's total off the next run's first term, so that no sum outgrows its own run."""
        terms = terms.copy()
        terms[starts[1:]] -= np.add.reduceat(terms, starts)[:-1]
        return np.cumsum(terms)


def _bounded(steps: Floats, start: Flags, cap: float) -> Floats:
    """The walk between 0 and `cap`, by doubling: two steps of the form clip(S + a, low, high) make one."""
    steps, begun = steps.copy(), np.clip(steps, 0, cap)
    low, high = np.where(start, begun, 0), np.where(start, begun, cap)
    reach = 1
    while (low < high).any():
        move, floor, ceiling = steps[reach:], low[reach:], high[reach:]
        low[reach:], high[reach:] = [np.clip(bound[:-reach] + move, floor, ceiling) for bound in (low, high)]
        steps[reach:] = move + steps[:-reach]
        reach *= 2
    return low
