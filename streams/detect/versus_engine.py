"""A read beside the engine's score: first the test of the engine, and then the evidence on the rater."""

from streams.compiled import Row, Rows, compiled
from streams.count.table import Pile, enter, pair_key
from streams.count.wide import add_product
from streams.detect import engine_shift, groups, peers, rater_drift, support
from streams.detect.coreads import paged_gap
from streams.detect.episodes import QUIET
from streams.detect.evidence import ENGINE_IN_DOUBT, FEW_PEERS, JUDGED, OWN_GROUP, TOO_EARLY, Evidence, in_sds, missing
from streams.detect.state import Settings, State
from streams.scale import UNIT


@compiled
def take(
    state: State, log: Pile, read: Row, members: Rows, scale: Row, settings: Settings, silent: bool
) -> tuple[Evidence, int]:
    """Returns the evidence, and the number of the read's pool."""
    pool_number = enter(state.pools, pair_key(read.engine, read.item_number))
    member_number = enter(state.members, pair_key(read.rater, pool_number))
    pool, member = state.pools.rows[pool_number], state.members.rows[member_number]
    _add_to_member(member, read.score - read.machine, read.machine)
    if not pool.half:  # an engine's items are dealt into halves 1 and 2 as they appear
        pool.half = 1 + state.engines[read.engine].pools % 2
        state.engines[read.engine].pools += 1

    span = scale.high - scale.low
    machine = min(max(read.machine, scale.low - span), scale.high + span)  # untruncated, it may be anything
    offset, doubt = groups.allow_for(state.groups, state.rater_groups, read, members)
    d, m = (read.score - machine) / UNIT - offset / scale.weight, (machine - scale.low) / UNIT
    as_peer, found = peers.counts_as_peer(pool, member), missing(TOO_EARLY)
    if not silent:
        moved, in_doubt = _test_engine(state, log, read, pool, member, (d, m), scale.bias, settings)
        if moved != pool.moved:  # what peers gave before is no guide to what they give now
            pool.moved = moved
            peers.forget(pool, state.recent[pool_number], state.members.rows)
            support.acquit_suspects(pool, state.raters, settings.drift.limit)
        found = _from_peers(pool, member, (d, m), scale.bias, doubt, settings.drift)
        if found.sd and as_peer:
            _witness(log, pool, state.raters, read, in_sds(found.gap, found.sd, settings.drift), settings.drift.limit)
        if found.sd and as_peer and not in_doubt:
            gap = found.gap + offset / scale.weight - paged_gap(state.raters[read.rater], scale)
            z = in_sds(gap, found.sd, settings.drift)
            groups.remember(state.groups, state.rater_groups, read, members, z, found.sd * scale.weight)
        if in_doubt:  # in a small pool, a rater's test could win the race with the engine's
            found = missing(ENGINE_IN_DOUBT)
    if as_peer:
        d -= paged_gap(state.raters[read.rater], scale)
        peers.remember(pool, state.recent[pool_number], state.members.rows, member_number, d, m)
        if pool.baseline.n < settings.engine_shift.baseline_reads:
            peers.add_to_line(pool.baseline, d, m, 1)
    return found, pool_number


@compiled
def _from_peers(
    pool: Row, member: Row, point: tuple[float, float], bias: float, doubt: float, settings: Row
) -> Evidence:
    """`doubt` is that about the read's groups."""
    others = pool.raters - (member.recent_n > 0)
    if others < settings.peers and pool.reads > settings.peer_reads:
        return missing(FEW_PEERS)
    if others < settings.peers or pool.recent.n - member.recent_n < settings.peer_reads:
        return missing(TOO_EARLY)
    gap, sd = peers.gap(pool, member, point[0], point[1])
    sd = max(sd, settings.least_sd * bias)  # or a quiet programme would page for trifles
    allowance = settings.allowance * (1 + 1 / others)  # in a small pool, one peer moves the norm
    return Evidence(OWN_GROUP if doubt > settings.allowance else JUDGED, gap, sd, 1.0, allowance + doubt)


@compiled
def _witness(log: Pile, pool: Row, raters: Rows, read: Row, z: float, limit: float) -> None:
    for place in range(len(pool.suspects)):
        vouched = support.witness(pool, place, raters, int(read.rater), z, limit)
        if vouched:
            rater_drift.announce(log, raters, vouched, read.time, limit)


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
    state.programme[0].engine_reads[int(counts)] += 1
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
