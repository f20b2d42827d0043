"""Everything in a store, as text to search."""

import re
import zipfile
from contextlib import suppress
from io import BytesIO

import cramjam
import redis

_ZSTD = re.compile(re.escape(b"\x28\xb5\x2f\xfd"))


def of_memory(store):
    pairs = [
        part for fields in store._hashes.values() for name, value in fields.items() for part in (name.encode(), value)
    ]
    return _text([store.head(), *pairs, *(entry for _, entry in store._journal)])


def of_redis(url, namespace):
    client, parts = redis.Redis.from_url(url), []
    for key in client.keys(f"{{{namespace}}}:*") + client.keys(f"{namespace}:*"):
        kind = client.type(key)
        parts.append(key)
        if kind == b"hash":
            parts += [part for pair in client.hgetall(key).items() for part in pair]
        elif kind == b"list":
            parts += client.lrange(key, 0, -1)
        else:
            parts += client.zrange(key, 0, -1) if kind == b"zset" else [client.get(key) or b""]
    return _text(parts)


def _text(parts):
    """With whatever is compressed in them, wherever it begins."""
    for part in parts[:]:
        for found in _ZSTD.finditer(part):
            output = cramjam.Buffer()
            with suppress(cramjam.DecompressionError):  # at whatever follows the frame
                cramjam.zstd.decompress_into(part[found.start() :], output)
            parts.append(bytes(output))
        if part.startswith(b"PK"):
            with zipfile.ZipFile(BytesIO(part)) as files:
                parts += map(files.read, files.namelist())
    return b"\n".join(parts).decode(errors="replace")
