"""Listing, mending and resending, on a real broker."""

import json

from confluent_kafka import Producer

from streams.events.decoding import LARGEST_EVENT
from streams.kafka.batch import LARGEST_LETTER
from streams.kafka.cluster import Cluster
from streams.kafka.dead_letters import Letter, _readable, parse
from tests.support.events import event, feed
from tests.support.services import until

LONG_AGO = 1_700_000_000_000


def test_rejected_events_are_listed_mended_and_counted_once_at_their_first_time(services, namespace, cli, tmp_path):
    def rejected(*words):
        return cli("rejected", "--kafka", services.kafka, "--namespace", namespace, *words)

    services.monitor(namespace)
    options = {"compression.type": "gzip", "message.max.bytes": 10**7}
    producer = Producer({"bootstrap.servers": services.kafka, **options})
    huge = json.dumps(event("huge", "h1", 3, essay="x" * 3 * LARGEST_EVENT))
    for value in '{"response": "é", "role": "h1", "score": 33}', b"\xff{", huge:
        producer.produce(f"{namespace}.scores", value, partition=0, timestamp=LONG_AGO)
    producer.flush()
    until(lambda: services.counted(namespace) == 3)
    assert "score: '33.0' is not on the scale 1-4" in rejected()[1]

    rejected("--out", path := tmp_path / "mend.jsonl")
    off_scale, broken, cut = map(json.loads, path.read_text().splitlines())
    assert cut["reason"].startswith("record: is larger than 1 MiB (only the start")
    assert len(cut["record"]) == LARGEST_LETTER
    off_scale["record"]["score"] = 3
    path.write_text(f"{json.dumps(off_scale)}\n{{")
    status, _, said = rejected("--resend", path)
    assert (status, "line 2" in said) == (2, True)
    path.write_text(f"{json.dumps(off_scale)}\n{json.dumps(broken)}\n")
    assert "Sent 2 records" in rejected("--resend", path)[2]
    assert "Sent 0 records" in rejected("--resend", path)[2]

    counts = services.settled(namespace, 5)["counts"]
    assert (counts["events"], counts["rejected"], counts["responses"]) == (5, 4, 1)
    left = {each["origin"]: each["record"] for each in map(json.loads, rejected("--json")[1].splitlines())}
    assert sorted(left.values()) == sorted([cut["record"], broken["record"]])
    assert broken["origin"] not in left
    assert {record.timestamp for record in services.records(f"{namespace}.scores")} == {LONG_AGO}


def test_a_record_that_is_not_mended_goes_back_as_it_was():
    for value in None, b"", b"\xff\x00\n", b'{"a":"\\ud800"}', b'{"a":1e999}', b"[" * 5000, '{"a":"é\u2028"}'.encode():
        line = Letter("n.scores:0:0", 1, "why", _readable(value)).line()
        assert [letter.value() for letter in parse(line.splitlines(), "file", Cluster("a:1", "n"))] == [value]


def test_an_event_may_be_as_large_as_the_limit_and_no_larger():
    fits = json.dumps(event(1, "h1", 3)).encode().ljust(LARGEST_EVENT)
    counts = feed([fits, fits + b" "])["counts"]
    assert (counts["responses"], counts["rejected"]) == (1, 1)
