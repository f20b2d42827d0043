"""The kinds of scope that users are shown, and the overall figures as a typed record."""

from dataclasses import dataclass

import polars as pl

from streams.figures import scopes
from streams.figures.catalogue import labels

KINDS = {
    "overall": (scopes.OVERALL, ()),
    "administrations": (scopes.ADMINISTRATION, ("administration",)),
    "items": (scopes.ITEM, ("administration", "item")),
    "groups": (scopes.GROUP, ("dimension", "group")),
}
ENGINES = {"engine": "Engine", "n": "n"} | labels("mean_diff", "mean_diff_low", "mean_diff_high", "qwk")
ENGINES |= {"qwk_low": "95% from", "qwk_high": "to"} | labels(
    "candidate_r", "candidate_r_low", "candidate_r_high", "exact", "prmse"
)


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


def widest(rows: pl.DataFrame, figure: str) -> pl.DataFrame:
    return rows.sort(pl.col(figure).abs(), descending=True, nulls_last=True, maintain_order=True)
