"""One suite for both stores."""

import polars as pl
import pytest
import redis
from hypothesis import given

from streams.errors import UnavailableError
from streams.store import pages
from streams.store.interface import ConflictError, Writes
from streams.store.memory import MemoryStore
from streams.store.redis import RedisStore
from streams.store.table import Table
from tests.support.events import randoms
from tests.support.services import free_port, until

TABLE = Table("t", ("shard", "a", "b"), {"text": pl.String, "big": pl.Int128, "real": pl.Float64}, sharded=True)
PAGED = Table("p", ("shard", "key"), {"value": pl.Int64}, sharded=True, fill=4)


@pytest.fixture(params=["memory", "redis"])
def store(request, namespace):
    return MemoryStore() if request.param == "memory" else RedisStore(request.getfixturevalue("stack").redis, namespace)


def test_a_commit_applies_every_kind_of_write(store):
    store.commit(
        None, b"1", Writes({"h": ([b"a", b"b"], [b"1", b"2"]), "gone": ([b"a"], [b"1"])}, appends={"log": b"x"})
    )
    store.commit(b"1", b"2", Writes(deletes={"h": [b"a"]}, appends={"log": b"y"}, drops=["gone"]))
    assert store.get({"h": [b"a", b"b"], "gone": [b"a"]}) == [None, b"2", None]
    assert store.snapshot(["h"], ["log"]) == (b"2", [[b"2"], [b"x", b"y"]])


def test_a_commit_on_a_stale_head_writes_nothing(store):
    store.commit(None, b"1", Writes())
    with pytest.raises(ConflictError):
        store.commit(None, b"2", Writes({"h": ([b"a"], [b"1"])}))
    assert store.snapshot(["h"]) == (b"1", [[]])


def test_a_table_gives_back_what_was_written(store):
    rows = pl.DataFrame(
        [("s", "1", "x", 'a"b\\,\n\r#', 10**30, 0.1), ("s", "1", "x", "", None, None), ("t", "é", "", "NA", -1, 1e-9)],
        dict.fromkeys(TABLE.key, pl.String) | TABLE.columns,
        orient="row",
    )
    TABLE.write(writes := Writes(), rows)
    store.commit(None, b"1", writes)
    keys = pl.DataFrame([("s", "1", "x"), ("t", "absent", ""), ("t", "é", "")], list(TABLE.key), orient="row")
    assert TABLE.read(store, keys).equals(rows)


def rewrite(store, numbers, value, leave_out=0):
    """Returns what was there."""
    paged, writes = pages.Pages(store, PAGED), Writes()
    keys = pl.DataFrame({"shard": "s", "key": list(map(str, numbers))})
    found = paged.take(keys)
    paged.put(writes, keys[leave_out:].with_columns(value=value))
    store.commit(store.head(), b"%d" % value, writes)
    return dict(found.select(pl.col("key").cast(int), "value").rows())


@given(randoms)
def test_pages_behave_as_a_dict_while_they_split(rng):
    store, expected = MemoryStore(), {}
    for turn in range(12):
        numbers = rng.sample(range(600), rng.choice([1, 10, 200]))
        assert rewrite(store, numbers, turn, 2) == {key: expected.pop(key) for key in numbers if key in expected}
        expected |= dict.fromkeys(numbers[2:], turn)
        found = [(int(row["key"]), row["value"]) for part in pages.scan(store, PAGED, "s") for row in part.to_dicts()]
        assert sorted(found) == sorted(expected.items())


def test_a_scan_finds_each_value_once_while_pages_split_under_it(store, monkeypatch):
    monkeypatch.setattr(pages, "_SCANNED", 3)
    rewrite(store, range(200), 0)
    found = []
    for turn, part in enumerate(pages.scan(store, PAGED, "s"), 1):
        found += map(int, part["key"])
        if turn < 4:
            rewrite(store, range(200 * turn, 200 * turn + 200), turn)
    assert len(found) == len(set(found)) and set(range(200)) <= set(found)


def test_a_full_redis_refuses_the_whole_commit(stack, namespace):
    store, client = RedisStore(stack.redis, namespace), redis.Redis.from_url(stack.redis)
    client.config_set("maxmemory", 1)
    try:
        with pytest.raises(UnavailableError, match="maxmemory"):
            store.commit(None, b"1", Writes({"h": ([b"a"], [b"1"])}))
    finally:
        client.config_set("maxmemory", 0)
    assert store.snapshot(["h"]) == (None, [[]])


def test_an_absent_redis_is_named_without_its_password():
    port = free_port()
    with pytest.raises(UnavailableError, match=f"Redis at 127.0.0.1:{port}") as error:
        RedisStore(f"redis://user:hunter2@127.0.0.1:{port}", "n").head()
    assert "hunter2" not in str(error.value)


def test_a_head_that_changed_and_came_back_during_a_turn_refuses_the_commit(stack, namespace):
    store, other = RedisStore(stack.redis, namespace), RedisStore(stack.redis, namespace)
    store.commit(None, b"1", Writes())
    with store.turn(), pytest.raises(ConflictError):
        other.commit(b"1", b"2", Writes())
        other.commit(b"2", b"1", Writes())  # as a restore would
        store.commit(b"1", b"3", Writes())


def test_a_failure_in_a_turn_is_retried_only_if_the_state_changed_under_it(stack, namespace):
    store = RedisStore(stack.redis, namespace)
    with pytest.raises(KeyError), store.turn():
        raise KeyError
    with pytest.raises(UnavailableError), store.turn():
        RedisStore(stack.redis, namespace).commit(None, b"1", Writes())
        raise KeyError


def test_a_primary_that_has_become_a_replica_is_hung_up_on(stack, namespace):
    store, client = RedisStore(f"{stack.redis}?client_name={namespace}", namespace), redis.Redis.from_url(stack.redis)
    client.replicaof("127.0.0.1", stack.redis.rpartition(":")[2])  # of itself, which never syncs
    try:
        with pytest.raises(UnavailableError, match="read only"), store.turn():
            pass
    finally:
        client.replicaof("NO", "ONE")
    until(lambda: namespace not in [each["name"] for each in client.client_list()], 5)
