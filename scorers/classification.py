"""Each action's category and the rule that decides it, for a whole batch of records at once."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorers.categories import COUNTED, UNKNOWN, WORTH
from scorers.rubric import CATEGORY, EVERY, Rubric, spelling

col = pl.col

OUTCOME = pl.Enum(["as ruled", "late", "out of order", "late and out of order", "repeated", "unknown"])


class Classifier:
    def __init__(self, rubrics: Iterable[Rubric]) -> None:
        self.rubrics = {rubric.case: rubric for rubric in rubrics}
        if not self.rubrics:
            return
        tables = [each.table.with_columns(case=pl.lit(case)) for case, each in self.rubrics.items()]
        # A rule's number is that of its first entry.
        self._entries = (
            pl.concat(tables)
            .with_row_index("entry")
            .with_columns(number=col("entry").min().over("case", "generic", "rule"))
        )
        numbers = self._entries.filter(~col("generic")).select("case", "rule", "number").unique()
        self._needs = (
            pl.concat(each.prerequisites.with_columns(case=pl.lit(case)) for case, each in self.rubrics.items())
            .join(numbers, on=["case", "rule"])
            .join(numbers.rename({"rule": "needs", "number": "needed"}), on=["case", "needs"])
            .select("number", "needed")
        )

    def classify(self, cases: pl.Series, actions: pl.DataFrame) -> pl.DataFrame:
        """`actions` (row, action, minute) in order of time, with `entry`, `category` and `outcome`.

        `cases` has the case of each row. Actions of the same minute keep the order of their list.
        """
        if actions.select(((col("minute").diff() < 0) & (col("row").diff() == 0)).any()).item():
            actions = actions.sort("row", "minute", maintain_order=True)
        entry = self._look_up(cases, actions)
        rules = self._entries.select(pl.exclude("name", "rule", "generic", "case").gather(entry))
        orders = actions.hstack(rules).with_row_index("at")
        late, early = (col("minute") > col("deadline")).fill_null(False), self._out_of_order(orders)
        worth = [col(name).replace_strict(WORTH, default=None) for name in ("late", "out_of_order")]
        verdicts = [
            (col("entry").is_null(), "unknown", pl.lit(UNKNOWN, CATEGORY)),
            (_repeated(orders), "repeated", col("repeated")),
            (
                late & early,
                "late and out of order",
                pl.when(worth[0] < worth[1]).then("late").otherwise("out_of_order"),
            ),
            (late, "late", col("late")),
            (early, "out of order", col("out_of_order")),
            (pl.lit(True), "as ruled", col("category")),
        ]
        return orders.select(
            *actions.columns,
            "entry",
            category=pl.coalesce(pl.when(holds).then(category) for holds, _, category in verdicts),
            outcome=pl.coalesce(pl.when(holds).then(pl.lit(name, OUTCOME)) for holds, name, _ in verdicts),
        )

    def rules(self, entries: pl.Series) -> pl.DataFrame:
        """The `rule` behind each entry, whether it is `generic`, and its `deadline`."""
        return self._entries.select(col("rule", "generic", "deadline").gather(entries))

    def _look_up(self, cases: pl.Series, actions: pl.DataFrame) -> pl.Series:
        """A batch has few distinct actions, so each is respelt and looked up once for each case."""
        written, named = actions["action"].unique(), cases.unique()
        keys = _codes(cases, named).gather(actions["row"]) * len(written) + _codes(actions["action"], written)
        pairs = keys.unique()
        names = pl.Series([spelling(action) for action in written], dtype=pl.String)
        found = pl.DataFrame({"case": named.gather(pairs // len(written)), "name": names.gather(pairs % len(written))})
        entries = found.join(self._entries, on=["case", "name"], how="left", maintain_order="left")["entry"]
        return keys.replace_strict(pairs, entries, return_dtype=pl.UInt32)

    def _out_of_order(self, orders: pl.DataFrame) -> pl.Expr:
        orders = orders.select("at", "row", "number")
        firsts = orders.filter(col("number").is_in(self._needs["needed"].implode())).group_by("row", needed="number")
        early = (
            orders.join(self._needs, on="number")
            .join(firsts.agg(first=col("at").min()), on=["row", "needed"], how="left")
            .filter(col("first").is_null() | (col("first") > col("at")))
        )
        return _marked(orders.height, early["at"])


def count(classified: pl.DataFrame, records: int) -> NDArray[np.int64]:
    """Records by COUNTED."""
    cells = (
        classified["row"].to_numpy().astype(np.int64) * len(COUNTED) + classified["category"].to_physical().to_numpy()
    )
    return np.bincount(cells, minlength=records * len(COUNTED)).reshape(records, len(COUNTED))


def _codes(values: pl.Series, distinct: pl.Series) -> pl.Series:
    return values.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64)


def _repeated(orders: pl.DataFrame) -> pl.Expr:
    limited = orders.select("at", "row", "credit", "times").filter(col("times") < EVERY)
    key = col("row").cast(pl.Int64) * 2**32 + col("credit")
    limited = limited.with_columns(key=key).sort("key", maintain_order=True).with_row_index("place")
    earlier = col("place") - pl.when(col("key").ne_missing(col("key").shift())).then("place").forward_fill()
    return _marked(orders.height, limited.filter(earlier >= col("times"))["at"])


def _marked(size: int, at: pl.Series) -> pl.Expr:
    marks = np.zeros(size, bool)
    marks[at.to_numpy()] = True
    return pl.lit(pl.Series(marks))
