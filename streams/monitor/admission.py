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
_USED = {
    kind: values.unique(maintain_order=True)
    .cast(pl.String)
    .str.split(groups.AND)
    .explode()
    .unique(maintain_order=True)
    .drop_nulls()
    .implode()
    for kind, (_, _, values) in _KINDS.items()
}


def used_names(events: pl.DataFrame) -> dict[str, pl.Series]:
    """The distinct names of each kind, in order of appearance."""
    lists = events.select(**_USED)
    return {kind: lists[kind][0] for kind in _KINDS}


def refusals(
    events: pl.DataFrame, used: dict[str, pl.Series], summary: Summary, names: Vocabulary, limits: Limits
) -> pl.Series | None:
    """Each event's reason for refusal, or None if all are admitted. `used` has their `used_names`."""
    reasons = None
    if checks := _forgotten(set(used["administrations"]), summary):
        reasons = problems(events.with_columns(problem=pl.lit(None, pl.String)), checks)
        used = used_names(events.filter(reasons.is_null())) if reasons.null_count() < len(reasons) else used
    if checks := _excess(used, names, limits):
        reasons = problems(events.with_columns(problem=pl.lit(reasons, pl.String)), checks)
    return None if reasons is None or reasons.null_count() == len(reasons) else reasons


def _forgotten(present: set[str], summary: Summary) -> list[Check]:
    checks = []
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


def _excess(used: dict[str, pl.Series], names: Vocabulary, limits: Limits) -> list[Check]:
    checks = []
    for kind, (field, setting, values) in _KINDS.items():
        known, limit = getattr(names, kind), getattr(limits, setting)
        room = limit - (len(known) - (int(names.anonymous().sum()) if kind == "raters" else 1))
        if len(used[kind]) <= room:
            continue
        new = used[kind].filter(~used[kind].is_in(known.all().implode()) & ~used[kind].str.ends_with(groups.IS))
        if len(beyond := new[max(room, 0) :]):
            parts = values.cast(pl.String).str.split(groups.AND)
            wrong = parts.list.eval(pl.element().is_in(beyond.implode())).list.any()
            checks.append(Check(field, wrong, f"would be one more than {limit:,} distinct {kind} (limits.{setting})"))
    return checks
