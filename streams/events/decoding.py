"""JSON records as columns of text. A bad record costs only itself."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any, TypeVar

import msgspec
import polars as pl

from streams.errors import InputError

T = TypeVar("T")
Record = TypeVar("Record", bytes, str)
Values = Sequence[Any]  # of one key

_CACHED = 1000  # records whose objects fit the processor's cache while each column is picked from them
JSON_ERRORS = (msgspec.MsgspecError, UnicodeError, RecursionError)
LARGEST_EVENT = 2**20  # bytes


def decode_each(records: Sequence[Record], decode: Callable[[Record], T], blank: T) -> tuple[list[T], pl.Series]:
    """Every record decoded, with `blank` standing in for each bad one, and the column `problem`."""
    decoded, reasons = _decode_each(records, decode, blank)
    return decoded, _problems(reasons, len(records))


def _problems(reasons: dict[int, str], count: int) -> pl.Series:
    problems = pl.Series("problem", [None], pl.String).new_from_index(0, count)
    return problems.scatter(list(reasons), list(reasons.values())) if reasons else problems


def _decode_each(records: Sequence[Record], decode: Callable[[Record], T], blank: T) -> tuple[list[T], dict[int, str]]:
    decoded: list[T] = []
    reasons = {}
    unread = iter(records)
    while len(decoded) < len(records):
        try:
            decoded.extend(map(decode, unread))  # which keeps what came before an error
        except (*JSON_ERRORS, InputError) as error:
            reasons[len(decoded)] = _reason(error, records[len(decoded)])
            decoded.append(blank)
    return decoded, reasons


def columns(records: Sequence[Record], keys: Sequence[str], nested: Sequence[str]) -> tuple[pl.DataFrame, pl.Series]:
    r"""Some keys of each JSON object as text, and the column `problem`. The `nested` ones stay JSON.

    >>> columns(['{"a": "x\\u0000y", "b": [1]}', '{"a": "z"}', '{"b": "\0"}'], ["a", "b"], ["b"])[0].rows()
    [('x\x00y', '[1]'), ('z', ''), ('', '')]
    """
    decoder = _decoder(tuple(keys), tuple(nested))

    def decode_small(record: Record) -> Any:
        if len(record) > LARGEST_EVENT:
            raise InputError(f"record: is larger than {LARGEST_EVENT >> 20} MiB")
        return decoder.decode(record)

    decode = decode_small if max(map(len, records), default=0) > LARGEST_EVENT else decoder.decode
    parts, reasons, blank = [], dict[int, str](), decoder.decode(b"{}")
    for start in range(0, len(records), _CACHED):
        objects, problems = _decode_each(records[start : start + _CACHED], decode, blank)
        reasons |= {start + i: reason for i, reason in problems.items()}
        fields = zip(keys, zip(*map(msgspec.structs.astuple, objects), strict=True), strict=True)
        parts.append([_join_json(values) if key in nested else _join(values) for key, values in fields])
    whole = {key: _column([part[i] for part in parts]) for i, key in enumerate(keys)}
    return pl.DataFrame(whole), _problems(reasons, len(records))


def _join(values: Values) -> str | Values:
    """Texts as one, which Polars can split without holding up the other threads. Other values stay as they are."""
    with suppress(TypeError):
        if (joined := "\0".join(values)).count("\0") < len(values):
            return joined
    return values


def _join_json(values: Values) -> str:
    return b"\0".join(values).decode(errors="replace")


def _column(parts: list[str | Values]) -> pl.Series:
    if len(parts) > 1 and all(isinstance(part, str) for part in parts):
        return pl.Series(parts, dtype=pl.String).str.split("\0").explode()
    return as_text(list(chain.from_iterable(part.split("\0") if isinstance(part, str) else part for part in parts)))


def as_text(values: Sequence[str | float | None]) -> pl.Series:
    """The number 7.0 is the id 7, while the text "7.0" stays as it is.

    >>> as_text([7.0, "7.0", None, 10**40]).to_list()
    ['7', '7.0', None, '10000000000000000000000000000000000000000']
    """
    with suppress(TypeError, OverflowError):
        return pl.Series(values, dtype=pl.String)
    text = pl.Series(values, dtype=pl.String, strict=False)
    if text.null_count() > values.count(None):  # Polars has no type for a whole number of over 128 bits
        text = pl.Series([value if value is None else str(value) for value in values])
    if not (dotted := text.str.ends_with(".0")).any():
        return text
    if str not in set(map(type, values)):
        return text.str.strip_suffix(".0")
    whole = [i for i in dotted.arg_true().to_list() if isinstance(values[i], float)]
    return text.scatter(whole, text.gather(whole).str.strip_suffix(".0"))


@cache
def _decoder(keys: tuple[str, ...], nested: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    fields: list[Any] = [
        (f"f{i}", msgspec.Raw, msgspec.Raw(b"")) if key in nested else (f"f{i}", str | int | float | None, "")
        for i, key in enumerate(keys)
    ]
    rename = {f"f{i}": key for i, key in enumerate(keys)}
    return msgspec.json.Decoder(msgspec.defstruct("Record", fields, rename=rename, gc=False))


def _reason(error: Exception, record: bytes | str) -> str:
    cause, _, field = str(error).partition(" - at `$.")
    if isinstance(error, InputError):
        return cause
    if isinstance(error, RecursionError):
        return "record: is nested too deeply"
    if isinstance(error, UnicodeDecodeError):
        return "record: is not UTF-8"
    if field:
        return f"{field.rstrip('`')}: {cause}".replace("`int | float | str | null`", "text or a number")
    if not record.strip():
        return "record: is empty"
    return f"record: is not one JSON object ({cause})"
