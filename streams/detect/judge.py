"""One read after another, through every detector."""

from streams.compiled import Row, Rows, compiled
from streams.count.reads import NONE
from streams.count.table import Pile, enter, has_room, pair_key
from streams.count.wide import add_product
from streams.detect import bias, engine_shift, habits, peers, rater_drift
from streams.detect.episodes import QUIET, RATER_BIAS, RATER_ITEM_BIAS
from streams.detect.state import Settings, State
from streams.scale import UNIT

MOST_EPISODES = 16  # that one read can end


@compiled
def judge(state: State, log: Pile, reads: Rows, scales: Rows, settings: Settings) -> int:
    """Move the state on by READ rows. Returns how many were taken before a table was full."""
    for i in range(len(reads)):
        if not (has_room(state.rater_items, 1) and has_room(state.pools, 1) and has_room(state.members, 1)):
            return i
        if not has_room(log, MOST_EPISODES):
            return i
        if reads[i].rater:
            _judge_read(state, log, reads[i], scales[reads[i].item_number], settings)
    return len(reads)


@compiled
def _judge_read(state: State, log: Pile, read: Row, scale: Row, settings: Settings) -> None:
    number, item, time = int(read.rater), int(read.item_number), read.time
    rater, programme = state.raters[number], state.programme[0]
    paired = read.score != NONE and read.machine != NONE and not read.seeded
    if paired:
        bias.add_to_window(rater, state.windows[number], read.score - read.machine)
    if read.window_only:
        return
    on_item = state.rater_items.rows[enter(state.rater_items, pair_key(number, item))]
    bias.add_to_item(on_item, read)
    habits.add(rater.habits, read, scale)
    habits.add(programme.habits, read, scale)
    rater.reads += not read.void

    silent = time <= programme.silent_until  # a migration has brought the alerts up to then
    if paired:
        _judge_against_peers(state, log, read, scale, settings, silent)
    if silent or read.void:
        return
    if paired:
        n = min(rater.window_n, state.windows.shape[1])
        bias.judge(log, rater.bias_alert, (RATER_BIAS, number, 0), rater.rolling_diff, n, settings.thresholds, time)
        bias.judge(log, on_item.alert, (RATER_ITEM_BIAS, number, item), on_item.diff, on_item.n, scale, time)
    if rater.reads % int(settings.habits.every) == 0:
        habits.judge(log, rater, number, programme.habits, settings.habits, time)


@compiled
def _judge_against_peers(state: State, log: Pile, read: Row, scale: Row, settings: Settings, silent: bool) -> None:
    pool_number = enter(state.pools, pair_key(read.engine, read.item_number))
    member_number = enter(state.members, pair_key(read.rater, pool_number))
    pool, member = state.pools.rows[pool_number], state.members.rows[member_number]
    _add_to_member(member, read.score - read.machine, read.machine)
    if not pool.half:  # an engine's items are dealt into halves 1 and 2 as they appear
        pool.half = 1 + state.engines[read.engine].pools % 2
        state.engines[read.engine].pools += 1

    span = scale.high - scale.low
    machine = min(max(read.machine, scale.low - span), scale.high + span)  # untruncated, it may be anything
    d, m = (read.score - machine) / UNIT, (machine - scale.low) / UNIT
    as_peer = peers.counts_as_peer(pool, member)
    if not silent:
        moved, in_doubt = _test_engine(state, log, read, pool, member, (d, m), scale.bias, settings)
        if moved != pool.moved:  # what peers gave before is no guide to what they give now
            pool.moved = moved
            peers.forget(pool, state.recent[pool_number], state.members.rows)
            rater_drift.acquit_suspects(pool, state.raters, settings.drift.limit)
        _test_rater(state, log, read, pool, member, (d, m), scale.bias, settings.drift, as_peer, in_doubt)
    if as_peer:
        drift = state.raters[read.rater].drift_alert
        if drift.sign != QUIET:  # or the gap that they are paged for would count against their peers
            d -= drift.value
        peers.remember(pool, state.recent[pool_number], state.members.rows, member_number, d, m)
        if pool.baseline.n < settings.engine_shift.baseline_reads:
            peers.add_to_line(pool.baseline, d, m, 1)


