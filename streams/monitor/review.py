"""The analyses that look at single responses. They go through every open response, so they run only on request."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from streams.compiled import Rows
from streams.config import Config
from streams.count.frames import as_frame
from streams.count.reads import NONE
from streams.events.schema import RESPONSE
from streams.figures import intervals
from streams.figures.moments import ratio
from streams.monitor.replica import Replica
from streams.monitor.tallies import PART
from streams.scale import UNIT, nearest_point, units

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


def responses(replica: Replica) -> pl.DataFrame:
    """Every response, with the scores that count."""
    return _listed(pl.concat(_shown(part.filter("exists"), replica) for part in _present(replica)))


def take(replica: Replica) -> Review:
    """Parts are reduced as they are read, so that memory follows the candidates and not the events."""
    reduced = [_reduce(part, replica) for part in _present(replica)]
    disagreements, unadjudicated, confusion, codes, candidates = map(pl.concat, zip(*reduced, strict=True))
    reads = pl.concat(_paired_reads(replica))
    return Review(
        _listed(disagreements),
        _listed(unadjudicated),
        _count(confusion, "against", "item", "h1", "other").with_columns(col("h1", "other") / UNIT),
        _count(codes, "scorer", "code"),
        _boxes(candidates),
        _margins(reads),
        reads.select("rater", "time", diff=(col("diff") / UNIT).cast(pl.Float32)).sort("rater", maintain_order=True),
    )


def _present(replica: Replica) -> Iterator[pl.DataFrame]:
    """The responses that are not seeded, resolved by the same code that counted them."""
    names = replica.counter.names
    fields = "response", "administration", "item_number", "candidate", "h1_rater", "h2_rater", "h1_code", "machine_code"
    scores, flags = (*SCORERS, "adjudicator"), ("exists", "human_void", "machine_void")
    with replica.lock:
        for resolved, _ in replica.counter.resolve_all():
            rows = as_frame(resolved[~resolved["seeded"]], (*fields, *scores, *flags))
            rows = names.named(rows, administration=names.administrations, item=names.items)
            rows = names.named(rows, h1_code=names.codes, machine_code=names.codes)
            yield _judged(rows.with_columns(col(scores).replace(NONE, None)), replica.config)


def _judged(rows: pl.DataFrame, config: Config) -> pl.DataFrame:
    h1, h2, point, weight = col("h1"), col("h2"), col("point"), config.human_weight
    to_engine, to_h1 = (h2 - point).abs(), (h2 - h1).abs()
    outlier = (
        pl.when(to_engine < to_h1)
        .then(pl.lit("h1"))
        .when(to_engine > to_h1)
        .then(pl.lit("engine"))
        .otherwise(pl.lit("neither"))
    )
    return rows.with_columns(point=nearest_point(col("machine"), *config.points())).with_columns(
        outlier=pl.when((h1 != point) & h2.is_not_null()).then(outlier),
        contributory=weight * h1 + (1 - weight) * col("machine"),
    )


def _reduce(rows: pl.DataFrame, replica: Replica) -> list[pl.DataFrame]:
    apart = (col("h1") - col("h2")).abs() > units(replica.config.by_item(replica.config.adjudication_gap_of))
    sides = ("h1", "h1_code", "human_void"), ("engine", "machine_code", "machine_void")
    return [
        _shown(rows.drop_nulls("outlier"), replica),
        _shown(rows.filter(apart & col("adjudicator").is_null()), replica),
        pl.concat(
            rows.group_by("item", "h1", against=pl.lit(against), other=other).len("n").drop_nulls()
            for against, other in (("engine", "point"), ("h2", "h2"))
        ),
        pl.concat(
            rows.filter(where).group_by(scorer=pl.lit(scorer), code=name).len("n")
            for scorer, code, void in sides
            for where, name in ((col(code) != "", col(code)), (col(void), pl.when(void).then(pl.lit("void"))))
        ),
        rows.filter("exists")
        .group_by(who="candidate")
        .agg(
            col("administration").first().cast(pl.Categorical),
            col(SCORERS).sum(),
            col(SCORERS).count().name.suffix("_n"),
        ),
    ]


def _shown(rows: pl.DataFrame, replica: Replica) -> pl.DataFrame:
    """With texts for ids, and scores in points."""
    names = replica.counter.names

    def rater(numbers: Rows) -> pl.Series:
        return names.raters.all().gather(numbers * ~names.anonymous()[numbers]).replace("", None)

    return rows.select(_SHOWN).with_columns(
        col(*SCORERS, "adjudicator", "contributory") / UNIT,
        response=names.ids.text(replica.counter.filed.responses.rows["key"][rows["response"].to_numpy()] >> 32),
        candidate=names.ids.text(rows["candidate"].to_numpy()),
        h1_rater=rater(rows["h1_rater"].to_numpy()),
        h2_rater=rater(rows["h2_rater"].to_numpy()),
    )


def _paired_reads(replica: Replica) -> Iterator[pl.DataFrame]:
    """In time order. `who` tells their candidates apart."""
    with replica.lock:
        timeline, filed = replica.detector.updated_timeline(), replica.counter.filed
        raters = replica.counter.names.raters.all().cast(pl.Categorical)
        own = timeline.order[timeline.order > 0]
        for numbers in np.array_split(own, len(own) // PART + 1):
            reads = timeline.alone(numbers)
            paired = (reads["rater"] > 0) & (reads["score"] != NONE) & (reads["machine"] != NONE)
            reads, who = (
                reads[paired],
                filed.responses.rows["candidate"][filed.reads.rows["response"][numbers[paired]]],
            )
            rows = as_frame(reads, ["time"]).with_columns(who=who, diff=reads["score"] - reads["machine"])
            yield rows.with_columns(rater=raters.gather(reads["rater"].copy()))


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
