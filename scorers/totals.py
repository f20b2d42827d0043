"""Candidates' totals, from the case scores that the scorer has published."""

import polars as pl

from scorers.scoring import totals
from streams.errors import InputError
from streams.events.text import timestamp
from streams.kafka.cluster import CASE_SCORES, Cluster
from streams.kafka.topic import read_all

_READ = pl.Schema(
    {
        **dict.fromkeys(("record", "case", "candidate", "administration", "time"), pl.String()),
        **dict.fromkeys(("score", "rating"), pl.Float64()),
        "needs_review": pl.Boolean(),
    }
)


def published(cluster: Cluster) -> pl.DataFrame:
    """A record that was scored twice counts once, as it was last scored."""
    texts = (b"\n".join(record.value for record in part if record.value) for part in read_all(cluster, CASE_SCORES))
    try:
        parts = [pl.read_ndjson(text, schema=_READ) for text in texts if text]
    except pl.exceptions.PolarsError:
        raise InputError(f"{cluster.topic(CASE_SCORES)}: has a record that no scorer wrote") from None
    results = pl.concat([_READ.to_frame(), *parts])
    return totals(results.with_columns(time=timestamp(results["time"])).sort("time", maintain_order=True))
