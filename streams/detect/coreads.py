"""A rater beside the other people who scored the same response: their figures, a warning, and evidence of drift."""

import math

from streams.compiled import Row, Rows, compiled
from streams.count.reads import NONE
from streams.count.table import Pile, Table, enter, pair_key
from streams.detect.episodes import HARSH, LENIENT, QUIET, RATER_COREAD_BIAS, report
from streams.detect.evidence import ALONE, JUDGED, ONE_PARTNER, TOO_EARLY, Evidence, missing, tally
from streams.scale import UNIT

EXPERT_READS = 4  # an expert's score is taken to be as precise as the mean of so many


@compiled
def gap_of(read: Row) -> float:
    """From the mean of the co-readers."""
    return float(read.score - read.coread_total / read.coreaders) / UNIT


@compiled
def add(cells: Table, rater: Row, read: Row, scale: Row, settings: Row) -> None:
    """To the rater's sums on the item, and on all items, which are number 0."""
    for item, weight in ((read.item_number + 0, 1.0), (0, scale.weight)):
        cell, gap = cells.rows[enter(cells, pair_key(read.rater, item))], weight * gap_of(read)
        tally(cell.gaps, gap, read, weight * scale.bias, settings)
        _add_to_partner(cell.partners, read.partner, weight * (read.score - read.partner_score) / UNIT)
    sums = rater.coreads
    sums.coreads += 1
    sums.coread_gap += gap_of(read)
    sums.coread_pairs += read.coreaders
    sums.coread_adjacent += read.adjacent
    sums.coread_higher += read.higher
    sums.coread_lower += read.lower
    rater.recent_coreads += 1
    rater.recent_coread_gap += scale.weight * gap_of(read)


@compiled
def fade(rater: Row, window: int) -> None:
    """The recent sums are about as old, on average, as the rolling window's reads."""
    rater.recent_coreads *= 1 - 2 / (window + 1)
    rater.recent_coread_gap *= 1 - 2 / (window + 1)


@compiled
def _add_to_partner(partners: Rows, partner: int, gap: float) -> None:
    """A new partner takes the place of the rarest, so those who are frequent stay."""
    place = 0
    for i in range(len(partners)):
        if partners[i].n and partners[i].rater == partner:
            place = i
            break
        if partners[i].n < partners[place].n:
            place = i
    entry = partners[place]
    if entry.rater != partner:
        entry.rater, entry.n, entry.total = partner, 0, 0
    entry.n += 1
    entry.total += gap


@compiled
def judge(log: Pile, cells: Table, read: Row, item: int, limits: Row, settings: Row) -> None:
    """`rater_coread_bias`: the paper's threshold, for a mean gap that is also beyond chance."""
    cell, sign = cells.rows[enter(cells, pair_key(read.rater, item))], QUIET
    gaps, mean = cell.gaps, cell.gaps.total / cell.gaps.n
    if gaps.n > limits.reads and abs(mean) >= max(limits.bias - 1e-9, settings.sigmas * gaps.error):
        sign = LENIENT if mean > 0 else HARSH
    if report(log, cell.alert, (RATER_COREAD_BIAS, int(read.rater), item), sign, read.time):
        cell.alert.value, cell.alert.n = mean, gaps.n


@compiled
def evidence(raters: Rows, spread: Row, read: Row, scale: Row, settings: Row) -> tuple[Evidence, float]:
    """From the expert or the co-readers, and the gap from the read's partner alone.

    `spread` has the variance of one read of the item, and learns from this one.
    """
    if read.seeded and read.expert != NONE:
        readers, gap = EXPERT_READS, (read.score - read.expert) / UNIT
        from_partner = gap
    elif read.coreaders:
        excused = paged_gap(raters[read.partner], scale)
        readers, gap = read.coreaders, gap_of(read) + excused / read.coreaders
        from_partner = (read.score - read.partner_score) / UNIT + excused
    else:
        return missing(ALONE), 0.0

    rater, partner = raters[read.rater], raters[read.partner]
    _meet(rater, read.partner)
    _meet(partner, read.rater)
    found = missing(TOO_EARLY)
    if spread.n >= settings.peer_reads:
        reason = JUDGED if rater.partners > 1 or partner.partners > 1 else ONE_PARTNER
        sd = max(math.sqrt(2 * spread.variance), settings.least_sd * scale.bias)
        shared = abs(spread.seeded_gap) / sd if read.seeded else 0.0  # what all have from the experts is nobody's own
        found = Evidence(reason + 0, gap, sd, 2 / (1 + 1 / readers), settings.allowance + shared)
    spread.n += 1
    gap -= paged_gap(rater, scale)
    spread.variance += (gap**2 / (1 + 1 / readers) - spread.variance) / min(spread.n, settings.window)
    if read.seeded:
        spread.seeded += 1
        spread.seeded_gap += (gap - spread.seeded_gap) / min(spread.seeded, settings.window)
    return found, from_partner


@compiled
def paged_gap(rater: Row, scale: Row) -> float:
    """The gap that a rater is paged for, in an item's points. It must not count against anyone else."""
    return float(rater.drift_alert.value / scale.weight) if rater.drift_alert.sign != QUIET else 0.0


@compiled
def _meet(rater: Row, partner: int) -> None:
    """Count a rater's partners, as far as two."""
    if rater.partners == 0 or (rater.partners == 1 and partner != rater.first_partner):
        rater.first_partner = partner
        rater.partners += 1
