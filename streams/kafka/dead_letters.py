"""Rejected records: listing them, a form in which people can mend them, and sending them again."""

import json
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from typing import Any

import msgspec

from streams.errors import InputError
from streams.events.decoding import JSON_ERRORS
from streams.kafka.cluster import CASES, REJECTED, SCORES, Cluster, Message, Publisher
from streams.kafka.topic import read_all

_RESENT = "resent"  # the header of an empty record that strikes a letter off


class Letter(msgspec.Struct):
    origin: str  # topic:partition:offset
    time: int  # of the original record, in milliseconds; an event without a time of its own keeps it
    reason: str
    record: dict[str, Any] | str | None  # text, if it is not a JSON object

    def line(self) -> bytes:
        """Bytes that are not UTF-8 become escapes such as \\udcff, which `parse` turns back."""
        return json.dumps(msgspec.structs.asdict(self), ensure_ascii=False).encode(errors="backslashreplace") + b"\n"

    def value(self) -> bytes | None:
        if isinstance(self.record, str):
            return self.record.encode(errors="surrogateescape")
        return None if self.record is None else msgspec.json.encode(self.record)


def waiting(cluster: Cluster) -> list[Letter]:
    """Each rejected record that has not been resent, once, however often a reread has rejected it."""
    letters, resent = {}, set()
    for part in read_all(cluster, REJECTED):
        for record in part:
            headers = {name: (value or b"").decode(errors="replace") for name, value in record.headers}
            time = headers.get("time", "")
            key = (int(time) if time.isdecimal() else record.timestamp), headers.get("origin", "")
            if _RESENT in headers:
                resent.add(key)
            else:
                cut = f" (only the start of its {headers['cut']} bytes is here)" if "cut" in headers else ""
                letters[key] = Letter(key[1], key[0], headers.get("reason", "") + cut, _readable(record.value))
    return [letters[key] for key in sorted(letters.keys() - resent)]


def parse(lines: Iterable[bytes], name: str, cluster: Cluster) -> list[Letter]:
    letters = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                letters.append(letter := msgspec.convert(json.loads(line), Letter))
                _topic(letter, cluster), letter.value()  # so that one bad line stops the whole before any is sent
        except (*JSON_ERRORS, ValueError) as error:
            raise InputError(f"{name}, line {number}: {error}; mend only `record` in the lines of --out") from None
    return letters


def resend(cluster: Cluster, letters: Sequence[Letter]) -> None:
    """Strikes the letters off only once Kafka has their records, so a failure can repeat one but never lose one."""
    with closing(Publisher(cluster)) as publisher:
        publisher.publish(Message(_topic(each, cluster), each.value(), timestamp=each.time) for each in letters)
        publisher.publish(map(_strike, letters))


def _strike(letter: Letter) -> Message:
    origin = letter.origin.encode()
    return Message(REJECTED, None, origin, [("origin", origin), ("time", b"%d" % letter.time), (_RESENT, b"")])


def _topic(letter: Letter, cluster: Cluster) -> str:
    for name in SCORES, CASES:
        if letter.origin.startswith(f"{cluster.topic(name)}:"):
            return name
    raise InputError(f"origin {letter.origin!r} is not in {cluster.topic(SCORES)}: check --namespace and --source")


def _readable(value: bytes | None) -> dict[str, Any] | str | None:
    if value is None:
        return None
    with suppress(*JSON_ERRORS):
        if value.count(b"{") + value.count(b"[") < 500:  # deeper nesting would not survive being written out
            return msgspec.json.decode(value, type=dict[str, Any])
    return value.decode(errors="surrogateescape")
