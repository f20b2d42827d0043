"""Alerts as episodes: from the verdict that raises one to the verdict that clears it."""

import polars as pl

from streams.config import Config
from streams.figures.scopes import NAMES
from streams.rules.catalogue import RULES
from streams.runs import ends, starts

col = pl.col

SUBJECT = ("rule", "rater", *NAMES)
# `direction` is empty where a rule fires on a figure without a sign. In a verdict, null means quiet.
EPISODE = pl.Schema(
    {
        **dict.fromkeys((*SUBJECT, "direction"), pl.String),
        "value": pl.Float64,
        **dict.fromkeys(("n", "raised", "cleared", "onset"), pl.Int64),
    }
)
FIRING = col("cleared").is_null()


def none() -> pl.DataFrame:
    return pl.DataFrame(schema=EPISODE)


def verdicts(rows: pl.DataFrame, config: Config, charted: bool) -> pl.DataFrame:
    """The verdicts of the rules on scopes, on their figures or their charts. Each scope's rows are in order.

    Of a run of like verdicts only one is given, with its first `moment` and its latest value.
    """
    found = []
    for rule in RULES.values():
        if (test := rule.test) and test.charted == charted:
            direction = pl.lit("")
            if test.sign is not None:
                direction = pl.when(test.sign > 0).then(pl.lit("lenient")).otherwise(pl.lit("harsh"))
            judged = rows.filter(test.where).select(
                *NAMES,
                rule=pl.lit(rule.name),
                rater=pl.lit(""),
                direction=pl.when(test.enough(config) & test.fires(config)).then(direction),
                value=test.value,
                n=test.n,
                raised="moment",
            )
            found.append(_runs(judged))
    return pl.concat(found)


def extend(episodes: pl.DataFrame, later: pl.DataFrame) -> pl.DataFrame:
    """Carry some episodes on through later verdicts."""
    runs = pl.concat([episodes.filter(FIRING).drop("cleared"), later], how="diagonal")
    runs = _runs(runs.sort(SUBJECT, maintain_order=True))
    runs = runs.with_columns(cleared=pl.when(~ends(*SUBJECT)).then(col("raised").shift(-1)))
    return pl.concat([episodes.filter(~FIRING), runs.drop_nulls("direction").select(*EPISODE)])


def up_to_now(episodes: pl.DataFrame, present: pl.DataFrame, now: int) -> pl.DataFrame:
    """Carry episodes on through the present verdicts. A subject that has none is quiet."""
    fires = present.drop_nulls("direction")
    quiet = episodes.filter(FIRING).select(SUBJECT).join(fires, on=SUBJECT, how="anti")
    return extend(episodes, pl.concat([fires, quiet], how="diagonal").with_columns(raised=pl.lit(now, pl.Int64)))


def _runs(rows: pl.DataFrame) -> pl.DataFrame:
    start = rows.select(starts(*SUBJECT, "direction")).to_series()
    return rows.filter(start.shift(-1, fill_value=True)).with_columns(rows["raised"].filter(start))
