"""The additive sums behind every figure of an administration, an item or a group.

A *scope* is an administration, an item and a group, any of which may be ALL. In each scope H1 is
tallied twice: `against` the engine, and against H2.
"""

import polars as pl

from streams.monitor import groups
from streams.monitor.programme import Programme
from streams.monitor.runs import running, starts
from streams.stats import agreement, prmse
from streams.stats.moments import CANDIDATES, RESPONSES, product
from streams.stats.scale import nearest_point

ALL = ""
ENGINE, H2 = "m", "h2"
SCOPE = ("against", "administration", "item", "dimension", "group")
CANDIDATE = ("administration", "candidate")
WITHIN = ("against", "item", "dimension", "group")  # a candidate's scopes, all in one administration

col = pl.col
_x, _y, _n = col("x"), col("y"), col("n")


def _pair_terms(step: pl.Expr) -> dict[str, pl.Expr]:
    return RESPONSES.terms(pl.lit(1), _x, _y) | agreement.terms(_x, col("p"), step)


_CANDIDATE_TERMS = CANDIDATES.terms(_n.sign(), _x // _n, _y // _n) | {
    # For standard errors that are clustered by candidate.
    "cluster_nn": _n * _n,
    "cluster_nd": product(_n, _x - _y),
    "cluster_dd": product(_x - _y, _x - _y),
}
_TRUE_TERMS = prmse.terms(col("reads"), col("total"), col("squares"), col("machine"))
_COVERAGE_TERMS = {
    "responses": pl.lit(1),
    "human_only": col("h1").is_not_null() & col("machine").is_null() & (col("machine_code") == ""),
    "machine_only": col("machine").is_not_null() & col("h1").is_null() & (col("h1_code") == ""),
    "human_coded": col("h1_code") != "",
    "machine_coded": col("machine_code") != "",
}
SUMS = (*_pair_terms(pl.lit(0)), *_CANDIDATE_TERMS, *_TRUE_TERMS, *_COVERAGE_TERMS)


def pairs(responses: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each H1 score `x` and the score `y` that it is tallied against; and their candidates."""
    scored = responses.filter(col("h1").is_not_null() & (col("machine").is_not_null() | col("h2").is_not_null()))
    scored = scored.with_columns(person=pl.concat_str(CANDIDATE, separator="\0").rank("dense") - 1)
    paired = pl.concat(
        scored.drop_nulls(other).select(
            "interval", "sign", "person", "administration", "item", "groups", against=pl.lit(against), x="h1", y=other
        )
        for against, other in ((ENGINE, "machine"), (H2, "h2"))
    )
    return paired, scored.select("person", *CANDIDATE).unique("person").sort("person")


def tally(
    responses: pl.DataFrame, paired: pl.DataFrame, candidates: pl.DataFrame, programme: Programme
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """What signed responses add to each scope in each interval, and their candidates' new sums.

    `paired` holds their `pairs`, and `candidates` the stored sums of the candidates in those; both
    number the candidates as `person`.
    """
    low, high, step = programme.points()
    cell = ["interval", "against", "administration", "item", "groups"]
    responses = responses.with_columns(against=pl.lit(ENGINE))
    cells = pl.concat(
        [
            _sum(paired.with_columns(p=nearest_point(_y, low, high, step)), cell, _pair_terms(step)),
            _sum(responses.drop_nulls(["reads", "machine"]), cell, _TRUE_TERMS),
            _sum(responses, cell, _COVERAGE_TERMS),
        ],
        how="diagonal",
    )
    by_item = pl.concat([_everyone(cells), groups.explode(cells)], how="diagonal")
    scopes = pl.concat([by_item, by_item.with_columns(item=pl.lit(ALL))])
    moves, candidates = _candidates(paired, candidates)
    scopes = pl.concat([scopes, moves], how="diagonal")
    # A group's items matter only over all administrations, for its mean_item_qwk.
    kept = scopes.filter((col("item") == ALL) | (col("dimension") == ALL))
    return add([kept, scopes.with_columns(administration=pl.lit(ALL))], ["interval", *SCOPE]), candidates


def add(parts: list[pl.DataFrame], by: list[str]) -> pl.DataFrame:
    return pl.concat(parts, how="diagonal").group_by(by).agg(col(SUMS).sum())


def _candidates(paired: pl.DataFrame, stored: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A candidate counts by their means, so each change takes back the old means and adds the new."""
    changes = paired.select(
        "person",
        "interval",
        "administration",
        "against",
        "item",
        "groups",
        n="sign",
        x=_x * col("sign"),
        y=_y * col("sign"),
    )
    whole = changes.with_columns(item=pl.lit(ALL))
    rows = pl.concat(
        [stored.drop("candidate"), _everyone(changes), _everyone(whole), groups.explode(whole)], how="diagonal"
    )
    rows = rows.with_columns(scope=pl.struct(WITHIN).hash()).sort("person", "scope", "interval")
    rows = rows.with_columns(opens=starts("person", "scope"))
    after = rows.with_columns(running(name, col("opens")) for name in "nxy")
    moved = col("interval").is_not_null()
    before = after.with_columns(col(name) - rows[name] for name in "nxy")
    signed = pl.concat(
        sums.filter(moved & (_n > 0)).with_columns(sign=pl.lit(sign)) for sums, sign in ((before, -1), (after, 1))
    )
    present = after.filter(col("opens").shift(-1, fill_value=True) & (_n > 0))
    return _sum(signed, ["interval", *SCOPE], _CANDIDATE_TERMS), present


def _everyone(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop("groups").with_columns(dimension=pl.lit(ALL), group=pl.lit(ALL))


def _sum(rows: pl.DataFrame, by: list[str], terms: dict[str, pl.Expr]) -> pl.DataFrame:
    signed = rows.select(*by, **{name: term * col("sign").cast(pl.Int128) for name, term in terms.items()})
    return signed.group_by(by).sum()
