"""The figures that users are shown for a scope, and the reason why each can be undefined."""

from dataclasses import dataclass

import polars as pl

from streams.monitor import figures
from streams.monitor.tallies import ENGINE, H2
from streams.stats import intervals
from streams.stats.moments import ratio

col = pl.col

FEW = "there are fewer than two pairs"
_NO_KAPPA = "both sides gave one and the same score throughout"
# H1 against the engine or against H2; and why each can be undefined although there are pairs.
COMPARISON = {
    "human_mean": "",
    "human_sd": FEW,
    "machine_mean": "",
    "machine_sd": FEW,
    "mean_diff": "",
    "sd_ratio": "the second scores do not vary",
    "smd": "the scores do not vary",
    "rmse": "",
    "r": "one side's scores do not vary",
    "candidate_r": "there are fewer than two candidates, or one side's means do not vary",
    "qwk": _NO_KAPPA,
    "mean_item_qwk": _NO_KAPPA,
    "mean_administration_qwk": _NO_KAPPA,
    "exact": "",
    "adjacent": "",
}
NAMES = ("administration", "item", "dimension", "group")
KINDS = {
    "overall": (figures.OVERALL, ()),
    "administrations": (figures.ADMINISTRATION, ("administration",)),
    "items": (figures.ITEM, ("administration", "item")),
    "groups": (figures.GROUP, ("dimension", "group")),
}
POOLED_ITEM = (col("administration") == "") & (col("item") != "") & (col("dimension") == "")
GROUP_ITEM = (col("item") != "") & (col("dimension") != "")


@dataclass(frozen=True)
class Figures:
    """H1 against the engine. A difference is human minus engine, and None is undefined."""

    n: int = 0
    human_mean: float | None = None
    human_sd: float | None = None
    machine_mean: float | None = None
    machine_sd: float | None = None
    mean_diff: float | None = None
    sd_ratio: float | None = None
    smd: float | None = None
    rmse: float | None = None
    r: float | None = None
    candidate_r: float | None = None
    qwk: float | None = None
    mean_item_qwk: float | None = None
    mean_administration_qwk: float | None = None
    exact: float | None = None
    adjacent: float | None = None
    prmse: float | None = None
    h1_h2: "Figures | None" = None  # the same, with H2 in the engine's place


def flat(scopes: pl.DataFrame, human_weight: float) -> pl.DataFrame:
    """A row for each scope: its own figures, H1 against H2 as `h1_h2_*`, and what follows from both."""
    engine = scopes.filter(against=ENGINE).select(
        *NAMES, "n", *COMPARISON, "prmse", "mean_diff_margin", "candidates", *figures.COVERAGE
    )
    table = beside(engine, "h1_h2_", scopes.filter(against=H2).select(*NAMES, "n", *COMPARISON))

    def z(side: str) -> pl.Expr:
        mean, sd = (col(f"{side}_{name}").filter(figures.OVERALL).first() for name in ("mean", "sd"))
        return ratio(col(f"{side}_mean") - mean, sd)

    low, high = intervals.correlation(col("candidate_r"), col("candidates"))
    return table.with_columns(
        mean_diff_low=col("mean_diff") - col("mean_diff_margin"),
        mean_diff_high=col("mean_diff") + col("mean_diff_margin"),
        candidate_r_low=low,
        candidate_r_high=high,
        qwk_drop=col("h1_h2_qwk") - col("qwk"),
        r_drop=col("h1_h2_r") - col("r"),
        standardized_gap=z("human") - z("machine"),
        contributory_gap=(1 - human_weight) * col("mean_diff"),
        coded_rate=ratio(col("human_coded"), col("responses")),
        engine_coded_rate=ratio(col("machine_coded"), col("responses")),
        unpaired_rate=ratio(col("human_only") + col("machine_only"), col("responses")),
    ).drop("mean_diff_margin")


# What `flat` derives, and why each can be undefined.
DERIVED = {
    "prmse": "it needs double-scored responses with engine scores, and true scores that vary",
    **dict.fromkeys(("mean_diff_low", "mean_diff_high"), "there are fewer than two candidates"),
    **dict.fromkeys(("candidate_r_low", "candidate_r_high"), "it needs candidate_r, and four candidates"),
    **dict.fromkeys(("qwk_drop", "r_drop"), "it needs the figure both against the engine and against H2"),
    "standardized_gap": "it needs pairs, and scores that vary on both sides",
    "contributory_gap": "no response has both an H1 and an engine score",
}


def beside(table: pl.DataFrame, prefix: str, part: pl.DataFrame) -> pl.DataFrame:
    """Add another table's columns for the same scopes, under a prefix. A missing count is 0."""
    part = part.select(*NAMES, pl.exclude(NAMES).name.prefix(prefix))
    return table.join(part, on=NAMES, how="left", maintain_order="left").with_columns(col(f"^{prefix}n$").fill_null(0))


def widest(rows: pl.DataFrame, figure: str) -> pl.DataFrame:
    return rows.sort(col(figure).abs(), descending=True, nulls_last=True, maintain_order=True)
