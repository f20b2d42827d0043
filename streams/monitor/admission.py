"""The refusals that depend on what is stored: closed administrations, erased ids, and too many distinct values."""

import polars as pl

from streams.config import Limits
from streams.count.vocabulary import Vocabulary
from streams.events import groups
from streams.events.commands import IDS, among, is_erased
from streams.events.schema import MACHINE
from streams.events.text import Check, problems
from streams.store.archive import Summary

col = pl.col

# Each kind of name: its field, the setting that limits it, and its values.
_KINDS = {
    "raters": ("rater", "raters", IDS["rater"]),
    "engines": ("rater", "raters", pl.when(col("role") == MACHINE).then("rater")),
    "items": ("item", "items", col("item")),
    "administrations": ("administration", "administrations", col("administration")),
    "groups": ("groups", "groups", col("groups")),
}


def refusals(events: pl.DataFrame, summary: Summary, names: Vocabulary, limits: Limits) -> pl.Series | None:
    """Each event's reason for refusal, or None if all are admitted."""
    reasons = None
    if checks := _forgotten(events, summary):
        reasons = problems(events.with_columns(problem=pl.lit(None, pl.String)), checks)
    if checks := _excess(events if reasons is None else events.filter(reasons.is_null()), names, limits):
        reasons = problems(events.with_columns(problem=pl.lit(reasons, pl.String)), checks)
    return None if reasons is None or reasons.null_count() == len(reasons) else reasons


def _forgotten(events: pl.DataFrame, summary: Summary) -> list[Check]:
    checks = []
    present = set(events["administration"].unique()) if summary.closed or summary.erased else set()
    if closed := present.intersection(summary.closed):
        checks.append(Check("administration", col("administration").is_in(closed), "is closed"))
    if summary.erased_raters:
        checks.append(Check("rater", among("rater", summary.erased_raters, IDS["rater"]), "has been erased"))
    for name in present.intersection(summary.erased):
        named, unnamed, known = (
            is_erased(kind, name, summary.erased[name]) for kind in ("candidate", "unnamed", "response")
        )
        checks += [Check("candidate", named, "has been erased")]
        checks += [Check("response", unnamed | known, "is an erased candidate's")]
    return checks


def _excess(events: pl.DataFrame, names: Vocabulary, limits: Limits) -> list[Check]:
    checks = []
    for kind, (field, setting, values) in _KINDS.items():
        known, limit = getattr(names, kind), getattr(limits, setting)
        room = limit - (len(known) - (int(names.anonymous().sum()) if kind == "raters" else 1))
        if events.height * (groups.MOST_DIMENSIONS if kind == "groups" else 1) <= room:
            continue
        distinct = events.select(values.unique(maintain_order=True).cast(pl.String)).to_series()
        used = distinct.str.split(groups.AND).explode().drop_nulls().unique(maintain_order=True)
        if len(used) <= room:
            continue
        new = used.filter(~used.is_in(known.all().implode()) & ~used.str.ends_with(groups.IS))
        if len(beyond := new[max(room, 0) :]):
            parts = values.cast(pl.String).str.split(groups.AND)
            wrong = parts.list.eval(pl.element().is_in(beyond.implode())).list.any()
            checks.append(Check(field, wrong, f"would be one more than {limit:,} distinct {kind} (limits.{setting})"))
    return checks
