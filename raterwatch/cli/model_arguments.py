"""The flags and help of `scorer` and `model`. This imports nothing heavy."""

from argparse import ArgumentParser
from typing import Any

from raterwatch.cli import flags
from raterwatch.cli.flags import command

STRATEGIES = "regression, small-sample, mean-regression, stratified, unit or pooled"


def add(commands: Any) -> None:
    job = "Score case records from Kafka, and serve /metrics"
    command(
        commands,
        "scorer",
        job,
        "--models models --rubrics rubrics",
        _worker,
        flags.kafka,
        flags.namespace,
        flags.listening,
        flags.config,
    )
    job = "Fit, apply and compare weight models"
    model = commands.add_parser(
        "model", help=job, description=f"{job}.", epilog="example: raterwatch model compare table.csv"
    )
    actions = model.add_subparsers(dest="action", metavar="ACTION", required=True)
    for name, job, example, *groups in (
        ("fit", "Fit and save a model for each case", "table.csv --strategy pooled --out models", _table, _fit, _seed),
        (
            "score",
            "Score case records, or a table of counts",
            "cases.jsonl --models models --rubrics rubrics",
            _records,
            _score,
        ),
        (
            "explain",
            "Show how each action of a record counted",
            "cases.jsonl --record c17 --strategy unit --rubrics rubrics",
            _records,
            _explain,
        ),
        ("compare", "Cross-validate the strategies", "table.csv --report strategies.html", _table, _compare, _seed),
        (
            "sample",
            "Pick the records for experts to rate",
            "table.csv --size 45 --out to-rate.csv",
            _table,
            _sample,
            _seed,
        ),
        ("features", "Show each feature's correlations and skew", "essays.csv --features length,grammar", _table, _out),
        (
            "totals",
            "Sum each candidate's published case scores",
            "--out totals.csv",
            flags.kafka,
            flags.namespace,
            flags.config,
            _out,
        ),
    ):
        command(actions, name, job, example, *groups, _json)


def _json(sub: ArgumentParser) -> None:
    sub.add_argument("--json", action="store_true", help="print the result as JSON")


def _out(sub: ArgumentParser) -> None:
    sub.add_argument("--out", metavar="FILE", help="write the result here: .csv, .tsv, .jsonl or .parquet")


def _seed(sub: ArgumentParser) -> None:
    sub.add_argument("--seed", type=int, default=0, metavar="N", help="the same seed gives the same draws")


def _rubrics(sub: ArgumentParser) -> None:
    sub.add_argument("--rubrics", metavar="DIR", help="the rubrics that class actions")


def _columns(sub: ArgumentParser) -> None:
    meaning = "your header for a field, such as rating=score; repeats"
    sub.add_argument("--column", action="append", type=flags.mapping, default=[], metavar="FIELD=NAME", help=meaning)


def _worker(sub: ArgumentParser) -> None:
    sub.add_argument("--models", required=True, metavar="DIR", help="model files; changes apply without a restart")
    _rubrics(sub)


def _table(sub: ArgumentParser) -> None:
    sub.add_argument("table", metavar="TABLE", help="record, case, rating, and a column for each category")
    sub.add_argument("--ratings", metavar="FILE", help="record and rating, if not in the table; a record may repeat")
    sub.add_argument("--features", default="", metavar="A,B,C", help="the columns to weigh, instead of the categories")
    meaning = "a condition code for what cannot be scored, such as 'words < 5: blank'; repeats"
    sub.add_argument("--filter", action="append", default=[], metavar="RULE", help=meaning)
    for group in _columns, flags.scale, flags.config:
        group(sub)


def _records(sub: ArgumentParser) -> None:
    sub.add_argument("file", metavar="FILE", help="case records as JSON Lines, an action log, or a table of counts")
    weights = sub.add_mutually_exclusive_group(required=True)
    weights.add_argument("--models", metavar="DIR", help="what `model fit` saved")
    weights.add_argument("--strategy", metavar="S", help="stratified or unit, which need no fitting")
    for group in _rubrics, _columns, _out:
        group(sub)


def _fit(sub: ArgumentParser) -> None:
    sub.add_argument("--strategy", required=True, metavar="S", help=STRATEGIES)
    sub.add_argument("--out", required=True, metavar="DIR", help="the folder for the model files")
    sub.add_argument("--rubrics", metavar="DIR", help="the rubrics behind the counts; the models then refuse any other")
    sub.add_argument("--size", type=int, metavar="N", help="rated records a case: small-sample takes 90, pooled all")


def _score(sub: ArgumentParser) -> None:
    sub.add_argument(
        "--totals", action="store_true", help="give each candidate's total, instead of each record's score"
    )
    sub.add_argument("--rejected", metavar="FILE", help="list the unusable records here, each with its cause")


def _explain(sub: ArgumentParser) -> None:
    sub.add_argument("--record", metavar="ID", help="the record to explain; without it, all")


def _compare(sub: ArgumentParser) -> None:
    sub.add_argument("--report", metavar="FILE.html", help="write a report with charts, which works offline")
    sub.add_argument("--strategies", default="", metavar="A,B", help=f"only these, of {STRATEGIES}")
    sub.add_argument("--small-sample", type=int, metavar="N", help="rated records a case for small-sample (90)")
    sub.add_argument("--pooled-sample", type=int, metavar="N", help="rated records a case for pooled (45)")
    sub.add_argument("--criterion-reliability", type=float, metavar="R", help="of the column `criterion` (1)")


def _sample(sub: ArgumentParser) -> None:
    sub.add_argument("--size", type=int, metavar="N", help="records from each case (90)")
    _out(sub)
