"""The rolling window over event time.

Its edge moves with every event, so its tallies are not kept. Its responses are logged by the hour,
and tallied when someone asks.
"""

from collections import defaultdict

import polars as pl

from streams.monitor import tallies
from streams.monitor.orders import digest
from streams.monitor.programme import Programme
from streams.monitor.state import CANDIDATES, WINDOW, Head
from streams.monitor.text import HOUR
from streams.store.interface import Store, Writes

_PART_BYTES = 2**20  # some 25,000 responses

col = pl.col


def log(writes: Writes, responses: pl.DataFrame, hours: list[int], newest: int, programme: Programme) -> list[int]:
    """Log the signed responses that are in the window, and drop the hours that have left it."""
    edge = _edge(newest, programme)
    paired = col("reads").is_not_null() & (col("machine").is_not_null() | col("h2").is_not_null())
    inside = responses.filter(paired & (col("time") > edge)).with_columns(hour=col("time") // HOUR)
    # With digests for ids, an erasure has nothing to do here.
    digests = {name: digest("candidate", name)[:14] for name in inside["candidate"].unique()}
    WINDOW.append(writes, inside.with_columns(col("candidate").replace(digests)).sort("hour"))
    writes.drops += [WINDOW.shard(hour) for hour in hours if hour < edge // HOUR]
    return sorted({hour for hour in hours if hour >= edge // HOUR}.union(inside["hour"].unique()))


def tally(store: Store, head: Head, programme: Programme) -> pl.DataFrame:
    """The tallies of the responses whose H1 was read within the window."""
    _, logs = store.snapshot(logs=[WINDOW.shard(hour) for hour in head.hours])
    # A part at a time, to bound the memory. A candidate's responses must stay together.
    share = col("candidate").hash() % (sum(len(chunk) for log in logs for chunk in log) // _PART_BYTES + 1)
    parts = defaultdict(list, {0: [WINDOW.empty()]})
    while logs:
        hour = WINDOW.unpack_logs([logs.pop()]).filter(col("time") > _edge(head.newest or 0, programme))
        for (number,), rows in hour.with_columns(share=share).partition_by("share", as_dict=True).items():
            parts[number].append(rows.drop("share"))
    totals = []
    while parts:
        part = pl.concat(parts.popitem()[1]).with_columns(
            interval=pl.lit(0, pl.Int64), h1_code=pl.lit(""), machine_code=pl.lit("")
        )
        paired, people = tallies.pairs(part)
        totals.append(tallies.tally(part, paired, people.clear().hstack(CANDIDATES.empty()), programme).totals)
    return tallies.add(totals, tallies.SCOPE)


def _edge(newest: int, programme: Programme) -> int:
    return newest - round(programme.rolling_hours * HOUR)
