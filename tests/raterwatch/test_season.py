"""Closing and erasing from the command line, on real Kafka and Redis."""

from types import SimpleNamespace

from streams.kafka import scores
from streams.store.redis import RedisStore
from tests.support import stored
from tests.support.events import event, pairs, settled_part
from tests.support.services import until
from tests.support.worker import Worker


def sitting(name, rater):
    events = pairs([3] * 30, [2] * 30, administration=name, rater=rater)
    return [
        made | {"response": f"{name}-essay-{i // 2}", "candidate": f"{name}-person-{i // 2}x"}
        for i, made in enumerate(events)
    ]


def test_closures_and_erasures_hold_and_survive_a_rebuild(services, namespace):
    def run(*words):
        done = services.run(*words, "--namespace", namespace)
        return done.returncode, done.stderr

    services.monitor(namespace)
    services.publish(f"{namespace}.scores", sitting("march", "Annika") + sitting("april", "Bodhi"))
    before = services.settled(namespace, 120)
    assert run("close", "marhc") == (
        2,
        "raterwatch: no administration named 'marhc' has had an event. These have: april, march\n",
    )
    assert "add --force" in run("close", "march")[1]
    assert run("close", "march", "--force")[1].startswith("Closed")
    assert run("erase", "--rater", "Bodhi", "--candidate", "april-person-7x")[1].startswith(
        "Erased 1 rater and 1 candidate"
    )
    assert run("erase", "--candidate", "nobody")[0] == 2

    late = sitting("march", "Annika")[:1] + sitting("april", "Bodhi")[:2] + sitting("april", "Annika")[14:15]
    services.publish(f"{namespace}.scores", late)
    after = services.settled(namespace, 124)
    assert [after[key] for key in ("overall", "administrations")] == [
        before[key] for key in ("overall", "administrations")
    ]
    assert (after["closed"], [rater["rater"] for rater in after["raters"]]) == (["march"], ["Annika"])
    assert sorted(dict(letter.headers)["reason"] for letter in services.records(f"{namespace}.rejected")) == [
        b"administration: 'march' is closed",
        b"candidate: 'april-person-7x' has been erased",
        b"rater: 'Bodhi' has been erased",
    ]
    report = services.folder / f"{namespace}.html"
    assert run("status", "--report", report)[0] == 0 and "Closed administrations (march)" in report.read_text()

    services.monitor(new := f"new-{namespace}", "--source", namespace)
    until(lambda: services.counted(new) == 124 and not services.head(new).orders)
    assert settled_part(services.status(new)) == settled_part(after)
    for name in namespace, new:
        text = stored.of_redis(services.redis, name)
        assert [
            id for id in ("Annika", "Bodhi", "march-essay", "april-person-7x", "april-person-8x") if id in text
        ] == ["Annika", "april-person-8x"]


def test_an_administration_closes_by_age_while_others_go_on_and_not_through_an_outage(services, namespace, monkeypatch):
    worker = Worker(RedisStore(services.redis, namespace))
    with monkeypatch.context() as patch:
        for day, name in (0, "old"), (1, "paused"), (2, "paused"), (3, "paused"), (30, "new"):
            patch.setattr(scores, "time", SimpleNamespace(time_ns=lambda day=day: (30_000 + day) * 86_400 * 10**9))
            worker.read(event(day, "h1", 3, administration=name))
    monkeypatch.setitem(services.env, "RATERWATCH_CLOSE_AFTER_DAYS", "3")
    services.monitor(namespace)
    assert until(lambda: services.status(namespace)["closed"]) == ["old"]
