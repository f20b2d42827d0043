import sys
from argparse import Namespace
from pathlib import Path

import polars as pl

from raterwatch.cli import options, terminal
from streams.events.text import CONTROL
from streams.kafka import dead_letters
from streams.kafka.cluster import REJECTED


def run(args: Namespace) -> None:
    cluster = options.settings(args).cluster()
    if args.resend:
        mended = dead_letters.parse(Path(args.resend).read_bytes().splitlines(), args.resend, cluster)
        still = {(letter.origin, letter.time) for letter in dead_letters.waiting(cluster)}
        fresh = [letter for letter in mended if (letter.origin, letter.time) in still]
        dead_letters.resend(cluster, fresh)
        skipped = f", and left out {len(mended) - len(fresh):,} that no longer wait" if fresh != mended else ""
        print(
            f"Sent {len(fresh):,} records again{skipped}. Any that is still bad will be listed anew.", file=sys.stderr
        )
        return
    found = dead_letters.waiting(cluster)
    if args.json:
        sys.stdout.buffer.writelines(letter.line() for letter in found)
    elif args.out:
        Path(args.out).write_bytes(b"".join(letter.line() for letter in found))
        advice = f"Mend each line's `record`, then: raterwatch rejected --resend {args.out}"
        print(f"Wrote {len(found):,} rejected records to {args.out}. {advice}", file=sys.stderr)
    else:
        rows = pl.DataFrame([(each.reason, each.origin) for each in found], _COLUMNS, orient="row")
        rows = rows.select(pl.all().str.replace_all(CONTROL, "?"))
        reasons = rows.group_by("reason").agg(pl.len(), pl.last("origin")).sort(-pl.col("len").cast(int), "reason")
        terminal.print_table("Rejected", reasons, {"len": "Records", "reason": "Reason", "origin": "Latest"})
        advice = " To mend them: raterwatch rejected --out FILE.jsonl" if found else ""
        print(f"{len(found):,} rejected records wait in {cluster.topic(REJECTED)}.{advice}")


_COLUMNS = {"reason": pl.String, "origin": pl.String}
