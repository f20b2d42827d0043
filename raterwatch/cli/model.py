import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from raterwatch import case_scores, comparison, models
from raterwatch.cli import options
from raterwatch.cli.terminal import print_json, print_table
from raterwatch.web.comparison import HEADINGS, SET_HEADINGS, findings
from streams.files import export

col = pl.col
_ROWS, _LISTED = 200, 10


def run(args: Namespace) -> None:
    actions = _fit, _score, _explain, _compare, _sample, _features, _totals
    {action.__name__[1:]: action for action in actions}[args.action](args)


def _fit(args: Namespace) -> None:
    fitted = models.fit(args.table, args.strategy, **_reading(args), **_given(args, "rubrics", "size", "seed"))
    fitted.save(args.out)
    if args.json:
        print_json(msgspec.to_builtins(list(fitted.values())))
    else:
        rows = pl.DataFrame(
            {"case": case, "version": model.version, "ratings": model.ratings, "weights": len(model.terms)}
            for case, model in fitted.items()
        )
        print_table("Models", rows, {name: name for name in rows.columns}, _ROWS)
        if len(fitted) == 1:
            print_table("Weights", fitted.weights, {name: name for name in fitted.weights.columns[1:]}, _ROWS)
    notes = [(case, note) for case, model in fitted.items() for note in model.notes]
    for case, note in *notes, *((case, f"no model: {cause}") for case, cause in fitted.skipped.items()):
        _say(f"case {case!r}: {note}")
    if not args.rubrics and not args.features:
        _say("Without --rubrics, these models cannot tell when a rubric changes.")
    _say(f"Saved {len(fitted):,} of {len(fitted) + len(fitted.skipped):,} cases' models in {args.out}.")


def _score(args: Namespace) -> None:
    found = case_scores.score(args.file, args.models, **_scoring(args))
    for file, row, problem in found.rejected.head(_LISTED).iter_rows():
        _say(f"{file}, row {row}: {problem}")
    if found.rejected.height > _LISTED:
        _say(f"... and {found.rejected.height - _LISTED:,} more; --rejected FILE lists them all")
    if args.rejected:
        export.write(Path(args.rejected), [found.rejected])
    if args.totals:
        _show("Totals", found.totals, args)
    else:
        shown = "record", "case", "score", "rating", "code", "review"
        _show("Scores", found.scores, args, *shown, written=found.table)
    unknown = (
        found.scores["unknown_actions"]
        .explode()
        .drop_nulls()
        .value_counts()
        .sort("count", "unknown_actions", descending=[True, False])
    )
    if unknown.height:
        _say(f"No rule names {unknown.height:,} actions, most often: {str(unknown[:_LISTED, 0].to_list())[1:-1]}")
    review = found.scores["needs_review"].sum()
    _say(
        f"Scored {found.scores.height:,} records: {review:,} need review, {found.rejected.height:,} more were rejected."
    )


def _explain(args: Namespace) -> None:
    lines = case_scores.explain(args.file, args.models, record=args.record, **_scoring(args))
    if args.json or args.out:
        _show("", lines, args)
        return
    for (record, case), own in lines.group_by("record", "case", maintain_order=True):
        score = f"score {own['points'].sum():.2f}" if own["points"].count() else "not scored"
        own = own.with_columns(
            rule=pl.when("generic").then("generic: " + col("rule")).otherwise("rule"),
            outcome=col("outcome").replace("as ruled", None),
            value=pl.when(col("action").is_null()).then("value"),
        )
        shown = [name for name in own.drop("record", "case", "generic", "model").columns if own[name].count()]
        title = f"Record {record}, case {case}, model {own['model'][0]}: {score}"
        print_table(title, own, {name: name for name in shown}, own.height)


def _compare(args: Namespace) -> None:
    plan = _given(args, "strategies", "small_sample", "pooled_sample", "criterion_reliability", "seed")
    found = comparison.compare(args.table, **plan, **_reading(args))
    if args.report:
        found.write_report(args.report)
    if args.json:
        print_json(found.to_dict())
        return
    by_case = found.cases.pivot("strategy", index=["case", "n"], values="r")
    print_table(
        "Cross-validated r with the mean expert rating", by_case, {name: name for name in by_case.columns}, _ROWS
    )
    print_table("Sets of cases", found.sets, SET_HEADINGS, _ROWS)
    print_table("Strategies", found.strategies, HEADINGS)
    print("", *(f"{finding.headline}." for finding in findings(found)), sep="\n")


def _sample(args: Namespace) -> None:
    chosen = models.sample(args.table, **_given(args, "size", "seed"), **_reading(args))
    if args.json or args.out:
        _show("", chosen, args)
    else:
        export.write_csv(sys.stdout.buffer, chosen)


def _features(args: Namespace) -> None:
    table = models.feature_table(args.table, **_reading(args))
    _show("Features; r is with the rating", table, args, *table.columns[:-1])


def _totals(args: Namespace) -> None:
    from scorers.totals import published

    _show("Totals", published(options.settings(args).cluster()), args)


def _show(title: str, rows: pl.DataFrame, args: Namespace, *shown: str, written: pl.DataFrame | None = None) -> None:
    if args.out:
        export.write(Path(args.out), [rows if written is None else written])
        _say(f"Wrote {rows.height:,} rows to {args.out}.")
    if args.json:
        print_json(rows.to_dicts())
    elif not args.out:
        print_table(title, rows, {name: name for name in shown or rows.columns if rows[name].count()}, _ROWS)
        if not 0 < rows.height <= _ROWS:
            _say(
                f"There are {rows.height:,} rows; --json and --out FILE give them all." if rows.height else "None yet."
            )


def _reading(args: Namespace) -> dict[str, Any]:
    return {
        "features": args.features,
        "columns": dict(args.column),
        "filters": args.filter,
        "ratings": args.ratings,
        "config": options.settings(args),
    }


def _scoring(args: Namespace) -> dict[str, Any]:
    return {"columns": dict(args.column), **_given(args, "strategy", "rubrics")}


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _say(line: str) -> None:
    print(line, file=sys.stderr)
