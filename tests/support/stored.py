"""Everything in a store, as text to search."""

from contextlib import suppress

import redis

from streams.store.table import expand


def of_memory(store):
    pairs = [part for fields in store._hashes.values() for pair in fields.items() for part in pair]
    logs = [chunk for chunks in store._logs.values() for chunk in chunks]
    names = [name.encode() for held in (store._hashes, store._logs) for name, values in held.items() if values]
    return _text([store.head(), *names, *pairs, *logs])


def of_redis(url, namespace):
    client, parts = redis.Redis.from_url(url), []
    for key in client.keys(f"{namespace}:*"):
        kind = client.type(key)
        parts.append(key)
        if kind == b"hash":
            parts += [part for pair in client.hgetall(key).items() for part in pair]
        else:
            parts += client.lrange(key, 0, -1) if kind == b"list" else [client.get(key) or b""]
    return _text(parts)


def _text(parts):
    for part in parts[:]:
        with suppress(Exception):  # most are not compressed
            parts.append(expand(part))
    return b"\n".join(parts).decode(errors="replace")
