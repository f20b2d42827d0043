"""Each rater's and each group's figures in the store, as JSON, for other programs to read."""

import polars as pl

from streams.store.interface import Writes

RATERS, GROUPS = "raters", "groups"


def write(writes: Writes, raters: pl.DataFrame, groups: pl.DataFrame) -> None:
    keys = {RATERS: pl.col("rater"), GROUPS: pl.concat_str("dimension", "group", separator="=")}
    for name, rows in (RATERS, raters), (GROUPS, groups):
        lines = rows.write_ndjson().encode().split(b"\n")
        writes.dropped_hashes.append(name)
        writes.fields[name] = dict(zip(rows.select(keys[name]).to_series(), lines, strict=False))
