"""The rules. Each turns rows of figures into verdicts: does it fire, and which way."""

import polars as pl

from streams.monitor import figures
from streams.monitor.figures import ADMINISTRATION, ITEM
from streams.monitor.programme import Programme
from streams.monitor.state import SUBJECT
from streams.monitor.tallies import ENGINE, H2

SEQUENTIAL = ("rater_drift", "engine_shift")
RULES = (
    *SEQUENTIAL,
    "rater_bias",
    "rater_item_bias",
    "rater_erratic",
    "rater_central",
    "rater_fast",
    "rater_accuracy",
    "shewhart_administration",
    "shewhart_group",
    "mean_diff",
    "smd",
    "qwk",
    "correlation",
    "h1_h2_smd",
)

col = pl.col


def rater_bias(windows: pl.DataFrame, programme: Programme) -> pl.DataFrame:
    value, limits = figures.bias("rolling_diff", "rolling_n"), programme.thresholds
    fires = (_size(value) >= limits.bias) & (col("rolling_n") > limits.reads)
    return _verdicts("rater_bias", windows, ["rater"], value, fires, n="rolling_n", sign=value)


def rater_item_bias(tallies: pl.DataFrame, programme: Programme) -> pl.DataFrame:
    value = figures.bias("diff", "n")
    fires = (_size(value) >= programme.threshold("bias")) & (col("n") > programme.threshold("reads"))
    return _verdicts("rater_item_bias", tallies, ["rater", "item"], value, fires, sign=value)


def sequential(rule: str, alarms: pl.DataFrame, by: str) -> pl.DataFrame:
    """Verdicts from the states of a sequential test. `by` names what their `subject` is."""
    alarms = alarms.cast(dict.fromkeys(("moment", "reads", "onset"), pl.Int64)).rename({"subject": by or "subject"})
    sign = col("sign")
    return _verdicts(rule, alarms, [by], col("gap") / col("reads"), sign != 0, "reads", sign, onset=col("onset"))


def habits(rows: pl.DataFrame, programme: Programme) -> pl.DataFrame:
    limits = programme.habits
    paired, timed = (pl.min_horizontal(name, f"peers_{name}") >= limits.reads for name in ("paired", "timed"))
    noise, spread, pace, error = map(col, ("noise_ratio", "spread_ratio", "pace_ratio", "seeded_error"))
    misses = col("seeded_share") >= limits.seeded_error
    return pl.concat(
        _verdicts(rule, rows, ["rater"], value, fires, n)
        for rule, value, fires, n in (
            ("rater_erratic", noise, paired & (noise >= limits.noise_ratio), "paired"),
            ("rater_central", spread, paired & (spread <= limits.spread_ratio), "paired"),
            ("rater_fast", pace, timed & (pace <= limits.pace_ratio), "timed"),
            ("rater_accuracy", error, misses & (col("checked") >= limits.seeded_reads), "checked"),
        )
    )


def scopes(rows: pl.DataFrame, programme: Programme) -> pl.DataFrame:
    """The verdicts of the rules on administrations, items and groups. A scope's rows are in order."""
    subject = ["administration", "item", "dimension", "group"]
    points = figures.shewhart_points(rows, programme)
    outside = (_round(col("point") - col("upper")) > 0) | (_round(col("point") - col("lower")) < 0)
    verdicts = [
        _verdicts(
            rule,
            points.filter(kind),
            subject,
            col("point"),
            outside & (col("candidates") > programme.thresholds.candidates),
            n="candidates",
            sign=col("point") - col("center"),
        )
        for rule, kind in (("shewhart_administration", ADMINISTRATION), ("shewhart_group", ~ADMINISTRATION))
    ]
    enough = col("n") >= programme.threshold("responses")
    engine = rows.filter((col("against") == ENGINE) & (ADMINISTRATION | ITEM))
    humans = rows.filter((col("against") == H2) & ITEM)
    for rule, judged, value in (
        ("mean_diff", engine, col("mean_diff")),
        ("smd", engine, col("smd")),
        ("h1_h2_smd", humans, col("smd")),
    ):
        fires = enough & (_size(value) > programme.threshold(rule))
        verdicts.append(_verdicts(rule, judged, subject, value, fires, sign=value))
    for rule, of_item, of_administration in (("qwk", "qwk", "mean_item_qwk"), ("correlation", "r", "candidate_r")):
        value = pl.when(ITEM).then(of_item).otherwise(of_administration)
        hundredths = (_round(value * 100) + 0.5).floor()
        fires = enough & (hundredths < _round(programme.threshold(rule) * 100))
        verdicts.append(_verdicts(rule, engine, subject, value, fires))
    return pl.concat(verdicts).sort(pl.struct(SUBJECT).hash(), maintain_order=True)


def _verdicts(
    rule: str,
    rows: pl.DataFrame,
    subject: list[str],
    value: pl.Expr,
    fires: pl.Expr,
    n: str = "n",
    sign: pl.Expr | None = None,
    onset: pl.Expr | None = None,
) -> pl.DataFrame:
    """`direction` is null where the rule is quiet, and empty where it fires on a figure without a sign."""
    direction = pl.lit("") if sign is None else pl.when(sign > 0).then(pl.lit("lenient")).otherwise(pl.lit("harsh"))
    named = {key: col(key) if key in subject else pl.lit("") for key in SUBJECT} | {"rule": pl.lit(rule)}
    onset = pl.lit(None, pl.Int64) if onset is None else onset
    return rows.select(
        **named, direction=pl.when(fires).then(direction), value=value, n=n, onset=onset, moment="moment"
    )


def _round(value: pl.Expr) -> pl.Expr:
    """Shed floating-point noise, so that 3 - 2.7 is 0.30."""
    return value.round(9)


def _size(value: pl.Expr) -> pl.Expr:
    return _round(value.abs())
