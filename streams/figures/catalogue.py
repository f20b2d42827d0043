"""Every figure, declared once. The tables, the JSON, `/metrics` and the manual follow from here."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from streams.config import Config
from streams.figures import agreement, intervals
from streams.figures.moments import CANDIDATES, RESPONSES, ratio
from streams.figures.prmse import prmse
from streams.figures.scopes import H2, OVERALL
from streams.scale import UNIT

col = pl.col


@dataclass(frozen=True, eq=False)
class Figure:
    name: str
    label: str  # as a column's heading
    value: pl.Expr | Callable[[Config], pl.Expr] | None = None  # None if it comes ready made
    undefined: str = ""  # why it can be, although there are scores
    exported: bool = True  # to Prometheus

    def expression(self, config: Config) -> pl.Expr:
        if self.value is None:
            return col(self.name)
        return (self.value if isinstance(self.value, pl.Expr) else self.value(config)).alias(self.name)


def _smd(config: Config) -> pl.Expr:
    smd = RESPONSES.smd(config.smd_denominator)
    if config.smd_denominator == "human":  # between two humans, neither SD is the one
        return pl.when(col("against") == H2).then(RESPONSES.smd("pooled")).otherwise(smd)
    return smd


def _standardized(side: str) -> pl.Expr:
    mean, sd = (col(f"{side}_{name}").filter(OVERALL).first() for name in ("mean", "sd"))
    return ratio(col(f"{side}_mean") - mean, sd)


def _mean(total: str, n: str) -> pl.Expr:
    return ratio(col(total), col(n)) / UNIT


FEW = "there are fewer than two pairs"
_NO_KAPPA = "both sides gave one and the same score throughout"

# From a scope's sums: H1 against the engine, or against H2.
COMPARISON = (
    Figure("human_mean", "H1 mean", RESPONSES.mean("x")),
    Figure("human_sd", "H1 SD", RESPONSES.sd("x"), FEW),
    Figure("machine_mean", "Engine mean", RESPONSES.mean("y")),
    Figure("machine_sd", "Engine SD", RESPONSES.sd("y"), FEW),
    Figure("mean_diff", "Difference", RESPONSES.mean_diff),
    Figure("sd_ratio", "SD ratio", RESPONSES.sd_ratio, "the second scores do not vary"),
    Figure("smd", "SMD", _smd, "the scores do not vary"),
    Figure("rmse", "RMSE", RESPONSES.rmse),
    Figure("r", "r", RESPONSES.r, "one side's scores do not vary"),
    Figure(
        "candidate_r",
        "Candidate r",
        CANDIDATES.r,
        "there are fewer than two candidates, or one side's means do not vary",
    ),
    Figure("qwk", "QWK", agreement.qwk(), _NO_KAPPA),
    # These two start as the scope's own kappa. `compute` puts the mean in where there are several.
    Figure("mean_item_qwk", "Mean item QWK", agreement.qwk(), _NO_KAPPA),
    Figure("mean_administration_qwk", "Mean QWK of administrations", agreement.qwk(), _NO_KAPPA, exported=False),
    Figure("exact", "Exact", agreement.exact()),
    Figure("adjacent", "Adjacent", agreement.adjacent()),
)

_MARGIN = intervals.clustered_margin(RESPONSES.mean_diff, RESPONSES.n, CANDIDATES.n)
_R_LOW, _R_HIGH = intervals.correlation(CANDIDATES.r, CANDIDATES.n)
_FEW_CANDIDATES, _NO_R = "there are fewer than two candidates", "it needs candidate_r, and four candidates"

# From a scope's sums, against the engine only.
OF_ENGINE = (
    Figure("prmse", "PRMSE", prmse(), "it needs double-scored responses with engine scores, and true scores that vary"),
    Figure("mean_diff_low", "95% from", RESPONSES.mean_diff - _MARGIN, _FEW_CANDIDATES, exported=False),
    Figure("mean_diff_high", "to", RESPONSES.mean_diff + _MARGIN, _FEW_CANDIDATES, exported=False),
    Figure("candidate_r_low", "95% from", _R_LOW, _NO_R, exported=False),
    Figure("candidate_r_high", "to", _R_HIGH, _NO_R, exported=False),
)

_NO_H2 = "it needs the figure both against the engine and against H2"

# From the figures above, with those against H2 beside them as `h1_h2_*`.
DERIVED = (
    Figure("qwk_drop", "Drop in QWK", col("h1_h2_qwk") - col("qwk"), _NO_H2, exported=False),
    Figure("r_drop", "Drop in r", col("h1_h2_r") - col("r"), _NO_H2, exported=False),
    Figure(
        "standardized_gap",
        "Standardized gap",
        _standardized("human") - _standardized("machine"),
        "it needs pairs, and scores that vary on both sides",
        exported=False,  # except for groups
    ),
    Figure(
        "contributory_gap",
        "Contributory gap",
        lambda config: (1 - config.human_weight) * col("mean_diff"),
        "no response has both an H1 and an engine score",
        exported=False,
    ),
)

_UNPAIRED, _UNSEEDED = "no read has an engine score", "no seeded response was read"
_UNVARIED = "it needs reads that vary, of the rater and of peers"
_NO_COREADS = "no other rater has read the same responses"


def _of_pairs(name: str, label: str, count: pl.Expr) -> Figure:
    return Figure(name, label, ratio(count, col("coread_pairs")), _NO_COREADS, exported=False)


# From a rater's sums.
OF_RATER = (
    Figure("n", "Paired reads"),
    Figure("bias", "Bias", _mean("diff", "n"), _UNPAIRED),
    Figure("rolling_n", "Reads in the rolling window"),
    Figure("rolling_bias", "Rolling bias", _mean("rolling_diff", "rolling_n"), _UNPAIRED),
    Figure("reads", "Reads", exported=False),
    Figure("coded", "Codes", exported=False),
    Figure("peer_gap", "Gap from peers", undefined="no peer has read the same items"),
    Figure("noise_ratio", "Scatter, to peers'", undefined=_UNVARIED, exported=False),
    Figure("spread_ratio", "Spread, to peers'", undefined=_UNVARIED, exported=False),
    Figure("seconds", "Seconds", undefined="no read has a reading time", exported=False),
    Figure(
        "pace_ratio", "Pace, to peers'", undefined="it needs reading times of the rater and of peers", exported=False
    ),
    Figure("seeded_error", "Seeded error", undefined=_UNSEEDED, exported=False),
    Figure("seeded_n", "Seeded reads", exported=False),
    Figure("seeded_exact", "Seeded exact", ratio(col("seeded_exact"), col("seeded_n")), _UNSEEDED, exported=False),
    Figure("seeded_bias", "Seeded bias", _mean("seeded_diff", "seeded_n"), _UNSEEDED, exported=False),
    Figure("halo", "Flat profiles", undefined="no candidate was read on three traits in a row", exported=False),
    Figure("coreads", "Co-reads"),
    Figure("coread_gap", "Gap from co-readers", ratio(col("coread_gap"), col("coreads")), _NO_COREADS),
    _of_pairs("coread_exact", "Same as co-reader", col("coread_pairs") - col("coread_higher") - col("coread_lower")),
    _of_pairs("coread_adjacent", "Within a step", col("coread_adjacent")),
    _of_pairs("coread_higher", "Higher", col("coread_higher")),
    _of_pairs("coread_lower", "Lower", col("coread_lower")),
)

_UNLINKED = "no other rater has read the same candidates and items in an open administration"

# From the Rasch model, which is fitted only on request.
OF_RASCH = (
    Figure("severity", "Severity, logits", undefined=_UNLINKED, exported=False),
    Figure("severity_se", "SE", undefined=_UNLINKED, exported=False),
    Figure("infit", "Infit", undefined=_UNLINKED, exported=False),
    Figure("outfit", "Outfit", undefined=_UNLINKED, exported=False),
    Figure("fair_average", "Fair average", undefined=_UNLINKED, exported=False),
    Figure("subset", "Subset", undefined=_UNLINKED, exported=False),
)

OF_SCOPE = (*COMPARISON, *OF_ENGINE, *DERIVED)
FIGURES = {figure.name: figure for figure in (*OF_SCOPE, *OF_RATER, *OF_RASCH)}


def names(figures: tuple[Figure, ...]) -> list[str]:
    return [figure.name for figure in figures]


def labels(*wanted: str) -> dict[str, str]:
    """
    >>> labels("qwk", "bias")
    {'qwk': 'QWK', 'bias': 'Bias'}
    """
    return {name: FIGURES[name].label for name in wanted}
