"""Reading format 1, in which Redis held tables as rows of text, and responses in compressed pages."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cramjam
import msgspec
import numpy as np
import polars as pl

from streams.config import Config
from streams.events.schema import RESPONSE, SCHEMA
from streams.figures.scopes import CANDIDATE_SUMS, COVERAGE, SCOPE
from streams.rules.catalogue import RULES
from streams.rules.episodes import EPISODE

_IS, _END, _ROW, _FIELD = b"\x1c", b"\x1d", "\x1e", "\x1f"
_SETTINGS_GONE = {"drift": ("turn", "bundle", "bundle_limit"), "engine_shift": ("bundle_limit",)}
_BASELINE = ("half", "n", "d", "m", "dd", "mm", "md")  # in a pool's record, from its 22nd number on


def _columns(kind: Any, *names: str) -> dict[str, Any]:
    return dict.fromkeys(names, kind)


_SUMS = (
    *("n", "x", "y", "xx", "yy", "xy", "p", "pp", "xp", "exact_n", "adjacent_n", *CANDIDATE_SUMS),
    *("cluster_nn", "cluster_nd", "cluster_dd", "true_n", "true_reads", "true_reads_squared", "true_total"),
    *("true_between", "true_within", "true_miss", *COVERAGE),
)
_TABLES = {
    "administrations": _columns(pl.String, "administration", "erased")
    | _columns(pl.Int64, "touched", "active")
    | {"closed": pl.Boolean},
    "names": _columns(pl.String, "kind", "name"),
    "events": {name: kind for name, kind in SCHEMA.items() if name not in RESPONSE},
    "scopes": _columns(pl.String, *SCOPE) | _columns(pl.Int128, *_SUMS),
    "rater-items": _columns(pl.String, "rater", "item")
    | _columns(pl.Int64, "reads", "coded", "n", "diff", "seeded_n", "seeded_exact", "seeded_diff"),
    "tails": _columns(pl.Int64, "time", "diff") | {"place": pl.String},
    "habits": {"rater": pl.String}
    | _columns(pl.Float64, "reads", "paired", "x", "y", "xx", "yy", "xy", "timed", "pace")
    | _columns(pl.Float64, "checked", "error", "stretched_error"),
    "lines": _columns(pl.String, "rater", "engine", "item")
    | _columns(pl.Int64, "n", "m", "d")
    | _columns(pl.Int128, "mm", "md"),
    "window": _columns(pl.String, "administration", "candidate", "item", "groups")
    | _columns(pl.Int64, "sign", "time", "h1", "h2", "machine", "reads", "total")
    | {"squares": pl.Int128},
    "firing": dict(EPISODE),
    "history": dict(EPISODE),
}


class Stored:
    """`read_hash` and `read_list` take the name of a key, without its namespace."""

    def __init__(
        self,
        head: dict[str, Any],
        read_hash: Callable[[str], dict[bytes, bytes]],
        read_list: Callable[[str], list[bytes]],
    ) -> None:
        self.head, self._hash, self._list = head, read_hash, read_list
        self.administrations = self.table("administrations")

    def config(self) -> Config:
        settings = dict(self.head["programme"])
        for table, gone in _SETTINGS_GONE.items():
            settings[table] = {name: value for name, value in settings[table].items() if name not in gone}
        settings["limits"] = {name: min(limit, 10**6) for name, limit in settings["limits"].items()}
        return msgspec.convert(settings, Config)

    def table(self, name: str) -> pl.DataFrame:
        return _rows(name, self._hash(name).values()).drop("first")

    def by_administration(self, name: str) -> pl.DataFrame:
        """A table that has a hash for each administration, and one for all."""
        hashes = (self._hash(f"{name}:{each}") for each in ("", *self.administrations["administration"]))
        return _rows(name, (value for values in hashes for value in values.values())).drop("first")

    def events(self, administration: str) -> Iterator[pl.DataFrame]:
        """In parts, each with whole responses."""
        pages = [page for field, page in self._hash(f"events:{administration}").items() if field != b"size"]
        for start in range(0, len(pages), 10_000):
            text = b"".join(map(_expand, pages[start : start + 10_000]))
            if responses := dict(entry.split(_IS) for entry in text.split(_END) if entry):
                rows = _keyed("events", responses, "item", "response")
                yield rows.with_columns(administration=pl.lit(administration)).select(*SCHEMA)

    def tails(self) -> pl.DataFrame:
        """Each rater's latest paired reads."""
        return _keyed("tails", self._hash("tails"), "rater")

    def window(self) -> pl.DataFrame:
        return self._logs("window", self.head["hours"])

    def alerts(self) -> pl.DataFrame:
        return pl.concat([self._logs("history", RULES), self.by_administration("firing")])

    def baselines(self) -> pl.DataFrame:
        """Of each engine on each item. `n` goes on past the reads that are in the sums."""
        rows = [
            (*field.decode().split(_FIELD), *np.frombuffer(record, "<f8", len(_BASELINE), 21 * 8).tolist())
            for field, record in self._hash("pools").items()
        ]
        return pl.DataFrame(
            rows, _columns(pl.String, "engine", "item") | _columns(pl.Float64, *_BASELINE), orient="row"
        )

    def _logs(self, name: str, shards: Iterable[object]) -> pl.DataFrame:
        return _rows(name, (_expand(chunk) for shard in shards for chunk in self._list(f"{name}:{shard}"))).drop(
            "first"
        )


def _expand(stored: bytes) -> bytes:
    return bytes(cramjam.snappy.decompress_raw(stored))


def _rows(table: str, values: Iterable[bytes]) -> pl.DataFrame:
    """`first` is 1 in the first row of each value."""
    schema = {"first": pl.Int64, **_TABLES[table]}
    if not (text := b"".join(values)):
        return pl.DataFrame(schema=schema)
    layout: dict[str, Any] = {"separator": _FIELD, "eol_char": _ROW, "quote_char": None, "empty_string_is_null": False}
    return pl.read_csv(text, schema=schema, has_header=False, **layout).with_columns(pl.col("first").fill_null(0))


def _keyed(table: str, values: dict[bytes, bytes], *key: str) -> pl.DataFrame:
    """The rows of some values, each beside the parts of its value's field."""
    rows = _rows(table, values.values())
    fields = pl.Series(list(values), dtype=pl.Binary).cast(pl.String).str.splitn(_FIELD, len(key))
    owners = fields.struct.rename_fields(key).gather(rows["first"].cum_sum() - 1)
    return rows.drop("first").hstack(owners.struct.unnest())
