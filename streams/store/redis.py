"""The store of the live monitor."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast
from urllib.parse import urlsplit

import msgspec
import redis
from redis.backoff import NoBackoff
from redis.exceptions import NoPermissionError
from redis.retry import Retry

from streams.errors import InputError, StateError, UnavailableError
from streams.store.interface import ConflictError, Writes

TIMEOUT_SECONDS = 10
_HINTS = {
    "No such file": " Check the URL's ssl_ca_certs",
    "CERTIFICATE_VERIFY_FAILED": " Name its authority in the URL, with ?ssl_ca_certs=FILE",
    "reset by peer": "; if it needs TLS, the URL begins rediss://",
    "access one of the keys": "; they begin {}",
}


class RedisStore:
    def __init__(self, url: str, namespace: str, password: str = "") -> None:
        try:
            # No retries here: after a timeout only the head can tell whether a commit was applied.
            self.client = redis.Redis.from_url(
                url,
                password=password or None,
                socket_timeout=TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),
            )
            pool = self.client.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # or a misspelt option would fail only on first use
            if "@" in url and "@" not in urlsplit(url).netloc:  # part of a password would pass for the address
                raise ValueError
        except (ValueError, TypeError, redis.RedisError):
            raise InputError(
                "--redis: expected a URL such as redis://127.0.0.1:6379; a password can go in RATERWATCH_REDIS_PASSWORD"
            ) from None
        server = self.client.get_connection_kwargs()
        self._address = server.get("path") or f"{server.get('host')}:{server.get('port', 6379)}"
        self.namespace = namespace
        self._prefix = f"{{{namespace}}}:"  # the braces keep the keys together on a cluster
        self._head, self._journal = self._prefix + "head", self._prefix + "journal"

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except redis.WatchError as error:
            if error.__context__:  # redis-py reports a connection lost under WATCH as a change
                raise UnavailableError(f"Redis at {self._address}: the connection was lost") from None
            raise ConflictError from None
        except redis.AuthenticationError:
            raise InputError(
                f"Redis at {self._address}: refused the login: check RATERWATCH_REDIS_PASSWORD, and the URL's user@"
            ) from None
        except redis.RedisError as error:
            if isinstance(error, redis.ReadOnlyError):  # after a failover, only a new connection finds the new primary
                self.client.connection_pool.disconnect(inuse_connections=False)
            cause = str(error).rpartition("caused error: ")[2]  # drop the echo of the command and its data
            hint = next((hint for sign, hint in _HINTS.items() if sign in cause), "").format(self._prefix)
            raise UnavailableError(f"Redis at {self._address}: {cause}{hint}") from None

    def refuse_eviction(self) -> None:
        """The volatile policies take only keys that expire, and no state does."""
        with self.reaching():
            policy = cast(Any, self.client.info("memory")).get("maxmemory_policy", "")  # hosted ones forbid CONFIG
        if policy.startswith("allkeys"):
            raise StateError(
                f"Redis at {self._address} may evict the state, since its maxmemory-policy is {policy}:"
                " set that to noeviction, and rebuild into a new namespace if INFO shows any evicted_keys"
            )

    def rehearse(self) -> None:
        """Give every kind of command that a worker does, and leave nothing behind."""
        fields, journal = self._prefix + "rehearsal", self._prefix + "rehearsal-journal"
        self.refuse_eviction()
        with self.reaching(), self.client.pipeline() as pipe:
            pipe.watch(fields)
            pipe.multi()
            for command in (
                *(("HSET", fields, 1, 1), ("HGETALL", fields), ("HDEL", fields, 1), ("SET", fields, 1)),
                *(("ZADD", journal, 1, 1), ("ZRANGEBYSCORE", journal, 0, 1), ("ZREMRANGEBYSCORE", journal, 0, 1)),
                *(("GET", self._head), ("UNLINK", fields)),
            ):
                pipe.execute_command(*command)
            pipe.execute()

    def persistent(self) -> bool:
        with self.reaching():
            return bool(cast(Any, self.client.info("persistence")).get("aof_enabled"))

    def head(self) -> bytes | None:
        with self.reaching():
            return cast(bytes | None, self.client.get(self._head))

    def earlier_head(self) -> dict[str, Any] | None:
        """The head of format 1, whose keys had no braces, until its migration is complete."""
        with self.reaching(), suppress(NoPermissionError):  # a login that never had those keys
            stored = cast(bytes | None, self.client.get(f"{self.namespace}:head"))
            head = msgspec.json.decode(stored or b"{}", type=dict[str, Any])
            return head if head.get("format") == 1 else head.get("migrating")
        return None

    def entries(self, after: int, most: int) -> list[bytes]:
        with self.reaching():
            return cast(list[bytes], self.client.zrangebyscore(self._journal, f"({after}", "+inf", 0, most))

    def fields(self, name: str) -> dict[str, bytes]:
        with self.reaching():
            found = cast(dict[bytes, bytes], self.client.hgetall(self._prefix + name))
        return {field.decode(): value for field, value in found.items()}

    def commit(self, expected: bytes | None, writes: Writes) -> None:
        # Redis does not roll back, but it refuses a whole transaction when it is full or the head has moved.
        with self.reaching(), self.client.pipeline() as pipe:
            pipe.watch(self._head)
            if cast(bytes | None, pipe.get(self._head)) != expected:
                raise ConflictError
            pipe.multi()
            for first, last in writes.dropped_entries:
                pipe.zremrangebyscore(self._journal, first, last)
            for number, entry in writes.entries.items():
                pipe.zadd(self._journal, {entry: number})
            for name in writes.dropped_hashes:
                pipe.unlink(self._prefix + name)
            for name, fields in writes.dropped_fields.items():
                if fields:
                    pipe.hdel(self._prefix + name, *fields)
            for name, values in writes.fields.items():
                if values:
                    pipe.hset(self._prefix + name, mapping=cast(Any, values))
            if writes.head:
                pipe.set(self._head, writes.head)
            pipe.execute()
