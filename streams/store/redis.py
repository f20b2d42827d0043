"""The store of the live monitor."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, cast
from urllib.parse import urlsplit

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.exceptions import LockError
from redis.retry import Retry

from streams.errors import InputError, StateError, UnavailableError
from streams.store.interface import ConflictError, Writes

TURN_SECONDS = 5  # how long a dead or paused worker can keep the others waiting
TIMEOUT_SECONDS = 10
_HINTS = {
    "No such file": " Check the URL's ssl_ca_certs",
    "CERTIFICATE_VERIFY_FAILED": " Name its authority in the URL, with ?ssl_ca_certs=FILE",
    "reset by peer": "; if it needs TLS, the URL begins rediss://",
    "access one of the keys": "; they begin {}",
}


class _Packer:
    """redis-py's own packer looks at every argument in Python first, and a commit has some 100,000."""

    def pack(self, name: str | bytes, *arguments: bytes | str | float) -> list[bytes]:
        return [hiredis.pack_command(cast(Any, (*name.split(), *arguments)))]


class RedisStore:
    def __init__(self, url: str, namespace: str, password: str = "") -> None:
        try:
            # No retries here: after a timeout only the head can tell whether a commit was applied.
            self._redis = redis.Redis.from_url(
                url,
                password=password or None,
                command_packer=_Packer(),
                socket_timeout=TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),
            )
            pool = self._redis.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # or a misspelt option would fail only on first use
            if "@" in url and "@" not in urlsplit(url).netloc:  # part of a password would pass for the address
                raise ValueError
        except (ValueError, TypeError, redis.RedisError):
            raise InputError(
                "--redis: expected a URL such as redis://127.0.0.1:6379; a password can go in RATERWATCH_REDIS_PASSWORD"
            ) from None
        self._turn = threading.local()
        server = self._redis.get_connection_kwargs()
        self._address = server.get("path") or f"{server.get('host')}:{server.get('port', 6379)}"
        self._prefix = f"{namespace}:"
        self._head = f"{namespace}:head"

    @contextmanager
    def _reaching(self) -> Iterator[None]:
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
                self._redis.connection_pool.disconnect(inuse_connections=False)
            cause = str(error).rpartition("caused error: ")[2]  # drop the echo of the command and its data
            hint = next((hint for sign, hint in _HINTS.items() if sign in cause), "").format(self._prefix)
            raise UnavailableError(f"Redis at {self._address}: {cause}{hint}") from None

    def refuse_eviction(self) -> None:
        """The volatile policies take only keys that expire, and no state does."""
        with self._reaching():
            policy = cast(Any, self._redis.info("memory")).get("maxmemory_policy", "")  # hosted ones forbid CONFIG
        if policy.startswith("allkeys"):
            raise StateError(
                f"Redis at {self._address} may evict the tallies, since its maxmemory-policy is {policy}:"
                " set that to noeviction, and rebuild into a new namespace if INFO shows any evicted_keys"
            )

    def rehearse(self) -> None:
        """Give every kind of command that a worker does, and leave nothing behind."""
        fields, log = self._prefix + "rehearsal", self._prefix + "rehearsal-log"
        with self.turn(), self._redis.pipeline() as pipe:
            for command in (
                *(("HSET", fields, 1, 1), ("HMGET", fields, 1), ("HVALS", fields), ("HDEL", fields, 1)),
                *(("RPUSH", log, 1), ("LRANGE", log, 0, -1), ("UNLINK", log), ("GET", self._head)),
            ):
                pipe.execute_command(*command)
            pipe.execute()

    def persistent(self) -> bool:
        with self._reaching():
            return bool(cast(Any, self._redis.info("persistence")).get("aof_enabled"))

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Watches the head throughout: after a restore it can be as it was, though reads saw other state between."""
        self.refuse_eviction()
        lock = self._redis.lock(self._prefix + "turn", timeout=TURN_SECONDS, sleep=0.005)
        with self._reaching(), self._redis.pipeline() as watch:
            lock.acquire()
            try:
                watch.watch(self._head)
                self._turn.watch = watch
                yield
            except (UnavailableError, redis.RedisError):
                raise
            except Exception:  # reads from either side of a change can fail in any way
                if not self._unbroken():
                    raise UnavailableError(f"Redis at {self._address}: its state changed during a batch") from None
                raise
            finally:
                self._turn.watch = None
                with suppress(LockError):
                    lock.release()

    def _unbroken(self) -> bool:
        """Whether this thread's turn has seen one state throughout. Asking ends the watch."""
        watch, self._turn.watch = getattr(self._turn, "watch", None), None
        with suppress(redis.WatchError):
            if watch is not None:
                watch.multi()
                watch.execute()
            return True
        return False

    def head(self) -> bytes | None:
        with self._reaching():
            return cast(bytes | None, self._redis.get(self._head))

    def get(self, fields: Mapping[str, list[bytes]]) -> list[bytes | None]:
        with self._reaching(), self._redis.pipeline(transaction=False) as pipe:
            for name, wanted in fields.items():
                pipe.execute_command("HMGET", self._prefix + name, *wanted)
            return list(chain.from_iterable(pipe.execute())) if fields else []

    def snapshot(self, hashes: Sequence[str] = (), logs: Sequence[str] = ()) -> tuple[bytes | None, list[list[bytes]]]:
        with self._reaching(), self._redis.pipeline() as pipe:
            pipe.get(self._head)
            for name in hashes:
                pipe.hvals(self._prefix + name)
            for name in logs:
                pipe.lrange(self._prefix + name, 0, -1)
            head, *values = pipe.execute()
        return head, values

    def commit(self, expected: bytes | None, head: bytes, writes: Writes) -> None:
        with self._reaching():
            if not self._unbroken():
                raise ConflictError
        self._write(expected, head, writes)

    def _write(self, expected: bytes | None, head: bytes, writes: Writes) -> None:
        # Redis does not roll back, but it refuses a whole transaction when it is full or the head has moved.
        with self._reaching(), self._redis.pipeline() as pipe:
            pipe.watch(self._head)
            if cast(bytes | None, pipe.get(self._head)) != expected:
                raise ConflictError
            pipe.multi()
            for name in writes.drops:
                pipe.unlink(self._prefix + name)
            for name, (fields, values) in writes.puts.items():
                pairs = fields + values
                pairs[::2], pairs[1::2] = fields, values
                pipe.execute_command("HSET", self._prefix + name, *pairs)
            for name, fields in writes.deletes.items():
                pipe.execute_command("HDEL", self._prefix + name, *fields)
            for name, chunk in writes.appends.items():
                pipe.rpush(self._prefix + name, chunk)
            pipe.set(self._head, head)
            pipe.execute()
