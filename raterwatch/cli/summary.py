"""What `replay`, `status` and `demo` print."""

import textwrap
from argparse import Namespace

import polars as pl

from raterwatch.cli.terminal import print_json, print_rejected, print_table
from raterwatch.figures import ENGINES, widest
from raterwatch.findings import verdict, wording
from raterwatch.results import Results
from streams.figures.catalogue import labels
from streams.figures.scopes import OVERALL
from streams.rules.catalogue import RULES

col = pl.col
_FIGURES = {
    "n": "n",
    "human_mean": "H1",
    "machine_mean": "engine",
    "mean_diff": "diff",
    "smd": "SMD",
    "r": "r",
    "qwk": "QWK",
    "exact": "exact",
}
_CHART = {"shewhart_point": "point", "shewhart_lower": "lower", "shewhart_upper": "upper"}
_EACH_RULE = 5
_MARKS = {"act": " !! ", "look": "  - ", "fine": "    "}
_COUNTS = """\
{events:,} events: {duplicates:,} duplicates, {rejected:,} rejected. An event is one score.
{responses:,} responses: {paired:,} paired, {human_only:,} without an engine score, {machine_only:,} without an H1.
Condition codes: {human_coded:,} from H1, {machine_coded:,} from the engine."""


def show(results: Results, args: Namespace) -> None:
    print_rejected(results.rejected)
    if args.report:
        results.write_report(args.report)
    if args.tables:
        results.write_tables(args.tables)
    if args.json:
        print_json(results.to_dict())
        return
    print(_COUNTS.format(**results.counts))
    if results.config.scale:
        origin = ", inferred from the human scores" if results.scale_inferred else ""
        print(f"Scale {results.config.scale}{origin}. Differences are human minus engine: above zero is lenient.")
    truncated = f" {n:,} of its scores were truncated to the scale." if (n := results.counts["truncated"]) else ""
    print(wording.engines(results.engine, results.other_engines) + truncated)
    print(wording.drift_tested(results.coverage))
    if closed := results.snapshot.closed:
        print(f"Closed, and so missing from the lists of responses: {wording.some(closed)}.")
    print("\nWhat needs attention")
    for found in verdict.findings(results):
        print(
            textwrap.fill(
                f"{found.headline}. {found.detail}", 110, initial_indent=_MARKS[found.level], subsequent_indent="    "
            )
        )
    firing = results.firing.with_columns(subject=wording.subject())
    cleared = results.alerts.height - firing.height
    withdrawn = f"; {n:,} were withdrawn" if (n := results.withdrawn.height) else ""
    print(f"\n{firing.height:,} alerts are firing; {cleared:,} have cleared{withdrawn}. --json has everything.")
    since = "raised (UTC)" if results.timed else "raised at row"
    for rule in RULES:
        rows = wording.gravest_first(firing.filter(~col("muted"), rule=rule))
        print_table(
            f"Firing: {rule}",
            rows,
            {"subject": "", "direction": "", "value": "value", "n": "n", "raised": since, "cause": "likely cause"},
            _EACH_RULE,
        )
    print_table(
        "Overall",
        results.scopes.filter(OVERALL, col("n") > 0),
        _FIGURES | {"adjacent": "adjacent", "sd_ratio": "SD ratio", "prmse": "PRMSE"},
    )
    print_table(
        "Administrations", results.administrations.filter(col("n") > 0), {"administration": ""} | _FIGURES | _CHART
    )
    print_table(
        "Items, widest gap first",
        widest(results.items.filter(col("n") > 0), "smd"),
        {"administration": "", "item": "item"} | _FIGURES,
    )
    print_table(
        "Groups, widest gap first",
        widest(results.groups.filter(col("n") > 0), "mean_diff"),
        {"dimension": "", "group": ""} | _FIGURES,
    )
    columns = {"rater": "", "n": "n", "bias": "bias", "rolling_n": "rolling n", "rolling_bias": "rolling bias"}
    raters = results.snapshot.raters
    print_table("Raters, widest gap first", widest(raters.filter(col("n") > 0), "rolling_bias"), columns)
    if raters["coreads"].sum():
        columns = {"rater": ""} | labels(
            "coreads", "coread_gap", "coread_exact", "severity", "severity_se", "infit", "subset"
        )
        print_table(
            "Raters beside their co-readers; a severity above zero is harsh",
            widest(results.raters, "coread_gap"),
            columns,
        )
        if (subsets := results.raters["subset"].drop_nulls().n_unique()) > 1:
            print(f"The raters form {subsets:,} unlinked subsets, and severities compare only within one.")
    if results.other_engines:
        print_table("Engines, each against H1", results.engines, ENGINES)
    unjudged = results.coverage.filter(col("unjudged") > 0).with_columns(col("reasons").list.join("; "))
    print_table(
        "Not judged",
        unjudged,
        {"rule": "rule", "of": "", "judged": "judged", "unjudged": "not", "reasons": "why"},
        len(RULES),
    )
