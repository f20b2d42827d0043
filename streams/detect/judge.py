"""One read after another, through every detector."""

from streams.compiled import Row, Rows, compiled
from streams.count.reads import NONE
from streams.count.table import Pile, enter, has_room, pair_key
from streams.detect import bias, coreads, habits, rater_drift, support, versus_engine
from streams.detect.episodes import RATER_BIAS, RATER_ITEM_BIAS
from streams.detect.evidence import ALONE, JUDGED, RETURNING, UNNAMED, combined, in_sds, missing, tally
from streams.detect.state import Settings, State
from streams.scale import UNIT

MOST_EPISODES = 24  # that one read can end


@compiled
def judge(state: State, log: Pile, reads: Rows, members: Rows, scales: Rows, settings: Settings) -> int:
    """Move the state on by READ rows, whose groups are in `members`.

    Returns how many were taken before a table was full.
    """
    for i in range(len(reads)):
        read = reads[i]
        if not (_has_room(state, read.groups_stop - read.groups_start) and has_room(log, MOST_EPISODES)):
            return i
        if read.score != NONE and not (read.rescore or read.window_only):
            _watch_feed(state.programme[0], state.items[read.item_number], read)
            state.programme[0].drift_reads[UNNAMED] += not read.rater
        if read.rater:
            _judge_read(state, log, read, members, scales[read.item_number], settings)
    return len(reads)


@compiled
def _has_room(state: State, groups: int) -> bool:
    of_pools = has_room(state.pools, 1) and has_room(state.members, 1)
    of_groups = has_room(state.groups, groups) and has_room(state.rater_groups, groups)
    return of_pools and of_groups and has_room(state.rater_items, 1) and has_room(state.coreads, 2)


@compiled
def _watch_feed(programme: Row, item: Row, read: Row) -> None:
    """Count distinct times, and the latest reads in a row that the engine has not answered on an item that it knows."""
    programme.times += read.time != programme.last_time
    programme.last_time = read.time
    if read.answered:
        programme.unanswered, item.has_engine = 0, True
    elif item.has_engine and not read.seeded:
        if not programme.unanswered:
            programme.unanswered_since = read.time
        programme.unanswered += 1


@compiled
def _judge_read(state: State, log: Pile, read: Row, members: Rows, scale: Row, settings: Settings) -> None:
    number, item, time = int(read.rater), int(read.item_number), read.time
    rater, programme = state.raters[number], state.programme[0]
    paired = read.score != NONE and read.machine != NONE and not read.seeded
    if paired:
        bias.add_to_window(rater, state.windows[number], read.score - read.machine, scale.weight)
        coreads.fade(rater, state.windows.shape[1])
    if read.window_only:
        return
    on_item = state.rater_items.rows[enter(state.rater_items, pair_key(number, item))]
    bias.add_to_item(on_item, read)
    habits.add(rater, programme, read, scale)
    if paired:
        difference = scale.weight * (read.score - read.machine) / UNIT
        tally(rater.differences, difference, read, settings.thresholds.bias, settings.drift)
    if read.coreaders:
        coreads.add(state.coreads, rater, read, scale, settings.drift)
    rater.reads += not read.void

    silent = time <= programme.silent_until  # a migration has brought the alerts up to then
    if read.score != NONE:
        _test_drift(state, log, read, members, scale, settings, silent)
    if silent or read.void:
        return
    if paired:
        n, limits = min(rater.window_n, state.windows.shape[1]), settings.thresholds
        bias.judge(log, rater.bias_alert, (RATER_BIAS, number, 0), rater.rolling_weighed, n, limits, time)
        bias.judge(log, on_item.alert, (RATER_ITEM_BIAS, number, item), on_item.diff, on_item.n, scale, time)
    if read.coreaders:
        coreads.judge(log, state.coreads, read, 0, settings.thresholds, settings.drift)
        coreads.judge(log, state.coreads, read, item, scale, settings.drift)
    if rater.reads % int(settings.habits.every) == 0:
        habits.judge(log, rater, number, programme, settings, time)


@compiled
def _test_drift(state: State, log: Pile, read: Row, members: Rows, scale: Row, every: Settings, silent: bool) -> None:
    settings, number = every.drift, int(read.rater)
    engine, pool = missing(ALONE), 0
    if read.machine != NONE and not read.seeded:
        engine, pool = versus_engine.take(state, log, read, members, scale, every, silent)
    people, from_partner = coreads.evidence(state.raters, state.items[read.item_number], read, scale, settings)
    if silent:
        return
    found = combined(engine, people)
    if not found.sd:
        state.programme[0].drift_reads[found.reason] += 1
        return

    rater = state.raters[number]
    step = rater.step
    if read.candidate != step.candidate:
        rater_drift.begin_step(state.raters, state.candidates[number], read, settings)
        rater_drift.announce(log, state.raters, number, read.time, settings.limit)
    reason = RETURNING if step.returning else found.reason
    state.programme[0].drift_reads[reason] += 1
    rater.judged += reason == JUDGED
    rater_drift.add_read(step, found, scale, settings)
    if engine.sd and people.weight <= 1:
        rater_drift.add_source(step.of_engine, in_sds(engine.gap, engine.sd, settings), engine.allowance)
        support.ask_for_witnesses(state.pools.rows[pool], rater, number, settings.limit)
    if people.sd and (not step.of_partner.n or step.partner == read.partner):
        step.partner = read.partner
        rater_drift.add_source(step.of_partner, in_sds(from_partner, people.sd, settings), people.allowance)
