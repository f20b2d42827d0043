"""The additive sums behind every figure of an administration, an item or a group.

A *scope* is an administration, an item and a group, any of which may be ALL. In each scope H1 is
tallied twice: `against` the engine, and against H2.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from streams.monitor import groups
from streams.monitor.programme import Programme
from streams.monitor.runs import ends, running, starts
from streams.stats import agreement, intervals, prmse
from streams.stats.moments import CANDIDATES, RESPONSES
from streams.stats.scale import nearest_point

ALL = ""
ENGINE, H2 = "m", "h2"
SCOPE = ("against", "administration", "item", "dimension", "group")
CANDIDATE = ("administration", "candidate")
WITHIN = ("against", "item", "dimension", "group")  # a candidate's scopes, all in one administration
INPUTS = (*CANDIDATE, "item", "groups", "h1", "h2", "machine", "h1_code", "machine_code", "reads", "total", "squares")

_CELL = ("against", "administration", "item", "groups")

col = pl.col
PAIRED = col("h1").is_not_null() & (col("machine").is_not_null() | col("h2").is_not_null())
_x, _y, _n = col("x"), col("y"), col("n")


def _pair_terms(step: pl.Expr) -> dict[str, pl.Expr]:
    return RESPONSES.terms(pl.lit(1), _x, _y) | agreement.terms(_x, col("p"), step)


_CANDIDATE_TERMS = CANDIDATES.terms(_n.sign(), col("mean_x"), col("mean_y")) | intervals.terms(_n, _x - _y)
_TRUE_TERMS = prmse.terms(col("reads"), col("total"), col("squares"), col("machine"))
_COVERAGE_TERMS = {
    "responses": pl.lit(1),
    "human_only": col("h1").is_not_null() & col("machine").is_null() & (col("machine_code") == ""),
    "machine_only": col("machine").is_not_null() & col("h1").is_null() & (col("h1_code") == ""),
    "human_coded": col("h1_code") != "",
    "machine_coded": col("machine_code") != "",
}
STEP_SUMS = (*_pair_terms(pl.lit(0)), *_CANDIDATE_TERMS)
SUMS = (*STEP_SUMS, *_TRUE_TERMS, *_COVERAGE_TERMS)


@dataclass(frozen=True)
class Tally:
    """What a batch of signed responses comes to."""

    totals: pl.DataFrame  # added to each scope
    steps: pl.DataFrame  # what each interval adds to the sums that rules read; a group's are only its candidates'
    candidates: pl.DataFrame  # the new sums of each `person`


def pairs(responses: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each H1 score `x` and the score `y` that it is tallied against; and their candidates."""
    scored = responses.filter(PAIRED)
    scored = scored.with_columns(person=pl.concat_str(CANDIDATE, separator="\0").rank("dense") - 1)
    paired = pl.concat(
        scored.select(
            "interval", "sign", "person", "administration", "item", "groups", against=pl.lit(against), x="h1", y=other
        ).drop_nulls("y")
        for against, other in ((ENGINE, "machine"), (H2, "h2"))
    )
    return paired, scored.select("person", *CANDIDATE).unique("person").sort("person")


def tally(responses: pl.DataFrame, paired: pl.DataFrame, candidates: pl.DataFrame, programme: Programme) -> Tally:
    """`paired` holds the responses' `pairs`, and `candidates` the stored sums of the people in those."""
    low, high, step = programme.points()
    rounded = paired.with_columns(p=nearest_point(_y, low, high, step))
    moments = rounded.select(*_CELL, "interval", **_signed(_pair_terms(step)))
    means, candidates = _means(paired, candidates)

    reads = pl.when(col("machine").is_not_null()).then(col("reads", "total", "squares"))
    engine = responses.with_columns(reads, against=pl.lit(ENGINE))
    others = add([engine.select(*_CELL, **_signed(_TRUE_TERMS | _COVERAGE_TERMS))], _CELL)
    cells = add([add([moments], _CELL), others], _CELL)
    within = add([_scopes(cells), add([means], SCOPE)], SCOPE)
    # A group's items matter only over all administrations, for its mean_item_qwk.
    overall = pl.concat([within, groups.explode(cells)], how="diagonal").with_columns(administration=pl.lit(ALL))

    items = _everyone(add([moments], ["against", "administration", "item", "interval"]))
    points = means.filter(against=ENGINE, item=ALL).with_columns(
        administration=pl.when(col("dimension") == ALL).then("administration").otherwise(pl.lit(ALL))
    )
    steps = items, items.filter(against=ENGINE).with_columns(item=pl.lit(ALL)), points
    return Tally(pl.concat([within, add([overall], SCOPE)]), pl.concat(steps, how="diagonal_relaxed"), candidates)


def add(parts: Sequence[pl.DataFrame], by: Sequence[str]) -> pl.DataFrame:
    """Sum the rows that agree in `by`. Grouping by one 64-bit hash is several times quicker than by the texts."""
    rows = pl.concat(parts, how="diagonal_relaxed", rechunk=True)
    sums = [name for name in SUMS if name in rows.columns]
    return rows.group_by(key=pl.struct(by).hash()).agg(col(by).first(), col(sums).sum().cast(pl.Int128)).drop("key")


def _scopes(rows: pl.DataFrame) -> pl.DataFrame:
    """Each row three times or more: for its item, for its administration, and for each of its groups there."""
    whole = rows.with_columns(item=pl.lit(ALL))
    return pl.concat([_everyone(rows), _everyone(whole), groups.explode(whole)], how="diagonal")


def _means(paired: pl.DataFrame, stored: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A candidate counts by their means, so each pair takes back the old means and adds the new."""
    paired = paired.with_columns(cell=pl.struct(_CELL).hash())
    scopes = _scopes(paired.select("cell", *_CELL).unique("cell"))
    scopes = scopes.with_columns(within=pl.concat_str(WITHIN, separator=groups.IS), scope=pl.struct(SCOPE).hash())
    changes = paired.select("cell", "person", "interval", **_signed({"n": pl.lit(1), "x": _x, "y": _y}))
    changes = changes.join(scopes.select("cell", "within", "scope"), on="cell").drop("cell")

    own = pl.concat([stored.select("person", "within", "n", "x", "y"), changes], how="diagonal")
    own = own.with_columns(key=col("within").hash() + col("person")).sort("key", "interval")
    after = running(own.with_columns(start=starts("key")), "n", "x", "y")
    present = after.filter(ends("key") & (_n > 0)).sort("person", maintain_order=True)

    after = after.with_columns(mean_x=_x // _n, mean_y=_y // _n)
    until = pl.when(~col("start")).then("interval").shift(-1)
    terms = after.select(col("scope").backward_fill(), "interval", until=until, **_CANDIDATE_TERMS)
    added, taken = (
        terms.group_by("scope", interval=moment).agg(col(*_CANDIDATE_TERMS).sum() * sign).drop_nulls("interval")
        for moment, sign in (("interval", 1), ("until", -1))
    )
    steps = pl.concat([added, taken]).join(scopes.select("scope", *SCOPE).unique("scope"), on="scope")
    return steps.drop("scope"), present


def _everyone(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop("groups", strict=False).with_columns(dimension=pl.lit(ALL), group=pl.lit(ALL))


def _signed(terms: dict[str, pl.Expr]) -> dict[str, pl.Expr]:
    return {name: term * col("sign") for name, term in terms.items()}
