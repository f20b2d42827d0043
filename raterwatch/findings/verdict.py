"""What needs attention, worst first. Alerts with one subject, or one cause, make one finding."""

import polars as pl

from raterwatch.findings import of_data, of_raters, of_scopes, wording
from raterwatch.findings.analysis import Analysis
from raterwatch.findings.wording import Finding
from streams.rules.catalogue import PAGING
from streams.rules.episodes import SUBJECT

col = pl.col
_SCHEMA = dict.fromkeys(("level", "headline", "detail", "step", *SUBJECT[1:]), pl.String)


def findings(results: Analysis) -> list[Finding]:
    """There is an all-clear only if nothing else is found, and what was left untested is a finding too."""
    firing = results.firing.with_columns(step=wording.next_step(), pages=col("rule").is_in(PAGING))
    firing = wording.gravest_first(firing.with_columns(subject=wording.subject()))
    heard, muted = firing.filter(~col("muted")), firing.filter("muted")
    found = [
        *of_scopes.pages(heard.filter("pages"), muted.height),
        *of_raters.findings(heard.drop_nulls("rater"), results),
        *of_scopes.warnings(heard.filter(col("rater").is_null()), results),
        *of_data.findings(results),
    ]
    return sorted(found, key=lambda finding: finding.level != "act") or [of_data.all_clear(results)]


def as_table(found: list[Finding]) -> pl.DataFrame:
    return pl.DataFrame([vars(finding) | dict(finding.subject) for finding in found], _SCHEMA)
