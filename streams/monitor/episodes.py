"""Alerts as episodes: from the verdict that raises one to the verdict that clears it."""

import polars as pl

from streams.monitor.runs import ends, starts
from streams.monitor.state import FIRING, HISTORY, SUBJECT
from streams.store.interface import Store, Writes

col = pl.col


def record(store: Store, writes: Writes, verdicts: pl.DataFrame) -> None:
    """Extend the stored history. Each subject's verdicts are adjacent, and in order."""
    runs = _runs(verdicts.rename({"moment": "raised"}))
    before = FIRING.read(store, runs.select(SUBJECT).filter(starts(*SUBJECT)))
    episodes = _extend(before, runs)
    firing = episodes.filter(col("cleared").is_null())
    FIRING.write(writes, firing)
    FIRING.delete(writes, before.join(firing, on=SUBJECT, how="anti"))
    HISTORY.append(writes, episodes.drop_nulls("cleared"))


def present(firing: pl.DataFrame, verdicts: pl.DataFrame, now: int | None) -> pl.DataFrame:
    """The stored open episodes, brought up to the present verdicts.

    This step is never stored. If it were, the history would depend on when someone looked.
    """
    fires = verdicts.drop_nulls("direction").drop("moment")
    quiet = firing.select(SUBJECT).join(fires, on=SUBJECT, how="anti")
    return _extend(firing, pl.concat([fires, quiet], how="diagonal").with_columns(raised=pl.lit(now, pl.Int64)))


def _extend(firing: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    runs = _runs(pl.concat([firing.drop("cleared"), runs], how="diagonal").sort(SUBJECT, maintain_order=True))
    episodes = runs.with_columns(cleared=pl.when(~ends(*SUBJECT)).then(col("raised").shift(-1)))
    return episodes.drop_nulls("direction").select(*FIRING.columns)


def _runs(verdicts: pl.DataFrame) -> pl.DataFrame:
    """One row for each run of like verdicts: its first moment, and its latest value."""
    start = verdicts.select(starts(*SUBJECT, "direction")).to_series()
    return verdicts.filter(start.shift(-1, fill_value=True)).with_columns(verdicts["raised"].filter(start))
