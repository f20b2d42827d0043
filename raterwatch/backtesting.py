"""How often the drift test would page a fair rater of this programme, and how soon it would notice a shift.

The programme's own reads are dealt to its raters at random, which makes all of them fair.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec.structs import replace

from streams.compiled import Rows
from streams.count.reads import NONE
from streams.count.table import Pile
from streams.detect.detector import judge_all
from streams.detect.episodes import EPISODE, RATER_DRIFT
from streams.detect.evidence import JUDGED, REASONS
from streams.detect.state import Settings, State
from streams.errors import InputError
from streams.events.text import HOUR
from streams.monitor.replica import Replica

LIMITS = (6.0, 8.0, 10.0, 12.0, 14.0)
FAIR_READS, SHIFTED_READS = 2_000_000, 400_000  # dealt for each limit, in as many deals as that takes
MOST_DEALS = 200
SPELL, EVERY = 100, 1000  # a planted shift lasts so many of a rater's candidates, and comes once in so many


@dataclass(frozen=True)
class Backtest:
    """`limits` has a row for each value of `drift.limit`. Each rate has a 95% interval, as `_low` and `_high`."""

    reads: int
    raters: int
    weeks: float | None
    deals: int
    shifts: int  # planted, each of one SD
    limits: pl.DataFrame

    def to_dict(self) -> dict[str, object]:
        """The figures for the settings in force stand at the top level too."""
        in_force = self.limits.filter("in_force").drop("in_force").row(0, named=True)
        return vars(self) | in_force | {"limits": self.limits.to_dicts()}


def run(replica: Replica, seed: int = 0) -> Backtest:
    history, rng = _History(replica), np.random.default_rng(abs(seed))
    history.check()
    in_force, size = replica.config.drift.limit, len(history.reads)
    limits = sorted({*LIMITS, in_force})
    pages, delays = dict.fromkeys(limits, 0), {limit: list[float]() for limit in limits}
    deals, shifted_deals = (
        min(math.ceil(wanted / size), MOST_DEALS) for wanted in (FAIR_READS, SHIFTED_READS * history.traits)
    )
    for _ in range(deals):
        reads = history.deal(rng)
        for limit in limits:
            pages[limit] += len(history.pages(reads, limit))
    for _ in range(shifted_deals):
        spells = history.plant(reads := history.deal(rng), rng)
        for limit in limits:
            delays[limit] += _delays(spells, history.pages(reads, limit))

    weeks = np.ptp(history.reads["time"]) / (7 * 24 * HOUR) if replica.timed else 0
    rows = [
        {"limit": limit, "in_force": limit == in_force, "false_pages": pages[limit]}
        | _rate("false_pages_per_1000_reads", pages[limit], deals * size / 1000)
        | _rate("false_pages_per_week", pages[limit], deals * weeks)
        | _median("median_reads_to_notice", delays[limit])
        | {"config": f"drift.limit = {limit:g}"}
        for limit in limits
    ]
    table = pl.DataFrame(rows).cast({pl.Null: pl.Float64})
    return Backtest(size, len(history.raters), float(weeks) or None, deals, len(delays[in_force]), table)


class _History:
    """The named raters' scored reads, in time order."""

    def __init__(self, replica: Replica) -> None:
        self._config, self._names = replica.config, replica.counter.names
        timeline = replica.detector.updated_timeline()
        reads, self._members = timeline.with_groups(timeline.order)
        self.reads = reads[(reads["rater"] > 0) & (reads["score"] != NONE)]
        self.raters = np.unique(self.reads["rater"])
        # A rater's reads of one candidate go together. `_units` has one key for each such set.
        self._units, self._unit = np.unique(_keys(self.reads, "rater"), return_inverse=True)
        self._partners_unit = np.searchsorted(self._units, _keys(self.reads, "partner")).clip(max=len(self._units) - 1)
        _, first, self._candidate = np.unique(self._units >> 32, return_index=True, return_inverse=True)
        self.traits = round(len(self.reads) / max(len(self._units), 1))  # the reads in a set
        self._seat = np.arange(len(self._units)) - first[self._candidate]

    def check(self) -> None:
        """A test that judges nothing would seem to have no false pages."""
        if not len(self.raters):
            raise InputError("no human score says who gave it, so there are no raters to deal the reads to")
        state, _ = self._judge(self.reads, self._config.drift.limit)
        if not (counts := state.programme["drift_reads"][0])[JUDGED]:
            raise InputError(f"the drift test can judge none of these reads: {REASONS[counts.argmax()]}")

    def deal(self, rng: np.random.Generator) -> Rows:
        """A candidate's readers go round the raters from a random start, by a stride that keeps them distinct."""
        count, candidates = len(self.raters), self._candidate[-1] + 1
        strides = np.flatnonzero(np.gcd(np.arange(count), count) == 1)
        start, stride = rng.integers(count, size=candidates), rng.choice(strides, candidates)
        drawn = self.raters[(start[self._candidate] + self._seat * stride[self._candidate]) % count]
        reads: Rows = self.reads.copy()
        reads["rater"], reads["partner"] = drawn[self._unit], drawn[self._partners_unit] * (reads["partner"] > 0)
        return reads

    def plant(self, reads: Rows, rng: np.random.Generator) -> list[tuple[int, int, Rows]]:
        """Shift some spells of reads by one SD. Returns each one's rater, sign and times."""
        spells, sd = [], self._sds()
        by_rater, by_partner = (np.argsort(reads[role], kind="stable") for role in ("rater", "partner"))
        for rater, own, beside in zip(
            self.raters,
            _split(reads["rater"], by_rater, self.raters),
            _split(reads["partner"], by_partner, self.raters),
            strict=True,
        ):
            length = min(SPELL * self.traits, len(own) // 2)
            every = EVERY * self.traits
            for start in range(length // 2 + rng.integers(every), len(own) - length, every) if length else ():
                spell, sign = own[start : start + length], int(rng.choice([-1, 1]))
                others = beside[slice(*np.searchsorted(beside, spell[[0, -1]]))]
                reads["score"][spell] += sign * sd[spell]
                for field in "partner_score", "coread_total":
                    reads[field][others] += sign * sd[others]
                spells.append((rater, sign, reads["time"][spell]))
        return spells

    def pages(self, reads: Rows, limit: float) -> pl.DataFrame:
        state, log = self._judge(reads, limit)
        cleared, standing = log.used[1:][log.used["rule"][1:] == RATER_DRIFT], state.raters["drift_alert"]
        alerts = np.concatenate([cleared["alert"], standing])
        rater = np.append(cleared["rater"], np.arange(len(standing)))
        return pl.DataFrame({"rater": rater, "sign": alerts["sign"].copy(), "raised": alerts["raised"].copy()}).filter(
            pl.col("sign") != 0
        )

    def _judge(self, reads: Rows, limit: float) -> tuple[State, Pile]:
        config = replace(self._config, drift=replace(self._config.drift, limit=limit))
        return judge_all(State.blank(config), Pile.of(EPISODE), reads, self._members, self._names, Settings.of(config))

    def _sds(self) -> Rows:
        """For each read, its item's SD of differences from the engine or, without one, from another person."""
        reads = self.reads
        other = np.where(
            reads["seeded"], reads["expert"], np.where(reads["coreaders"] > 0, reads["partner_score"], NONE)
        )
        sides = pl.DataFrame(
            {
                "item": reads["item_number"].copy(),
                "score": reads["score"].copy(),
                "engine": reads["machine"].copy(),
                "other": other,
            }
        )
        sds = ((pl.col("score") - pl.col(name).replace(NONE, None)).std().over("item") for name in ("engine", "other"))
        return sides.select(pl.coalesce(*sds, 0).cast(pl.Int64)).to_series().to_numpy()


def _keys(reads: Rows, role: str) -> Rows:
    return np.asarray(reads["candidate"].astype(np.int64) << 32 | reads[role])


def _split(values: Rows, order: Rows, wanted: Rows) -> Iterator[Rows]:
    """The places of each wanted value. `order` sorts the values."""
    ordered = values[order]
    return (
        order[start:stop]
        for start, stop in zip(*(np.searchsorted(ordered, wanted, side) for side in ("left", "right")), strict=True)
    )


def _delays(spells: list[tuple[int, int, Rows]], pages: pl.DataFrame) -> list[float]:
    """The reads of each spell up to its page. A spell with none counts as endless."""
    raised = {(rater, sign): times for rater, sign, times in pages.group_by("rater", "sign").agg("raised").iter_rows()}
    found = []
    for rater, sign, times in spells:
        within = [time for time in raised.get((rater, sign), ()) if times[0] <= time <= times[-1]]
        found.append(float(np.searchsorted(times, min(within), "right")) if within else math.inf)
    return found


def _rate(name: str, count: int, exposure: float) -> dict[str, float | None]:
    """With Byar's interval for a Poisson count."""

    def bound(n: int, z: float) -> float:
        return n * (1 - 1 / (9 * n) + z / (3 * math.sqrt(n))) ** 3 if n else 0.0

    values = {name: count, f"{name}_low": bound(count, -1.96), f"{name}_high": bound(count + 1, 1.96)}
    return {key: float(value / exposure) if exposure else None for key, value in values.items()}


def _median(name: str, delays: list[float]) -> dict[str, float | None]:
    """With the interval of its ranks. It is undefined if the spells were too short to be noticed."""
    reach = 0.98 / math.sqrt(max(len(delays), 4))
    values = np.quantile(delays or [math.inf], [0.5, 0.5 - reach, 0.5 + reach], method="nearest")
    return {
        name + end: None if value == math.inf else float(value)
        for end, value in zip(("", "_low", "_high"), values, strict=True)
    }
