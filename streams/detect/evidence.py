"""One read's gap from the best estimate of what it should have been. Above zero is lenient."""

import math
from typing import NamedTuple

from streams.compiled import Row, compiled

# Why `rater_drift` could not judge a read. The numbers are stored, so a new one goes at the end.
REASONS = (
    "judged",
    "the rater has no name",
    "no engine, expert or other rater scored the response",
    "too few other raters have lately read the item",
    "they are an item's first reads, which show what is usual",
    "the engine may have been shifting",
    "too few other raters have read the same group",
    "the rater reads only with one other, so either might be off",
    "the rater had lately read the same candidate, so the read is no new evidence",
)
JUDGED, UNNAMED, ALONE, FEW_PEERS, TOO_EARLY, ENGINE_IN_DOUBT, OWN_GROUP, ONE_PARTNER, RETURNING = range(9)


class Evidence(NamedTuple):
    """From one source, or from both."""

    reason: int  # JUDGED, or why it is no good
    gap: float  # in points
    sd: float  # the unit of the test: the SD of a read about the engine, or about one other rater. 0 if there is no gap
    weight: float  # the gap's precision, as a multiple of that of one such read
    allowance: float  # in SDs


@compiled
def missing(reason: int) -> Evidence:
    return Evidence(reason + 0, 0.0, 0.0, 0.0, 0.0)


@compiled
def in_sds(gap: float, sd: float, settings: Row) -> float:
    """One slip must not raise an alert."""
    return float(min(max(gap / sd, -settings["clip"]), settings["clip"]))


@compiled
def combined(engine: Evidence, people: Evidence) -> Evidence:
    """The two gaps share the rater's own error, so each is weighed by the precision of its *other* side.

    An expert or two co-readers are nearly as precise without the engine, and it is then left out. So the
    choice of engine changes nothing where people have read together.
    """
    if not people.sd:
        return engine if engine.sd or people.reason == ALONE else people
    if not engine.sd or people.weight > 1:
        return people
    of_human = people.sd**2 / 2
    of_engine = max(engine.sd**2 - of_human, 0)
    share = of_engine / (of_engine + of_human)  # of the co-reader
    sd = min(engine.sd, people.sd)
    return Evidence(
        min(engine.reason, people.reason),
        share * people.gap + (1 - share) * engine.gap,
        sd,
        max(sd**2 / (of_human + (1 - share) * of_engine), 1.0),
        share * people.allowance + (1 - share) * engine.allowance,
    )


@compiled
def tally(sums: Row, value: float, read: Row, least_sd: float, settings: Row) -> None:
    """Add to a TALLY. Its `error` is the standard error of its mean, with reads of one candidate correlated."""
    sums.run = sums.run + 1 if read.candidate == sums.candidate else 0
    sums.candidate = read.candidate
    sums.pairs += sums.run
    sums.n += 1
    sums.total += value
    sums.squares += value * value
    variance = max(sums.squares / sums.n - (sums.total / sums.n) ** 2, least_sd**2)
    sums.error = math.sqrt(variance * (sums.n + 2 * settings.correlation * sums.pairs)) / sums.n
