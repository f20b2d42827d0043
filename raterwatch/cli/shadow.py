from argparse import Namespace

import polars as pl

from raterwatch.cli import status
from raterwatch.cli.terminal import print_json, print_table
from raterwatch.findings import wording
from streams.rules.episodes import SUBJECT

col = pl.col
_FIGURES = {"mean_diff": "diff", "shadow_mean_diff": "would be", "qwk": "QWK", "shadow_qwk": "would be"}


def run(args: Namespace) -> None:
    found = status.live_or_replayed(args).shadow(args.name)
    if args.json:
        print_json(
            {name: part.to_dicts() if isinstance(part, pl.DataFrame) else part for name, part in vars(found).items()}
        )
        return
    print(f"On switching from {found.current} to {found.engine}, which has scored {found.scored:,} responses:")
    print(f"{wording.count(found.flags.height, 'alert')} would start, stop or turn round.")
    change = (
        pl.when(col("direction").is_null())
        .then(pl.lit("starts"))
        .when(col("shadow_direction").is_null())
        .then(pl.lit("stops"))
    )
    flags = found.flags.with_columns(col(SUBJECT).replace("", None), change=change.otherwise(pl.lit("turns round")))
    columns = {"subject": "", "rule": "rule", "change": "", "value": "value", "shadow_value": "would be"}
    print_table("Alerts", flags.with_columns(subject=wording.subject()), columns, most=40)
    print_table("Items", found.items, {"administration": "", "item": "item"} | _FIGURES)
    print_table("Groups", found.groups, {"dimension": "", "group": ""} | _FIGURES)
