"""JSON records as columns of text. A bad record costs only itself."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import msgspec
import polars as pl

from streams.errors import InputError

T = TypeVar("T")
Record = TypeVar("Record", bytes, str)

_CACHED = 2000  # records whose objects fit the processor's cache while each column is picked from them
JSON_ERRORS = (msgspec.MsgspecError, UnicodeError, RecursionError)
LARGEST_EVENT = 2**20  # bytes


def decode_each(records: Sequence[Record], decode: Callable[[Record], T], blank: T) -> tuple[list[T], pl.Series]:
    """Every record decoded, with `blank` standing in for each bad one, and the column `problem`."""
    decoded: list[T] = []
    problems = pl.Series("problem", dtype=pl.String).clear(len(records))
    reasons = {}
    unread = iter(records)
    while len(decoded) < len(records):
        try:
            decoded.extend(map(decode, unread))  # which keeps what came before an error
        except (*JSON_ERRORS, InputError) as error:
            reasons[len(decoded)] = _reason(error, records[len(decoded)])
            decoded.append(blank)
    return decoded, problems.scatter(list(reasons), list(reasons.values())) if reasons else problems


def columns(records: Sequence[Record], keys: Sequence[str], nested: Sequence[str]) -> tuple[pl.DataFrame, pl.Series]:
    """Some keys of each JSON object as text, and the column `problem`. The `nested` ones stay JSON."""
    decoder = _decoder(tuple(keys), tuple(nested))

    def decode_small(record: Record) -> Any:
        if len(record) > LARGEST_EVENT:
            raise InputError(f"record: is larger than {LARGEST_EVENT >> 20} MiB")
        return decoder.decode(record)

    decode = decode_small if max(map(len, records), default=0) > LARGEST_EVENT else decoder.decode
    converters = [_as_json if key in nested else as_text for key in keys]
    parts, problems, blank = [], [], decoder.decode(b"{}")
    for start in range(0, max(len(records), 1), _CACHED):
        objects, problem = decode_each(records[start : start + _CACHED], decode, blank)
        fields = zip(*map(msgspec.structs.astuple, objects), strict=True) if objects else [()] * len(keys)
        parts.append([convert(values) for convert, values in zip(converters, fields, strict=True)])
        problems.append(problem)
    whole = (pl.concat(column, rechunk=True) for column in zip(*parts, strict=True))
    return pl.DataFrame(dict(zip(keys, whole, strict=True))), pl.concat(problems, rechunk=True)


def _as_json(values: Sequence[Any]) -> pl.Series:
    return pl.Series([str(raw, "utf-8", "replace") if raw else "" for raw in values], dtype=pl.String)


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
        (f"f{i}", msgspec.Raw, msgspec.Raw()) if key in nested else (f"f{i}", str | int | float | None, None)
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
