"""What a mean hides: each rater's spread, use of the scale and pace beside everyone else's, and their accuracy.

The sums are additive, so the figures do not depend on the order of events.
"""

import numpy as np
import polars as pl

from streams.monitor.evidence import Subjects
from streams.monitor.programme import Programme
from streams.monitor.state import HABIT_SUMS, HABITS
from streams.stats.lanes import Floats, Lanes, by_lane, exact
from streams.stats.moments import ratio
from streams.stats.scale import UNIT
from streams.store.interface import Store, Writes

FIGURES = ("noise_ratio", "spread_ratio", "seconds", "pace_ratio", "seeded_error")
EVERYONE = ""
_SHORTEST = 0.1  # seconds; a logarithm needs a floor
_SPAN = 100  # every scale is stretched to this, so that items on different scales can be pooled

col = pl.col


def advance(store: Store, writes: Writes, reads: pl.DataFrame, programme: Programme) -> pl.DataFrame:
    """Add signed reads, which are in order. Returns the figures at each point where a rater is judged."""
    terms = _terms(reads, programme)
    raters = Subjects.of(reads["rater"])
    names = pl.DataFrame({"rater": [*raters.names, EVERYONE]})
    stored = HABITS.read(store, names.with_row_index("code"))
    sums = np.zeros((len(HABIT_SUMS), names.height))
    sums[:, stored["code"]] = stored.select(HABIT_SUMS).to_numpy().T

    # A read may be taken back and added again by one event, so only the end of an event is a true state.
    moment, response = reads["moment"].to_numpy(), reads["id"].to_numpy()
    ends = np.flatnonzero(np.append((moment[1:] != moment[:-1]) | (response[1:] != response[:-1]), True))
    order = by_lane(raters.code)
    end = np.repeat(ends, np.diff(ends, prepend=-1))[order]
    lanes = Lanes(raters.code[order], {"n": sums[0].copy(), "judged": sums[0].copy()})
    whole = np.diff(end, append=-1) != 0
    whole[lanes.last] = True
    count = lanes.total("n", terms[0, order])[whole]
    due = (count != lanes.only(whole).previous("judged", count)) & (count % programme.habits.every == 0)
    at = np.flatnonzero(whole)[due]

    own = np.zeros((len(HABIT_SUMS), len(order) + 1))
    np.cumsum(terms.take(order, axis=1), axis=1, out=own[:, 1:])
    pool = np.cumsum(terms, axis=1)
    sums[:, :-1] -= own[:, lanes.first]
    judged, everyone = sums[:, lanes.lane[at]] + own[:, at + 1], sums[:, -1:] + pool[:, end[at]]
    sums += np.column_stack([own[:, lanes.last + 1], pool[:, -1]])
    HABITS.write(writes, names.hstack(pl.DataFrame(dict(zip(HABIT_SUMS, sums, strict=True)))))
    columns = dict(
        zip([*HABIT_SUMS, *map("peers_{}".format, HABIT_SUMS)], [*judged, *(everyone - judged)], strict=True)
    )
    return _figures(reads.select("rater", "moment")[order[at]].hstack(pl.DataFrame(columns)))


def present(stored: pl.DataFrame) -> pl.DataFrame:
    """The figures of every rater, from the stored sums."""
    everyone = col(HABIT_SUMS).filter(col("rater") == EVERYONE).sum()
    sums = stored.with_columns((everyone - col(HABIT_SUMS)).name.prefix("peers_"))
    return _figures(sums.filter(col("rater") != EVERYONE))


def _terms(reads: pl.DataFrame, programme: Programme) -> Floats:
    """What each read adds to each of HABIT_SUMS."""
    low, high, _ = programme.points()
    stretched = ((col(name) - low) / (high - low) * _SPAN for name in ("score", "machine"))
    columns = reads.select(*stretched, "seconds", "sign", "seeded", miss=(col("score") - col("expert")) / UNIT)
    x, y, seconds, sign, seeded, miss = (column.to_numpy() for column in columns)
    live = ~seeded & ~np.isnan(x)
    paired, timed, checked = live & ~np.isnan(y), live & ~np.isnan(seconds), ~np.isnan(miss)
    x, y = np.where(paired, x, 0), np.where(paired, y.clip(-_SPAN, 2 * _SPAN), 0)
    pace, miss = np.log(np.where(timed, seconds.clip(_SHORTEST), 1)), np.where(checked, miss, 0)
    terms = [np.ones_like(x), paired, x, y, x * x, y * y, x * y, timed, pace, checked, np.abs(miss)]
    return np.asarray(exact(terms) * sign)


def _figures(sums: pl.DataFrame) -> pl.DataFrame:
    """Each ratio is the rater's figure over that of all other raters, and undefined where either is.

    `noise_ratio` is of the SD of human minus engine. `spread_ratio` is of the human SD over the engine SD
    on the same responses, so a run of similar responses does not lower it. `pace_ratio` is of the
    geometric mean of reading times. `seeded_error` is the mean distance from the experts, in points.
    """
    n, timed = col("paired"), col("timed")

    def measures(prefix: str) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
        n, x, y, xx, yy, xy = (col(prefix + name) for name in ("paired", "x", "y", "xx", "yy", "xy"))
        human, engine, both = xx - x * x / n, yy - y * y / n, xy - x * y / n
        noise = (human + engine - 2 * both) / (n - 1)
        varies = engine > n / _SPAN  # below this it is rounding
        return noise, pl.when(varies).then(human / engine), (col(prefix + "pace") / col(prefix + "timed")).exp()

    (noise, spread, pace), (usual_noise, usual_spread, usual_pace) = measures(""), measures("peers_")
    enough = (n > 1) & (col("peers_paired") > 1)
    return (
        sums.lazy()
        .select(
            col("^(rater|moment)$"),
            col("paired", "timed", "checked", "peers_paired", "peers_timed").cast(pl.Int64),
            noise_ratio=pl.when(enough & (usual_noise > 1 / _SPAN)).then((noise / usual_noise).clip(0).sqrt()),
            spread_ratio=pl.when(enough & (usual_spread > 0)).then((spread / usual_spread).clip(0).sqrt()),
            seconds=pl.when(timed > 0).then(pace),
            pace_ratio=pl.when((timed > 0) & (col("peers_timed") > 0)).then(pace / usual_pace),
            seeded_error=ratio(col("error"), col("checked")),
        )
        .collect(engine="in-memory")
    )
