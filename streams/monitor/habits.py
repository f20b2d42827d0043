"""What a mean hides: each rater's spread, use of the scale and pace beside everyone else's, and their accuracy.

The sums are additive, so the figures do not depend on the order of events.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from streams.monitor.programme import Programme
from streams.monitor.runs import ends
from streams.monitor.state import HABIT_SUMS, HABITS
from streams.stats.lanes import Floats, Indices, Lanes, by_lane, exact
from streams.stats.moments import ratio
from streams.stats.scale import UNIT
from streams.store.interface import Store, Writes

FIGURES = ("noise_ratio", "spread_ratio", "seconds", "pace_ratio", "seeded_error")
EVERYONE = ""
_SHORTEST = 0.1  # seconds; a logarithm needs a floor
_SPAN = 100  # every scale is stretched to this, so that items on different scales can be pooled

col = pl.col


def advance(store: Store, writes: Writes, reads: pl.DataFrame, programme: Programme) -> pl.DataFrame:
    """Add `raters.ordered` reads. Returns the figures at each point where a rater is judged."""
    order = by_lane(who := reads["who"].to_numpy())
    lanes = Lanes(who[order], {})
    names = pl.concat([reads.select("rater")[order[lanes.first]], pl.DataFrame({"rater": [EVERYONE]})])
    stored = HABITS.read(store, names.with_row_index("who"))
    sums = np.zeros((len(HABIT_SUMS), names.height))
    sums[:, stored["who"]] = stored.select(HABIT_SUMS).to_numpy().T
    at, event_end = _due(reads, order, Lanes(lanes.lane, {"n": sums[0].copy(), "was": sums[0].copy()}), programme)

    judged, everyone = sums[:, lanes.lane[at]], np.repeat(sums[:, -1:], len(at), axis=1)
    first = np.repeat(lanes.first, lanes.lengths)[at]
    for row, term in _terms(reads, programme):
        own, pool = np.concatenate(([0], np.cumsum(term[order]))), np.cumsum(term)
        judged[row] += own[at + 1] - own[first]
        everyone[row] += pool[event_end]
        sums[row] += np.append(own[lanes.last + 1] - own[lanes.first], pool[-1])
    HABITS.write(writes, names.hstack(pl.DataFrame(dict(zip(HABIT_SUMS, sums, strict=True)))))
    columns = zip([*HABIT_SUMS, *map("peers_{}".format, HABIT_SUMS)], [*judged, *(everyone - judged)], strict=True)
    return _figures(reads.select("rater", "moment")[order[at]].hstack(pl.DataFrame(dict(columns))))


def _due(reads: pl.DataFrame, order: Indices, lanes: Lanes, programme: Programme) -> tuple[Indices, Indices]:
    """The rows of `lanes` after which a rater is judged, and for each the last row of its event in `reads`.

    One event may take a read back and add it again, so only the end of an event is a true state.
    """
    last = np.flatnonzero(reads.select(ends("moment", "id")).to_series())
    event_end = np.repeat(last, np.diff(last, prepend=-1))[order]
    whole = np.diff(event_end, append=-1) != 0
    whole[lanes.last] = True
    count = lanes.total("n", reads["sign"].to_numpy()[order])[whole]
    due = (count != lanes.only(whole).previous("was", count)) & (count % programme.habits.every == 0)
    at = np.flatnonzero(whole)[due]
    return at, event_end[at]


def forget(store: Store, writes: Writes, theirs: pl.Expr) -> None:
    """Delete some raters' sums, and take them off everyone's."""
    stored = HABITS.load(store)
    HABITS.delete(writes, gone := stored.filter(theirs))
    HABITS.write(
        writes, stored.filter(rater=EVERYONE).with_columns(col(name) - gone[name].sum() for name in HABIT_SUMS)
    )


def present(stored: pl.DataFrame) -> pl.DataFrame:
    """The figures of every rater, from the stored sums."""
    everyone = col(HABIT_SUMS).filter(col("rater") == EVERYONE).sum()
    sums = stored.with_columns((everyone - col(HABIT_SUMS)).name.prefix("peers_"))
    return _figures(sums.filter(col("rater") != EVERYONE))


def _terms(reads: pl.DataFrame, programme: Programme) -> Iterator[tuple[int, Floats]]:
    """The place in HABIT_SUMS of each sum that the reads add to, and what each read adds."""
    low, high, _ = programme.points()
    stretched = ((col(name) - low) / (high - low) * _SPAN for name in ("score", "machine"))
    columns = reads.select(*stretched, "seconds", "sign", "seeded", miss=(col("score") - col("expert")) / UNIT)
    x, y, seconds, sign, seeded, miss = (column.to_numpy() for column in columns)
    live, checked = ~seeded & ~np.isnan(x), ~np.isnan(miss)
    paired, timed = live & ~np.isnan(y), live & ~np.isnan(seconds)
    x, y = np.where(paired, x, 0), np.where(paired, y.clip(-_SPAN, 2 * _SPAN), 0)
    terms = {"reads": 1, "paired": paired, "x": x, "y": y, "xx": x * x, "yy": y * y, "xy": x * y}
    if timed.any():
        terms |= {"timed": timed, "pace": np.log(np.where(timed, seconds.clip(_SHORTEST), 1))}
    if checked.any():
        error, span = np.where(checked, np.abs(miss), 0), reads.select((high - low) / UNIT).to_series().to_numpy()
        terms |= {"checked": checked, "error": error, "stretched_error": error / span * _SPAN}
    return ((HABIT_SUMS.index(name), exact(term * sign)) for name, term in terms.items())


def _figures(sums: pl.DataFrame) -> pl.DataFrame:
    """Each ratio is the rater's figure over that of all other raters, and undefined where either is.

    `noise_ratio` is of the SD of human minus engine. `spread_ratio` is of the human SD over the engine SD
    on the same responses, so a run of similar responses does not lower it. `pace_ratio` is of the
    geometric mean of reading times. `seeded_error` is the mean distance from the experts, in points, and
    `seeded_share` is the same with each miss as a share of its own item's range.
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
            seeded_share=ratio(col("stretched_error"), col("checked") * _SPAN).round(6),  # the sums are no finer
        )
        .collect(engine="in-memory")
    )
