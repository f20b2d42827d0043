"""All the names that events have used, each kind with numbers of its own."""

from zlib import crc32

import numpy as np
import polars as pl

from streams.compiled import Rows
from streams.config import Config
from streams.count.names import Names
from streams.count.reads import Spellings
from streams.count.resolve import ITEM, Groups
from streams.events.groups import AND, IS
from streams.events.schema import ERASED
from streams.scale import LARGEST_SCORE, UNIT, Scale


class Vocabulary:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.administrations, self.items, self.raters, self.engines = Names(), Names(), Names(), Names()
        self.ids = Names()  # of responses and candidates, within their administration
        self.codes = Names()
        self.codes.number(pl.Series(["void"]))
        self.dimensions = Names()
        self.groups = Names()  # each with its dimension, as in `groups.pack`
        self.group_sets = Names()
        self._seeds = np.zeros(0, np.int64)
        self._scales = np.zeros(0, ITEM)
        self._anonymous = np.zeros(0, bool)
        self._sets = Groups(np.zeros(1, np.int64), *(np.zeros(length, np.int32) for length in (0, 1, 1, 1)))

    def spellings(self) -> Spellings:
        return Spellings(*(getattr(self, kind).texts for kind in Spellings._fields))

    def named(self, frame: pl.DataFrame, **kinds: Names) -> pl.DataFrame:
        """Replace numbers by texts. Each keyword gives a column, and the names that it numbers."""
        return frame.with_columns(names.all().gather(frame[column]).alias(column) for column, names in kinds.items())

    def seeds(self) -> Rows:
        """A hash of each administration's name, so that the hash of an id does not depend on any numbering."""
        if len(self._seeds) < len(self.administrations):
            new = self.administrations.all()[len(self._seeds) :]
            self._seeds = np.append(self._seeds, [crc32(name.encode()) + 2**40 for name in new])
        return self._seeds

    def anonymous(self) -> Rows:
        """For each rater, whether they are unnamed or erased, and so have no figures of their own."""
        if len(self._anonymous) < len(self.raters):
            names = self.raters.all()
            self._anonymous = ((names == "") | names.str.contains(ERASED, literal=True)).to_numpy(writable=True)
        return self._anonymous

    def scales(self) -> Rows:
        """An ITEM record for each item."""
        if len(self._scales) < len(self.items):
            new = [self._scale(item) for item in self.items.all()[len(self._scales) :]]
            self._scales = np.append(self._scales, np.array(new, ITEM)).view(ITEM)
        return self._scales

    def sets(self) -> Groups:
        """The members of each set of groups."""
        known = self._sets
        if len(known.ends) < len(self.group_sets):
            sets = self.group_sets.text(np.arange(len(known.ends), len(self.group_sets))).str.split(AND)
            named = sets.explode()
            clears = named.str.ends_with(IS)
            members = self.groups.number(named.set(clears, ""))
            members -= self.dimensions.number(named.str.strip_suffix(IS).set(~clears, ""))
            dimensions = self.dimensions.number(self.groups.all().str.split(IS).list.first())
            self._sets = Groups(
                np.append(known.ends, known.ends[-1] + sets.list.len().cum_sum().to_numpy()),
                np.append(known.members, members),
                dimensions,
                *np.zeros((2, len(self.dimensions)), np.int32),
            )
        return self._sets

    def _scale(self, item: str) -> tuple[float, ...]:
        # Number 0 is no item. It is all that an empty state has, and that needs no scale.
        config = self._config
        scale = config.scale_of(item) if item else Scale(0, 1)
        margin = 2 * LARGEST_SCORE if config.truncate_margin == "off" else config.truncate_margin
        low, high, step, reach = (round(points * UNIT) for points in (scale.low, scale.high, scale.step, margin))
        apart = round(config.adjudication_gap_of(item) * UNIT)
        limits = config.points_of("bias", item), config.thresholds_of(item).reads, config.weight_of("bias", item)
        return low, high, step, low - reach, high + reach, apart, *limits
