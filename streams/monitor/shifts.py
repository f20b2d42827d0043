"""`engine_shift`: raters as a whole have moved against an engine, compared with its first reads on each item."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streams.monitor import rules
from streams.monitor.evidence import Evidence, Memories, Subjects, turns
from streams.monitor.programme import EngineShift, Programme
from streams.stats import drift
from streams.stats.drift import Alarm, Steps
from streams.stats.lanes import Flags, Floats, Indices, Lanes, by_lane
from streams.stats.peers import fit, line_terms


def judge(
    evidence: Evidence,
    rows: Indices,
    pools: Lanes,
    speaks: Flags,
    pooled: Flags,
    engines: NDArray[np.void],
    memories: Memories,
    programme: Programme,
) -> tuple[Floats, Flags, list[pl.DataFrame]]:
    """For each row of `pools`, the sign of the shift that covers it and whether that is in doubt; and the verdicts.

    `rows` are their places in `evidence`. Only the reads that `speak` for a pool that is large enough count.
    """
    settings = programme.engine_shift
    steps = _steps(evidence, rows, pools, speaks, pooled, programme)
    back = np.argsort(rows)
    back = back[by_lane(evidence.engines.code[rows[back]])]
    lanes = Lanes(evidence.engines.code[rows[back]], engines)
    half = _halves(evidence, pools, engines)[back]
    everywhere = _all_items(evidence, rows[back], lanes, steps[back], half, memories, settings)
    covered, doubted = np.empty_like(half), np.empty_like(speaks)
    covered[back], doubted[back] = everywhere.sign, everywhere.wavers(settings.limit, settings.pause)
    # An item waits to see whether the rest follow, so that one cause is one alert.
    steps = replace(steps, z=drift.bundled(pools, steps, evidence.rater[rows], settings.bundle_limit))
    alone = drift.shift(pools, steps, settings.item_limit, muted=covered != 0, held=doubted)

    whole = Subjects([""], np.zeros_like(evidence.items.code))
    verdicts = [
        *_verdicts(evidence, rows[back], lanes, everywhere, whole, "", memories, settings),
        *_verdicts(evidence, rows, pools, alone, evidence.items, "item", memories, settings),
    ]
    return covered + alone.sign, doubted | alone.wavers(settings.item_limit, settings.pause), verdicts


def _steps(
    evidence: Evidence, rows: Indices, pools: Lanes, speaks: Flags, pooled: Flags, programme: Programme
) -> Steps:
    """Each read's gap from the baseline, which stops learning so that a lasting shift never becomes the norm.

    Humans outscore a narrow engine on able candidates, so an abler cohort would look like a shift. The
    baseline is therefore a line, and the gap is the move in engine points that would explain the read.
    """
    settings, bias = programme.engine_shift, evidence.bias[rows]
    d, m = evidence.diff[rows], evidence.machine[rows]
    n = pools.earlier("count", speaks)
    learns = speaks & (n < settings.baseline_reads)
    counts = speaks & pooled & (n >= programme.drift.peer_reads)
    n = np.clip(n, 3, settings.baseline_reads)
    sums = {name: pools.earlier(name, term * learns) for name, term in line_terms(d, m).items()}
    slope, sd = fit(n, **sums, least_slope=0)  # a flatter line would hide part of a shift
    gap = (d - (sums["d"] + slope * (m * n - sums["m"])) / n) / (1 + slope) * counts
    sd = np.maximum(sd / (1 + slope), bias)
    allowance = np.maximum(settings.allowance, settings.share_of_bias * bias / sd) * counts
    z = np.clip(gap / sd, -settings.clip, settings.clip)
    return Steps(z, allowance, gap, counts.astype(float), evidence.time[rows])


def _halves(evidence: Evidence, pools: Lanes, engines: NDArray[np.void]) -> Floats:
    """Deal each engine's items, as they first appear, into halves 1 and 2."""
    dealt, engine = pools.memory["half"], np.zeros(len(evidence.pools.names), np.intp)
    engine[evidence.pools.code] = evidence.engines.code
    new = np.flatnonzero(dealt == 0)
    new = new[by_lane(engine[new])]
    dealt[new] = Lanes(engine[new], engines).earlier("items", np.ones(len(new))) % 2 + 1
    return pools.stored("half")


def _all_items(
    evidence: Evidence,
    rows: Indices,
    lanes: Lanes,
    steps: Steps,
    half: Floats,
    memories: Memories,
    settings: EngineShift,
) -> Alarm:
    """Both halves of the items must have moved, which no one item can bring about."""
    alarms = []
    for number in 1, 2:
        memory = memories.open(f"half-{number}", evidence.engines)
        own = (half == number) & (steps.reads > 0)
        candidate = evidence.candidate[rows[own]]
        own[own] = candidate != Lanes(lanes.lane[own], memory).previous("candidate", candidate)  # one step each
        taken = own.copy()
        taken[lanes.first] = True  # as an empty step, so that every row has a state to go by
        at = np.flatnonzero(taken)
        cut, real = steps[at].only(own[at]), np.flatnonzero(own[at])
        rater = evidence.rater[rows[own]]
        cut.z[real] = drift.bundled(Lanes(lanes.lane[own], memory), cut[real], rater, settings.bundle_limit)
        alarm = drift.shift(Lanes(lanes.lane[at], memory), cut, settings.limit)
        alarms.append(alarm[np.cumsum(taken) - 1])
    return drift.both(*alarms)


def _verdicts(
    evidence: Evidence,
    rows: Indices,
    lanes: Lanes,
    alarm: Alarm,
    subjects: Subjects,
    by: str,
    memories: Memories,
    settings: EngineShift,
) -> list[pl.DataFrame]:
    """One alert for a subject, whichever engine moved. It also clears once a steady engine has taken over."""
    fell = turns(lanes, alarm.sign, evidence.moment[rows]) & (alarm.sign == 0)
    memory = memories.open(f"shifts-{by or 'all'}", subjects)
    if not (alarm.sign.any() or memory["sign"].any()):
        return []
    order = np.argsort(rows)
    order = order[by_lane(subjects.code[rows[order]])]
    alarm, rows, lanes = alarm[order], rows[order], Lanes(subjects.code[rows[order]], memory)
    fires = alarm.sign != 0
    telling = fires | fell[order] | (lanes.total("quiet", ~fires, fires) == settings.baseline_reads)
    alarm, rows, lanes = alarm[telling], rows[telling], lanes.only(telling)
    changed = alarm.sign != lanes.previous("sign", alarm.sign)
    return [rules.sequential("engine_shift", *evidence.told(alarm, rows, lanes, changed, by))]