@compiled
def _add_to_member(member: Row, d: int, m: int) -> None:
    """The sums behind `peer_gap`."""
    member.n += 1
    add_product(member.m, 1, m)
    add_product(member.d, 1, d)
    add_product(member.mm, m, m)
    add_product(member.md, m, d)


@compiled
def _test_engine(
    state: State, log: Pile, read: Row, pool: Row, member: Row, point: tuple[float, float], bias: float, every: Settings
) -> tuple[int, bool]:
    """Returns the sign of the shift that covers the read's item, and whether that is in doubt."""
    settings, engine = every.engine_shift, state.engines[read.engine]
    counts = pool.raters > every.drift.peers and pool.baseline.n >= min(every.drift.peer_reads, settings.baseline_reads)
    step = engine_shift.Step(0.0, 0.0, 0.0, read.time)
    if counts:
        step = engine_shift.step_of(pool.baseline, point[0], point[1], bias, settings, read.time)
    i = pool.half - 1
    half, half_reads = engine.halves[i], state.programme[0].half_reads
    if counts and half.candidate != read.candidate:  # a candidate's items in a row are one step
        half.candidate = read.candidate
        half_reads[i] += 1
        engine_shift.advance(half.shift, state.raters[read.rater].shares[i], half_reads[i], step, settings.limit, True)
    everywhere, unsettled = engine_shift.of_all_items(engine, settings.limit)
    in_doubt = unsettled > settings.pause

    # An item waits to see whether the rest follow, so that one cause is one alert.
    if everywhere != QUIET:
        engine_shift.rest(pool.shift)
    elif counts:
        engine_shift.advance(pool.shift, member.share, pool.reads, step, settings.item_limit, not in_doubt)
    alone = engine_shift.sign_of(pool.shift)

    whole, own = state.shift_alerts[0], state.shift_alerts[read.item_number]
    if engine_shift.announce(log, whole, 0, read, everywhere, settings.baseline_reads):
        engine_shift.describe(whole.alert, engine.halves[0].shift, engine.halves[1].shift)
    if engine_shift.announce(log, own, int(read.item_number), read, alone, settings.baseline_reads):
        engine_shift.describe(own.alert, pool.shift, pool.shift)
        own.alert.n //= 2
    return everywhere + alone, in_doubt or engine_shift.unsettled(pool.shift, settings.item_limit) > settings.pause


@compiled
def _test_rater(
    state: State,
    log: Pile,
    read: Row,
    pool: Row,
    member: Row,
    point: tuple[float, float],
    bias: float,
    settings: Row,
    as_peer: bool,
    in_doubt: bool,
) -> None:
    others = pool.raters - (member.recent_n > 0)
    if others < settings.peers or pool.recent.n - member.recent_n < settings.peer_reads:
        return
    gap, sd = peers.gap(pool, member, point[0], point[1])
    sd = max(sd, settings.least_sd * bias)  # or a quiet programme would page for trifles
    z = min(max(gap / sd, -settings["clip"]), settings["clip"])
    if as_peer:
        rater_drift.witness(log, pool, state.raters, read, z, settings.limit)
    if in_doubt:  # in a small pool, a rater's test could win the race with the engine's
        return
    number = int(read.rater)
    rater = state.raters[number]
    if read.candidate != rater.step.candidate:
        rater_drift.begin_step(rater, state.candidates[number], read, settings)
        rater_drift.announce(log, rater, number, read.time)
    allowance = settings.allowance * (1 + 1 / others)  # in a small pool, one peer moves the norm
    rater_drift.add_read(rater, gap, z, allowance, max(bias / sd, allowance))
    rater_drift.ask_for_witnesses(pool, rater, number, settings.limit)
