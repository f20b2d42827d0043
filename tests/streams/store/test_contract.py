"""One suite for both stores."""

import pytest
import redis

from streams.errors import UnavailableError
from streams.store.interface import ConflictError, Writes
from streams.store.memory import MemoryStore
from streams.store.redis import RedisStore
from tests.support.services import free_port, until


@pytest.fixture(params=["memory", "redis"])
def store(request, namespace):
    return MemoryStore() if request.param == "memory" else RedisStore(request.getfixturevalue("stack").redis, namespace)


def test_a_commit_applies_every_kind_of_write(store):
    hashes = {"h": {"a": b"1", "b": b"2"}, "gone": {"a": b"1"}}
    store.commit(None, Writes(b"1", entries={number: b"%d" % number for number in range(1, 12)}, fields=hashes))
    store.commit(b"1", Writes(None, [(2, 9)], {9: b"merged"}, ["gone"], {"h": ["a"]}))
    assert (store.head(), store.fields("h"), store.fields("gone")) == (b"1", {"b": b"2"}, {})
    assert (store.entries(0, 3), store.entries(9, 3)) == ([b"1", b"merged", b"10"], [b"10", b"11"])


def test_a_commit_on_a_stale_head_writes_nothing(store):
    store.commit(None, Writes(b"1"))
    with pytest.raises(ConflictError):
        store.commit(None, Writes(b"2", fields={"h": {"a": b"1"}}))
    assert (store.head(), store.fields("h")) == (b"1", {})


def test_every_key_has_the_namespace_as_its_hash_tag(stack, namespace):
    (store := RedisStore(stack.redis, namespace)).commit(None, Writes(b"1", entries={1: b""}, fields={"h": {"a": b""}}))
    keys = {key.decode() for key in store.client.keys(f"*{namespace}*")}
    assert keys == {f"{{{namespace}}}:{name}" for name in ("head", "journal", "h")}


def test_a_full_redis_refuses_the_whole_commit(stack, namespace):
    store, client = RedisStore(stack.redis, namespace), redis.Redis.from_url(stack.redis)
    client.config_set("maxmemory", 1)
    try:
        with pytest.raises(UnavailableError, match="maxmemory"):
            store.commit(None, Writes(b"1", fields={"h": {"a": b"1"}}))
    finally:
        client.config_set("maxmemory", 0)
    assert (store.head(), store.fields("h")) == (None, {})


def test_an_absent_redis_is_named_without_its_password():
    port = free_port()
    with pytest.raises(UnavailableError, match=f"Redis at 127.0.0.1:{port}") as error:
        RedisStore(f"redis://user:hunter2@127.0.0.1:{port}", "n").head()
    assert "hunter2" not in str(error.value)


def test_a_primary_that_has_become_a_replica_is_hung_up_on(stack, namespace):
    store, client = RedisStore(f"{stack.redis}?client_name={namespace}", namespace), redis.Redis.from_url(stack.redis)
    client.replicaof("127.0.0.1", stack.redis.rpartition(":")[2])  # of itself, which never syncs
    try:
        with pytest.raises(UnavailableError, match="read only"):
            store.commit(None, Writes(b"1"))
    finally:
        client.replicaof("NO", "ONE")
    until(lambda: namespace not in [each["name"] for each in client.client_list()], 5)
