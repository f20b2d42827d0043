"""Each engine against H1, on all the open responses that it has scored, whether it counts there or not."""

import numpy as np
import polars as pl

from streams.compiled import Rows
from streams.count.reads import NONE, VOID
from streams.count.sums import Sums
from streams.events.schema import MACHINE
from streams.figures.catalogue import FIGURES
from streams.figures.intervals import Z
from streams.figures.scopes import ENGINE, SUMS
from streams.monitor.replica import Replica

MOST = 50
_FOLDS = 20  # of candidates, each left out in turn for the interval of kappa
_SHOWN = (
    "mean_diff",
    "mean_diff_low",
    "mean_diff_high",
    "smd",
    "r",
    "candidate_r",
    "candidate_r_low",
    "candidate_r_high",
    "exact",
    "adjacent",
    "prmse",
    "qwk",
)

col = pl.col


def side_by_side(replica: Replica) -> pl.DataFrame:
    """In the order in which they count."""
    counter, names = replica.counter, replica.counter.names
    with replica.lock:
        sums = {engine: Sums() for engine in list(counter.engines_since())[:MOST]}
        reads = counter.filed.reads.used[1:]
        scored = (reads["role"] == MACHINE) & (reads["code"] != VOID) & (reads["score"] != NONE)
        for resolved, members in counter.resolve_all() if sums else ():
            resolved["administration"] = names.ids.texts.table.rows["key"][resolved["candidate"]] % _FOLDS + 1
            resolved["groups_stop"], resolved["h2"] = resolved["groups_start"], NONE
            for engine, own in sums.items():
                theirs = reads[scored & (reads["rater"] == names.engines.all().index_of(engine))]
                resolved["machine"] = _scores(theirs, resolved, names.scales())
                own.add(resolved, members, names.scales())
    rows = [_figures(own, replica).select(pl.lit(engine).alias("engine"), pl.all()) for engine, own in sums.items()]
    return pl.concat(rows or [pl.DataFrame()])


def _scores(reads: Rows, resolved: Rows, scales: Rows) -> Rows:
    """For some consecutive responses, truncated to their scales."""
    scores, places = np.full(len(resolved), NONE), reads["response"] - resolved["response"].min(initial=2**31 - 1)
    here = (places >= 0) & (places < len(resolved))
    scale = scales[resolved["item_number"][places[here]]]
    scores[places[here]] = reads["score"][here].clip(scale["least"], scale["most"])
    return scores


def _figures(sums: Sums, replica: Replica) -> pl.DataFrame:
    folds = sums.frame().filter(item=0).select(SUMS)
    without_each = (
        folds.filter(col("n") > 0).select(pl.all().sum() - pl.all()).select(FIGURES["qwk"].expression(replica.config))
    )
    spread = without_each.select((col("qwk").sort().var(ddof=0) * (pl.len() - 1)).sqrt().replace(0, None)).item()
    whole = folds.sum().with_columns(against=pl.lit(ENGINE))
    figures = whole.select("n", *(FIGURES[name].expression(replica.config) for name in _SHOWN))
    margin = Z * pl.lit(spread, pl.Float64)
    return figures.with_columns(qwk_low=col("qwk") - margin, qwk_high=(col("qwk") + margin).clip(upper_bound=1))
