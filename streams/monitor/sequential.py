"""The two rules that page, `engine_shift` and `rater_drift`: from a batch's reads to their verdicts.

A test takes a read at the moment when it gains an engine score. So repeats, corrections
and a second engine's scores are never new evidence.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from streams.monitor import rules, shifts, state
from streams.monitor.evidence import Evidence, Memories, Subjects, turns
from streams.monitor.programme import Programme
from streams.stats import drift
from streams.stats.lanes import Floats, Indices, Lanes, by_lane
from streams.stats.peers import Window, speakers
from streams.store.interface import Store, Writes


@dataclass(frozen=True)
class Gaps:
    """The reads that had enough peers to be judged, in order."""

    rows: Indices
    gap: Floats  # from what peers give, in points
    sd: Floats
    peers: Indices


def judge(store: Store, writes: Writes, reads: pl.DataFrame, programme: Programme) -> list[pl.DataFrame]:
    """Move the tests on by the reads of `Versions`, and return the verdicts at which an alert changes."""
    if (evidence := Evidence.of(reads, programme)) is None:
        return []
    memories = Memories(store, state.layouts(programme))
    gaps, verdicts = _against_engine(evidence, memories, programme)
    verdicts.append(_against_peers(evidence, gaps, memories, programme))
    memories.write(writes)
    return verdicts


def _against_engine(evidence: Evidence, memories: Memories, programme: Programme) -> tuple[Gaps, list[pl.DataFrame]]:
    settings = programme.drift
    engines, pools = memories.open("engines", evidence.engines), memories.open("pools", evidence.pools)
    # A read from before an alert last rose or fell comes from a partition that lags. It would undo that news.
    settled = np.maximum(engines["turned"][evidence.engines.code], pools["turned"][evidence.pools.code])
    order = by_lane(evidence.pools.code)
    order = order[~evidence.precedes(settled)[order]]
    lanes = Lanes(evidence.pools.code[order], pools)
    rater = evidence.rater[order]
    speaks = speakers(lanes, rater, settings.bundle)
    window = Window(lanes, rater, evidence.diff[order], evidence.machine[order], speaks)
    pooled = window.raters > settings.peers
    moved, doubted, verdicts = shifts.judge(evidence, order, lanes, speaks, pooled, engines, memories, programme)

    # What peers gave before the engine moved is no guide to what they give now.
    gap, sd, others = window.residuals(anew=moved != lanes.previous("moved", moved))
    # Nor is anyone judged while the engine may be moving: in a small pool a rater's test could win that race.
    judged = np.flatnonzero(pooled & ~doubted & (others >= settings.peer_reads))
    judged = judged[np.argsort(order[judged])]
    return Gaps(order[judged], gap[judged], sd[judged], window.raters[judged] - 1), verdicts


def _against_peers(evidence: Evidence, gaps: Gaps, memories: Memories, programme: Programme) -> pl.DataFrame:
    settings, memory = programme.drift, memories.open(state.DRIFTS.name, evidence.raters)
    order = by_lane(evidence.raters.code[gaps.rows])
    order = order[~evidence.precedes(memory["turned"][evidence.raters.code])[gaps.rows[order]]]
    rows, gap = gaps.rows[order], gaps.gap[order]
    lanes = Lanes(evidence.raters.code[rows], memory)
    sd = np.maximum(
        gaps.sd[order], settings.least_sd * evidence.bias[rows]
    )  # or a quiet programme would page for trifles
    allowance = settings.allowance * (1 + 1 / gaps.peers[order])  # in a small pool, one peer moves the norm
    terms = {
        "reads": np.ones_like(gap),
        "gap": gap,
        "z": np.clip(gap / sd, -settings.clip, settings.clip),
        "allowance": allowance,
        "tolerance": np.maximum(evidence.bias[rows] / sd, allowance),
    }

    # A run of reads of one candidate is one step, taken when the next run opens. A return to them adds nothing.
    candidate = evidence.candidate[rows]
    opens = candidate != lanes.previous("candidate", candidate)
    runs = lanes.only(opens)
    returns = runs.seen("candidates", candidate[opens])
    reads, gap, z, allowance, tolerance = (
        lanes.previous(f"closed_{name}", lanes.total(f"open_{name}", term, opens))[opens]
        for name, term in terms.items()
    )
    time = runs.previous("time", evidence.time[rows[opens]])
    bundle = runs.previous("open_bundle", _bundles(evidence, memories, settings.bundle)[rows[opens]])
    taken = (reads > 0) & (runs.previous("returns", returns) == 0)
    lanes, rows, reads = runs.only(taken), rows[opens][taken], reads[taken]
    steps = drift.Steps(z[taken] / reads, allowance[taken] / reads, gap[taken], reads, time[taken])
    variance = drift.variance(lanes, steps, settings.correlation, settings.variance_prior)
    cut = drift.bundled(lanes, steps, bundle[taken], settings.bundle_limit, variance)
    alarm = drift.rater(
        lanes, steps, cut, variance, tolerance[taken] / reads, settings.limit, settings.sigmas, settings.gap_prior
    )
    changed = turns(lanes, alarm.sign, evidence.moment[rows])
    return rules.sequential("rater_drift", *evidence.told(alarm, rows, lanes, changed, "rater"))


def _bundles(evidence: Evidence, memories: Memories, size: int) -> Floats:
    """Number the runs of reads by one rater. A long run is several, so that a rater who works alone can be paged."""
    stream = Subjects([""], np.zeros_like(evidence.raters.code))
    lanes = Lanes(stream.code, memories.open("bundles", stream))
    opens = evidence.rater != lanes.previous("rater", evidence.rater)
    runs, at = lanes.runs(opens)
    opens[at] = (runs.total("place", np.ones(len(at)), opens[at]) - 1) % size == 0
    return lanes.total("count", opens)
