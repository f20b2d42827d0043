"""Each rater's Rasch measures, from the independent reads of the open administrations."""

import numpy as np
import polars as pl

from streams.count.frames import as_frame, as_rows
from streams.count.reads import NONE
from streams.figures import rasch
from streams.monitor.replica import Replica
from streams.monitor.tallies import PART
from streams.scale import UNIT

MOST_LEVELS = 21  # a finer scale is gathered into so many
SCHEMA = pl.Schema({"rater": pl.String} | dict.fromkeys(rasch.Measures._fields, pl.Float64) | {"subset": pl.Int64})

col = pl.col


def of_raters(replica: Replica) -> pl.DataFrame:
    """A candidate whom only one rater has read says nothing of severity, and is left out."""
    reads = _reads(replica)
    with replica.lock:
        names, scales = replica.counter.names.raters.all(), replica.counter.names.scales()
    reads = reads.filter(col("rater").min().over("candidate") != col("rater").max().over("candidate"))
    if reads.is_empty():
        return pl.DataFrame(schema=SCHEMA)

    # Everything is numbered in the order of the reads, so the order of their arrival changes no digit.
    raters, items = (reads[facet].unique(maintain_order=True).to_numpy() for facet in ("rater", "item"))
    low, span, step = (
        pl.Series(values[items]) for values in (scales["low"], scales["high"] - scales["low"], scales["step"])
    )
    top = (span // step).clip(upper_bound=MOST_LEVELS - 1)
    seen = reads.with_columns(map(_numbered, ("candidate", "item", "rater")))
    low_end, width = (pl.lit(values).gather(col("item")) for values in (low, span / top))
    seen = seen.with_columns(level=((col("score") - low_end) / width).round()).sort("candidate", maintain_order=True)
    points = (low.to_numpy()[:, None] + np.outer(span / top, np.arange(top.to_numpy().max() + 1))) / UNIT
    found = rasch.measure(as_rows(seen, rasch.OBSERVATION), points)
    table = pl.DataFrame({"rater": names.gather(raters), **found._asdict()}, SCHEMA).fill_nan(None)
    return table.with_columns(col("subset").replace(0, None))


def _numbered(facet: str) -> pl.Expr:
    return (col("place").min().over(facet).rank("dense") - 1).alias(facet)


def _reads(replica: Replica) -> pl.DataFrame:
    """A part at a time, so that no live rule waits."""
    with replica.lock:
        timeline, parts = replica.detector.updated_timeline(), []
        own = timeline.order[timeline.order > 0]
    for numbers in np.array_split(own, len(own) // PART + 1):
        with replica.lock:
            reads, filed = timeline.alone(numbers), replica.counter.filed
            candidates = filed.responses.rows["candidate"][filed.reads.rows["response"][numbers]]
        kept = (reads["rater"] > 0) & (reads["score"] != NONE) & ~reads["seeded"]
        parts.append(as_frame(reads, ("rater", "item_number", "score")).with_columns(candidate=candidates).filter(kept))
    return pl.concat(parts).with_row_index("place")
