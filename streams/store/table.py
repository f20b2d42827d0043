"""Frames as store values, packed and unpacked a whole batch at a time.

A value is a few rows of text, parted by ASCII's own separators, which no id may contain.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from io import BytesIO
from itertools import chain, islice

import cramjam
import numpy as np
import polars as pl
from polars.datatypes import DataTypeClass

from streams.store.interface import Source, Store, Writes

Columns = dict[str, DataTypeClass]

VALUE, ROW, FIELD = "\x1d", "\x1e", "\x1f"


def compress(plain: bytes) -> bytes:
    return bytes(cramjam.snappy.compress_raw(plain))


def expand(stored: bytes) -> bytes:
    return bytes(cramjam.snappy.decompress_raw(stored))


@dataclass(frozen=True)
class Table:
    """Rows filed under the text columns of `key`, in a hash or in logs.

    A sharded table keeps one hash for each value of its first key column, so that each can be dropped whole.
    Key columns are stored in the rows only if `columns` lists them.
    """

    name: str
    key: tuple[str, ...]
    columns: Columns
    sharded: bool = False
    fill: int = 1  # values to a page, on average, if it is stored through `Pages`

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.columns)

    def shard(self, value: object) -> str:
        return f"{self.name}:{value}"

    def read(self, store: Source, keys: pl.DataFrame) -> pl.DataFrame:
        """The rows stored under distinct keys, each beside the other columns of its row of `keys`."""
        order, fields = self._fields(keys)
        values = store.get(fields)
        rows = self._unpack(filter(None, values))
        found = order.filter(np.fromiter(map(bool, values), bool, len(values)))
        owner = found.gather(rows.drop_in_place("first").cum_sum() - 1)
        return keys[owner].with_columns(rows)

    def unpack_page(self, shard: str, page: Mapping[bytes, bytes]) -> pl.DataFrame:
        """Some values of one shard, as rows with their keys."""
        rows, names = self._unpack(page.values()), self.key[1:]
        keys = pl.Series(list(page)).cast(pl.String).str.splitn(FIELD, len(names)).struct.rename_fields(names)
        keys = keys.gather(rows.drop_in_place("first").cum_sum() - 1)
        return rows.with_columns(pl.lit(shard).alias(self.key[0]), *keys.struct.unnest())

    def write(self, writes: Writes, rows: pl.DataFrame) -> None:
        """Replace what is stored under the keys of `rows`. The rows of one key must be adjacent."""
        keys, values = self._pack(rows)
        order, fields = self._fields(keys)
        values = np.array(values, dtype=object)[order.to_numpy()].tolist() if len(fields) > 1 else values
        start = 0
        for name, part in fields.items():
            writes.puts[name] = part, values[start : start + len(part)]
            start += len(part)

    def delete(self, writes: Writes, keys: pl.DataFrame) -> None:
        writes.deletes.update(self._fields(keys)[1])

    def append(self, writes: Writes, rows: pl.DataFrame) -> None:
        """Add rows to the log named by their one key column. The rows of one key must be adjacent."""
        keys, values = self._pack(rows)
        writes.appends.update(zip(map(self.shard, keys.to_series()), map(compress, values), strict=True))

    def replace_log(self, writes: Writes, name: str, rows: pl.DataFrame) -> None:
        writes.drops.append(name)
        self.append(writes, rows.with_columns(pl.lit(name.removeprefix(self.shard(""))).alias(self.key[0])))

    def load(self, store: Store, *shards: str) -> pl.DataFrame:
        """All the rows of some shards, or of a table that has none."""
        _, values = store.snapshot(list(map(self.shard, shards)) if self.sharded else [self.name])
        return self.unpack(chain.from_iterable(values))

    def unpack(self, values: Iterable[bytes]) -> pl.DataFrame:
        return self._unpack(values).drop("first")

    def unpack_logs(self, logs: Iterable[list[bytes]]) -> pl.DataFrame:
        return self.unpack(map(expand, chain.from_iterable(logs)))

    def _unpack(self, values: Iterable[bytes]) -> pl.DataFrame:
        schema = {"first": pl.Int64, **self.columns}
        if not (text := b"".join(values)):
            return pl.DataFrame(schema=schema)
        rows = pl.read_csv(
            text,
            schema=schema,
            has_header=False,
            separator=FIELD,
            eol_char=ROW,
            quote_char=None,
            empty_string_is_null=False,
        )
        return rows.with_columns(pl.col("first").fill_null(0))

    def _pack(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, list[bytes]]:
        first = rows.select(pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in self.key))
        text = BytesIO()
        rows.select(pl.when(first.to_series()).then(pl.lit(VALUE + "1")).alias("first"), *self.columns).write_csv(
            text, include_header=False, separator=FIELD, line_terminator=ROW, quote_style="never"
        )
        return rows.select(self.key).filter(first.to_series()), text.getvalue().split(VALUE.encode())[1:]

    def _fields(self, keys: pl.DataFrame) -> tuple[pl.Series, dict[str, list[bytes]]]:
        """The fields of each hash, and the row of `keys` that each stands for."""
        field = keys.select(pl.concat_str(self.key[self.sharded :], separator=FIELD).cast(pl.Binary)).to_series()
        if not self.sharded or keys.is_empty():
            return pl.int_range(keys.height, eager=True), {self.name: field.to_list()} if keys.height else {}
        shards = keys.select(self.key[0]).with_row_index().group_by(self.key[0], maintain_order=True).agg("index")
        order, sizes = shards["index"].explode(), shards["index"].list.len()
        fields = iter(field.gather(order).to_list())
        return order, {self.shard(shard): list(islice(fields, n)) for shard, n in zip(shards[:, 0], sizes, strict=True)}
