"""Every command's flags and help. This imports nothing heavy."""

import re
from argparse import ArgumentParser
from typing import Any, NoReturn

from raterwatch.cli import flags, model_arguments
from raterwatch.cli.flags import Flags, command


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that the scale -2-2 is no flag

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def parser() -> ArgumentParser:
    top = _Parser(
        prog="raterwatch", description="Monitor human and automated test scoring.", epilog="Start with: raterwatch demo"
    )
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)
    command(
        commands,
        "demo",
        "Run the live monitor on a simulated programme, with no services",
        "--exit",
        _demo,
        _simulation,
        flags.listening,
        flags.config,
    )
    command(
        commands,
        "replay",
        "Run the monitor over score files, with no services",
        "scores.csv --scale 1-4 --group language",
        _files,
        _replay,
        _output,
        _programme,
        flags.config,
    )
    worker = flags.kafka, flags.redis, flags.namespace, flags.listening, _programme, flags.config
    monitor = "Run the live worker, and serve the console and /metrics"
    command(commands, "monitor", monitor, "--scale 1-4 --kafka 127.0.0.1:9092", *worker)
    check = "Try the settings, Redis, Kafka and the latest events, before a monitor goes live"
    command(commands, "check", check, "--config raterwatch.toml", *worker)
    command(
        commands,
        "send",
        "Publish the events or case records in files to Kafka",
        "scores.csv --group language",
        _files,
        flags.kafka,
        flags.namespace,
        flags.config,
    )
    command(
        commands,
        "status",
        "Show the live figures and alerts, from Redis",
        "--json",
        _output,
        flags.redis,
        flags.namespace,
        _programme,
        flags.config,
    )
    rejected = "List the records that the workers rejected; write them out, and send them again once mended"
    command(commands, "rejected", rejected, "--out mend.jsonl", _rejected, flags.kafka, flags.namespace, flags.config)
    live = flags.kafka, flags.redis, flags.namespace, flags.config
    close = "Close administrations for good: free their responses, keep their figures, reject late events"
    command(commands, "close", close, "2026-03-07", _close, *live)
    command(commands, "erase", "Erase raters' or candidates' ids from the live state", "--rater r042", _erase, *live)
    command(
        commands,
        "simulate",
        "Write simulated scores or case records, with planted faults",
        "--out scores.csv --seed 1",
        _out,
        _simulation,
        flags.config,
    )
    either = _layout, flags.redis, flags.namespace, _programme, flags.config
    rescore = "List, as CSV, the responses that a flagged rater should have read again"
    command(commands, "rescore", rescore, "r042 > rescore.csv", _about("RATER"), *either)
    shadow = "Show what would change if an engine that scores in shadow became the one that counts"
    command(commands, "shadow", shadow, "engine-2 scores.csv second-engine.csv", _about("ENGINE"), _json, *either)
    backtest = "Estimate the false pages and the delay of the drift test, on your own scores dealt out at random"
    command(commands, "backtest", backtest, "scores.csv --scale 1-4", _files, _seed, _json, _programme, flags.config)
    model_arguments.add(commands)
    return top


def _programme(sub: ArgumentParser) -> None:
    flags.scale(sub)
    sub.add_argument(
        "--truncate-margin", metavar="POINTS|off", help="how far outside the scale an engine score may lie"
    )
    sub.add_argument("--engine", metavar="NAME", help="the engine that counts where several scored a response")
    sub.add_argument("--smd-denominator", choices=["pooled", "human", "paper"], help="what the SMD divides by")
    sub.add_argument("--center", metavar="zero|mean|NUMBER", help="the centre line of the Shewhart charts")


def _files(sub: ArgumentParser) -> None:
    sub.add_argument("files", nargs="+", metavar="FILE", help="CSV, TSV, xlsx, Parquet or JSON Lines; long or wide")
    _layout(sub)


def _about(subject: str) -> Flags:
    def add(sub: ArgumentParser) -> None:
        sub.add_argument("name", metavar=subject)
        sub.add_argument("files", nargs="*", metavar="FILE", help="score files; without any, the live state in Redis")

    return add


def _layout(sub: ArgumentParser) -> None:
    sub.add_argument(
        "--column",
        action="append",
        type=flags.mapping,
        default=[],
        metavar="FIELD=NAME",
        help="your header for a field, such as h1, h2, machine, h1_rater, response, item or time; repeats",
    )
    sub.add_argument("--group", action="append", default=[], metavar="NAME", help="a column that is a group; repeats")
    meaning = "a condition code of your own that stands in score cells; repeats"
    sub.add_argument("--code", action="append", default=[], metavar="CODE", help=meaning)
    sub.add_argument("--dates", choices=["dmy", "mdy"], help="how to read a time such as 03/04/2026")


def _seed(sub: ArgumentParser) -> None:
    sub.add_argument("--seed", type=int, default=0, metavar="N", help="the same seed gives the same deals")


def _replay(sub: ArgumentParser) -> None:
    sub.add_argument("--rejected", metavar="FILE", help="write the unusable rows here, each with its cause")


def _json(sub: ArgumentParser) -> None:
    sub.add_argument("--json", action="store_true", help="print every figure and alert as JSON")


def _rejected(sub: ArgumentParser) -> None:
    action = sub.add_mutually_exclusive_group()
    action.add_argument("--json", action="store_true", help="print them all as JSON Lines")
    action.add_argument("--out", metavar="FILE.jsonl", help="write them all here, to mend each line's `record`")
    action.add_argument("--resend", metavar="FILE.jsonl", help="send this file's records again, and strike them off")


def _close(sub: ArgumentParser) -> None:
    sub.add_argument("names", nargs="+", metavar="ADMINISTRATION")
    sub.add_argument("--force", action="store_true", help="even one that had an event in the last 24 hours")


def _erase(sub: ArgumentParser) -> None:
    for kind in "rater", "candidate":
        sub.add_argument(f"--{kind}", action="extend", nargs="+", default=[], metavar="ID")
    sub.add_argument("--administration", metavar="NAME", help="erase the candidates only here, if ids are reused")


def _output(sub: ArgumentParser) -> None:
    _json(sub)
    sub.add_argument("--report", metavar="FILE.html", help="write a report that works offline")
    sub.add_argument("--tables", metavar="DIR", help="write every table here, as CSV")


def _demo(sub: ArgumentParser) -> None:
    sub.add_argument("--exit", action="store_true", help="run to the end at full speed, print the results and exit")
    sub.add_argument("--rate", type=float, metavar="N", help="events a second (2,000; no limit with --exit)")
    _output(sub)


def _out(sub: ArgumentParser) -> None:
    sub.add_argument(
        "--out",
        metavar="FILE",
        help=".csv, .tsv, .jsonl or .parquet; the truth goes beside it. Without it, JSON Lines go to standard output."
        " With --cases, a folder",
    )


def _simulation(sub: ArgumentParser) -> None:
    meaning = "an examination of N clinical cases (18) and its physicians, instead of the speaking test"
    sub.add_argument("--cases", type=int, nargs="?", const=18, metavar="N", help=meaning)
    flags.scale(sub)
    sub.add_argument("--seed", type=int, metavar="N", help="the same seed gives the same data")
    for name, meaning in (
        ("administrations", "sittings, a week apart"),
        ("candidates", "candidates in each sitting"),
        ("items", "items for each candidate"),
        ("raters", "raters in the pool"),
        ("harsh", "raters planted as harsh"),
        ("lenient", "raters planted as lenient"),
        ("drifting", "raters planted to change halfway"),
    ):
        sub.add_argument(f"--{name}", type=int, metavar="N", help=meaning)
