import sys
import time
from argparse import Namespace
from contextlib import closing

from raterwatch import api
from raterwatch.cli import options, summary, terminal
from streams.files import scores
from streams.kafka.cluster import SCORES, Cluster, Message, Publisher

_PART = 20_000


def run(args: Namespace) -> None:
    settings = options.settings(args)
    cluster = Cluster(settings.kafka, settings.namespace)
    found = api.read(args.files, options.layout(args))
    summary.print_rejected(found.rejected)
    total, done = found.events.height + found.rejected.height, 0
    cluster.create_topics(SCORES)
    with closing(Publisher(cluster)) as publisher, terminal.progress("Sending") as progress:
        for records in scores.records(found, time.time_ns() // 1000, _PART):
            publisher.publish(Message(SCORES, record) for record in records)
            done += len(records)
            progress(done, total)
    note = f" The monitor will reject the {found.rejected.height:,} above." if found.rejected.height else ""
    print(f"Sent {total:,} events to {cluster.topic(SCORES)}.{note}", file=sys.stderr)
