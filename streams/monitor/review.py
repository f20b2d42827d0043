"""The analyses that look at single responses. They read every stored event, so they run only on request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from streams.monitor import pairing
from streams.monitor.events import RESPONSE
from streams.monitor.programme import Programme
from streams.monitor.state import stored_events
from streams.stats import intervals
from streams.stats.moments import ratio
from streams.stats.scale import UNIT, nearest_point, units
from streams.store.interface import Store

col = pl.col
SCORERS = ("h1", "h2", "machine")
_SHOWN = (
    *RESPONSE,
    "candidate",
    "h1",
    "h1_rater",
    "h2",
    "h2_rater",
    "machine",
    "adjudicator",
    "contributory",
    "outlier",
)


@dataclass(frozen=True)
class Review:
    disagreements: pl.DataFrame  # H1 and the engine differ, and H2 says which is the `outlier`
    unadjudicated: pl.DataFrame
    confusion: pl.DataFrame  # counts of H1's score against the `other`'s scale point, by item
    codes: pl.DataFrame
    boxes: pl.DataFrame  # quartiles of candidates' mean scores, by administration and scorer
    rater_margins: pl.DataFrame  # half the 95% interval of each rater's bias, clustered by candidate
    reads: pl.DataFrame  # every paired read's rater, time and difference


def responses(store: Store, programme: Programme, administrations: Sequence[str]) -> pl.DataFrame:
    """Every response, with the scores that count."""
    return _listed(pl.concat(_shown(part.responses) for part in _present(store, programme, administrations)))


def take(store: Store, programme: Programme, administrations: Sequence[str]) -> Review:
    """Parts are reduced as they are read, so that memory follows the candidates and not the events."""
    reduced = [_reduce(part, programme) for part in _present(store, programme, administrations)]
    disagreements, unadjudicated, confusion, codes, candidates, clusters, reads = map(
        pl.concat, zip(*reduced, strict=True)
    )
    return Review(
        _listed(disagreements),
        _listed(unadjudicated),
        _count(confusion, "against", "item", "h1", "other").with_columns(col("h1", "other") / UNIT),
        _count(codes, "scorer", "code"),
        _boxes(candidates),
        _margins(clusters),
        reads.sort("rater", "time"),
    )


def _present(store: Store, programme: Programme, administrations: Sequence[str]) -> Iterator[pairing.Versions]:
    """The stored events, resolved by the same code that tallied them."""
    return (_resolve(part, programme) for part in stored_events(store, administrations))


def _resolve(events: pl.DataFrame, programme: Programme) -> pairing.Versions:
    versions = pairing.present(events, programme)
    h1, h2, point, weight = col("h1"), col("h2"), col("point"), programme.human_weight
    to_engine, to_h1 = (h2 - point).abs(), (h2 - h1).abs()
    outlier = (
        pl.when(to_engine < to_h1)
        .then(pl.lit("h1"))
        .when(to_engine > to_h1)
        .then(pl.lit("engine"))
        .otherwise(pl.lit("neither"))
    )
    judged = versions.responses.with_columns(point=nearest_point(col("machine"), *programme.points())).with_columns(
        outlier=pl.when((h1 != point) & h2.is_not_null()).then(outlier),
        contributory=weight * h1 + (1 - weight) * col("machine"),
    )
    return pairing.Versions(judged, versions.reads)


def _reduce(part: pairing.Versions, programme: Programme) -> list[pl.DataFrame]:
    rows = part.responses
    apart = (col("h1") - col("h2")).abs() > units(pl.lit(programme.adjudication_gap))
    reads = part.reads.filter(~col("seeded")).with_columns(diff=col("score") - col("machine")).drop_nulls("diff")
    who = pl.struct("administration", "candidate").hash()
    return [
        _shown(rows.drop_nulls("outlier")),
        _shown(rows.filter(apart & col("adjudicator").is_null())),
        pl.concat(
            rows.group_by("item", "h1", against=pl.lit(against), other=other).len("n").drop_nulls()
            for against, other in (("engine", "point"), ("h2", "h2"))
        ),
        pl.concat(
            rows.filter(col(code) != "").group_by(scorer=pl.lit(scorer), code=code).len("n")
            for scorer, code in (("h1", "h1_code"), ("engine", "machine_code"))
        ),
        rows.group_by(who.alias("who")).agg(
            col("administration").first().cast(pl.Categorical),
            col(SCORERS).sum(),
            col(SCORERS).count().name.suffix("_n"),
        ),
        reads.select(col("rater").cast(pl.Categorical), "diff", who=who),
        reads.select(col("rater").cast(pl.Categorical), "time", diff=(col("diff") / UNIT).cast(pl.Float32)),
    ]


def _shown(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(_SHOWN).with_columns(
        col(*SCORERS, "adjudicator", "contributory") / UNIT, col("h1_rater", "h2_rater").replace("", None)
    )


def _listed(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.sort(RESPONSE)


def _count(rows: pl.DataFrame, *by: str) -> pl.DataFrame:
    return rows.group_by(by).agg(col("n").sum().cast(pl.Int64)).sort(by)


def _boxes(candidates: pl.DataFrame) -> pl.DataFrame:
    """Whiskers reach the furthest mean within 1.5 interquartile ranges of the box."""
    sums = candidates.group_by("who").agg(col("administration").first(), pl.selectors.numeric().exclude("who").sum())
    means = sums.select(
        col("administration").cast(pl.String), **{name: ratio(col(name), col(f"{name}_n")) / UNIT for name in SCORERS}
    )
    mean = col("value")
    q1, median, q3 = (mean.quantile(share, "linear") for share in (0.25, 0.5, 0.75))
    inside = mean.filter(mean.is_between(q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1)))
    return (
        means.unpivot(index="administration", variable_name="scorer")
        .drop_nulls()
        .group_by("administration", "scorer")
        .agg(candidates=pl.len(), low=inside.min(), q1=q1, median=median, q3=q3, high=inside.max(), mean=mean.mean())
        .sort("administration", "scorer")
    )


def _margins(reads: pl.DataFrame) -> pl.DataFrame:
    clusters = reads.group_by("rater", "who").agg(col("diff").sum(), n=pl.len().cast(pl.Int64))
    sums = (
        clusters.select("rater", "n", "diff", k=pl.lit(1), **intervals.terms(col("n"), col("diff")))
        .group_by("rater")
        .sum()
    )
    margin = intervals.clustered_margin(ratio(col("diff"), col("n")) / UNIT, col("n"), col("k"))
    return sums.select(col("rater").cast(pl.String), bias_margin=margin)
