from argparse import Namespace

import polars as pl

from raterwatch import api, backtesting
from raterwatch.cli import options, terminal
from raterwatch.findings.wording import count


def run(args: Namespace) -> None:
    results = api.replay_with(args.files, options.layout(args), options.settings(args))
    terminal.print_rejected(results.rejected)
    found = results.backtest(args.seed)
    if args.json:
        terminal.print_json(found.to_dict())
        return
    print(
        f"{found.reads:,} reads were dealt at random to their {found.raters:,} raters"
        f" {count(found.deals, 'time')}, so that all are fair."
    )
    print(
        "Real raters have steady gaps and queues of their own, so take the false pages as a floor.\n"
        f"Other deals had {found.shifts:,} shifts of one SD, each for up to {backtesting.SPELL} candidates."
    )
    if not results.timed:
        print("The reads have no times, so row order stood for time.")
    figures = {
        "false_pages_per_1000_reads": "false pages in 1,000 reads",
        **({"false_pages_per_week": "a week"} if found.weeks else {}),
        "median_reads_to_notice": "median reads to notice",
    }
    shown = found.limits.with_columns(
        *(
            pl.Series(name, map(_with_interval, found.limits.select(name, f"{name}_low", f"{name}_high").rows()))
            for name in figures
        ),
        note=pl.when("in_force").then(pl.lit("in force")).otherwise(pl.lit("")),
    )
    terminal.print_table("With 95% intervals", shown, {"config": "config line", **figures, "note": ""})


def _with_interval(values: tuple[float | None, ...]) -> str:
    value, low, high = ("never" if each is None else f"{float(f'{each:.2g}'):g}" for each in values)
    return "not within the spell" if values[0] is None else f"{value} ({low} to {high})"
