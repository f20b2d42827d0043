"""Each stated limit refuses quickly and clearly, in a process whose memory and time are capped."""

import json
import resource
import subprocess
import sys

import pytest

from tests.support.services import ROOT

MEGABYTES, CPU_SECONDS = 1500, 60


def event(**more):
    return json.dumps({"response": "a", "role": "h1", "score": 3} | more).encode()


def case(**more):
    return json.dumps({"record": "a", "case": "asthma"} | more).encode()


def nested(record, key):
    return record[:-1] + f', "{key}": {"[" * 200_000}{"]" * 200_000}}}'.encode()


def monitor(records):
    """The reasons for the rejections. All records but one must count."""
    from raterwatch import settings
    from streams.monitor.ledger import Ledger
    from streams.store.memory import MemoryStore
    from tests.support.events import chunks, prepare

    ledger, letters = Ledger(MemoryStore(), settings.load(overrides={"scale": "1-4"})), []
    for batch in chunks(records, 42_000):
        letters += (work := prepare(ledger, batch)).publish
        work.commit(letters.extend)
    assert ledger.head().events - ledger.head().rejected == len(records) - 1
    return [dict(letter.headers)["reason"].decode() for letter in letters]


def scorer(records):
    from scorers import records as reader

    return reader.decode(records, 2**60).heads["problem"].drop_nulls().to_list()


def rubric(text):
    import tempfile
    from pathlib import Path

    from scorers import rubric
    from streams.errors import InputError

    with tempfile.TemporaryDirectory() as folder, pytest.raises(InputError) as error:
        Path(folder, "case.toml").write_text(text)
        rubric.load(Path(folder))
    return [str(error.value)]


def distinct(field, count):
    values = ({"school": i} if field == "groups" else str(i) for i in range(count + 1))
    return monitor([event(response=str(i), **{field: value}) for i, value in enumerate(values)])


LIMITS = {
    "record: is larger than 1 MiB": lambda: monitor([event(note="x" * 50_000_000), event()]),
    "record: is nested too deeply": lambda: monitor([nested(event(), "groups"), event()]),
    "is longer than 512 bytes": lambda: monitor([event(rater="x" * 900_000), event()]),
    "groups: more than 32 dimensions": lambda: monitor([event(groups=dict.fromkeys(range(50_000), 1)), event()]),
    "more than 100,000 distinct raters": lambda: distinct("rater", 100_000),
    "more than 20,000 distinct items": lambda: distinct("item", 20_000),
    "more than 20,000 distinct administrations": lambda: distinct("administration", 20_000),
    "more than 20,000 distinct groups": lambda: distinct("groups", 20_000),
    "record: is larger than 4 MiB": lambda: scorer([case(note="x" * 50_000_000)]),
    "is nested too deeply": lambda: scorer([nested(case(actions=[]), "note")]),
    "actions: Expected `array` of length <= 10000": lambda: scorer(
        [case(actions=[{"action": "a", "minute": 1}] * 10**5)]
    ),
    "features: Expected `object` of length <= 1000": lambda: scorer([case(features=dict.fromkeys(range(10**5), 1))]),
    "it is larger than 16 MiB": lambda: rubric("#" * 50_000_000),
    "case.toml: cannot be read as a rubric": lambda: rubric("format = " + "[" * 10**6),
}


def test_each_limit_refuses_within_the_caps():
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEGABYTES * 10**6,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)

    run = subprocess.run([sys.executable, "-m", "tests.test_limits"], cwd=ROOT, preexec_fn=cap, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()[-2000:]
    said = json.loads(run.stdout)
    assert {cause: reasons for cause, reasons in said.items() if len(reasons) != 1 or cause not in reasons[0]} == {}


if __name__ == "__main__":
    print(json.dumps({cause: attempt() for cause, attempt in LIMITS.items()}))
