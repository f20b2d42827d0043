"""Fixed-size records of numbers as store values, for state that NumPy works on."""

from collections.abc import Sequence

import numpy as np

from streams.store.interface import Store, Writes


class Records:
    """The records of some keys of one hash, in `rows`. A key that has none starts as zeros."""

    def __init__(self, store: Store, name: str, keys: Sequence[str], layout: np.dtype[np.void]) -> None:
        self._name, self._fields = name, [key.encode() for key in keys]
        blank = bytes(layout.itemsize)
        values = store.get({name: self._fields})
        self.rows = np.frombuffer(bytearray().join(value or blank for value in values), layout)

    def write(self, writes: Writes) -> None:
        writes.puts[self._name] = self._fields, self.rows.view(f"V{self.rows.itemsize}").tolist()
