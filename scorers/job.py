"""The scorer's job on the batch loop: publish each record's case score and machine score, or its reason."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import repeat

import polars as pl

from scorers import records
from scorers.scoring import RESULT, Scorer
from streams.events import groups
from streams.events.text import rfc3339
from streams.kafka.batch import Batch, Work
from streams.kafka.cluster import CASE_SCORES, SCORES, Message

col = pl.col


class ScoreCases:
    """What it publishes depends only on the record and the model, so a repeat is the same message again."""

    def __init__(self, scorer: Callable[[], Scorer]) -> None:
        self._scorer = scorer
        self.rejected = 0
        self.tallies: Counter[tuple[str, str]] = Counter()  # by what is counted, and case

    def offsets(self, topic: object) -> None:
        return None

    def prepare(self, batch: Batch) -> Work:
        decoded = records.decode(batch.payloads(), time.time_ns() // 1000, batch.timestamps)
        results = self._scorer().score(decoded).results
        letters = batch.dead_letters(results["problem"])
        scored = results.with_columns(time=rfc3339(col("time"))).filter(col("problem").is_null())
        return Work([*letters, *_messages(scored)], lambda _: self._count(scored, len(letters)))

    def _count(self, scored: pl.DataFrame, rejected: int) -> bool:
        sums = scored.group_by("case").agg(
            records=pl.len(),
            needs_review=col("needs_review").sum(),
            unknown_actions=col("counts").struct.field("unknown").sum(),
            coded=col("code").count(),
            uncalibrated=(col("rating").is_null() & col("code").is_null()).sum(),
        )
        tallies = self.tallies.copy()  # a scrape may be reading the old one
        tallies.update({(name, case): n for case, name, n in sums.unpivot(index="case").iter_rows()})
        self.tallies, self.rejected = tallies, self.rejected + rejected
        return True


def _messages(scored: pl.DataFrame) -> Iterable[Message]:
    scored = scored.with_columns(groups.as_json(scored["groups"]))
    event = pl.struct(
        "administration",
        "candidate",
        "code",
        "time",
        response="record",
        item="case",
        role=pl.lit("machine"),
        rater="model",
        score="rating",
    )
    on_scale = scored.filter(col("rating").is_not_null() | col("code").is_not_null())
    for topic, rows, fields in ((CASE_SCORES, scored, pl.struct(*RESULT, "time")), (SCORES, on_scale, event)):
        value = fields.struct.json_encode().str.strip_suffix("}") + ',"groups":' + col("groups") + "}"
        values, keys = rows.select(value.cast(pl.Binary).alias("value"), col("record").cast(pl.Binary))
        yield from map(Message, repeat(topic), values.to_list(), keys.to_list())
