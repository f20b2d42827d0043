"""A snapshot of the monitor as tables."""

from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from raterwatch import shadow
from raterwatch.figures import KINDS, Figures
from raterwatch.findings import causes
from streams.config import Config
from streams.errors import InputError
from streams.figures import catalogue
from streams.figures.compute import beside, flat
from streams.figures.scopes import GROUP_ITEM, NAMES, OVERALL, POOLED_ITEM
from streams.monitor import exported, rescore, review
from streams.monitor.ledger import clock
from streams.monitor.replica import Replica
from streams.monitor.snapshot import Snapshot
from streams.rules.episodes import SUBJECT
from streams.store.interface import Store

COMPARISON = catalogue.names(catalogue.COMPARISON)
col = pl.col

TABLES = (
    "alerts", "raters", "rater_items", "flagged_raters", "administrations", "items", "pooled_items", "groups",
    "group_items", "disagreements", "outliers_by_item", "outliers_by_rater", "unadjudicated", "confusion", "codes",
    "boxes", "responses", "rescores", "rejected", "withdrawn",
)  # fmt: skip


@dataclass(frozen=True, repr=False, eq=False)
class Analysis:
    """Each table is a Polars frame, in which an undefined figure is null.

    The tables from `responses` down are worked out when first used, so under a live monitor
    they can be newer than the rest. They leave out closed administrations.
    """

    store: Store
    replica: Replica
    snapshot: Snapshot
    window: pl.DataFrame | None  # the rolling figures; None for a file without times
    rejected: pl.DataFrame = field(default_factory=pl.DataFrame)  # a file's unusable rows, each with its cause
    scale_inferred: bool = False

    @property
    def config(self) -> Config:
        return self.replica.config

    @property
    def engine(self) -> str | None:
        """The one that counts wherever it has scored."""
        return next(iter(self.snapshot.engines), None)

    @property
    def other_engines(self) -> list[str]:
        """Each counts only where none before it has scored."""
        return self.snapshot.engines[1:]

    @property
    def timed(self) -> bool:
        return self.window is not None

    @property
    def counts(self) -> dict[str, int]:
        return self.snapshot.counts

    @cached_property
    def overall(self) -> Figures:
        row = next(self.scopes.filter(OVERALL).iter_rows(named=True), None)
        if row is None or not row["responses"]:
            return Figures()
        humans = Figures(**{name: row[f"h1_h2_{name}"] for name in ("n", *COMPARISON)}) if row["h1_h2_n"] else None
        return Figures(**{name: row[name] for name in ("n", *COMPARISON, "prmse")}, h1_h2=humans)

    @cached_property
    def administrations(self) -> pl.DataFrame:
        return self._table(*KINDS["administrations"], charted=True)

    @cached_property
    def items(self) -> pl.DataFrame:
        """Each item of each administration."""
        return self._table(*KINDS["items"])

    @cached_property
    def pooled_items(self) -> pl.DataFrame:
        """Each item over all administrations."""
        return self._table(POOLED_ITEM, ("item",))

    @cached_property
    def groups(self) -> pl.DataFrame:
        return self._table(*KINDS["groups"], charted=True)

    @cached_property
    def group_items(self) -> pl.DataFrame:
        """Each group on each item. These have no candidate-level figures."""
        return self._table(GROUP_ITEM, ("dimension", "group", "item")).drop("^.*candidate.*$", "^mean_diff_.*$")

    @cached_property
    def raters(self) -> pl.DataFrame:
        return self.snapshot.raters

    @cached_property
    def rater_items(self) -> pl.DataFrame:
        return self.snapshot.rater_items.filter(col("n") > 0).select("rater", "item", "n", "bias")

    @cached_property
    def flagged_raters(self) -> pl.DataFrame:
        """For each item, how many raters have enough reads, and how many of them are harsh and lenient."""
        judged = self.rater_items.filter(col("n") > self.config.threshold("reads"))
        flags = self.firing.filter(rule="rater_item_bias").select("rater", "item", "direction")
        sides = {side: (col("direction") == side).sum() for side in ("harsh", "lenient")}
        return (
            judged.join(flags, on=["rater", "item"], how="left")
            .group_by("item")
            .agg(raters=pl.len(), **sides)
            .sort("item")
        )

    @cached_property
    def alerts(self) -> pl.DataFrame:
        """One row for each episode. Its moments are times, or row numbers for a file without times."""
        alerts = causes.explain(self.snapshot, self.config).with_columns(col(*SUBJECT, "direction").replace("", None))
        return self._dated(alerts, "raised", "cleared", "onset")

    @cached_property
    def withdrawn(self) -> pl.DataFrame:
        """Alerts that a live monitor exported, and whose ground later events took away."""
        records = exported.withdrawn(exported.read(self.store), self.snapshot.alerts, clock()).drop("ended")
        records = records.with_columns(col(*SUBJECT, "direction").replace("", None))
        return self._dated(records, "raised", "onset", "withdrawn")

    @cached_property
    def firing(self) -> pl.DataFrame:
        return self.alerts.filter(col("cleared").is_null()).drop("cleared")

    @cached_property
    def responses(self) -> pl.DataFrame:
        """Every response's scores, with its `contributory` score and, where H2 can tell, its `outlier`."""
        return review.responses(self.replica)

    @property
    def disagreements(self) -> pl.DataFrame:
        """Double-scored responses on which H1 and the engine differ. The `outlier` is the one further from H2."""
        return self.review.disagreements

    @property
    def outliers_by_item(self) -> pl.DataFrame:
        return self._outliers(col("item"))

    @property
    def outliers_by_rater(self) -> pl.DataFrame:
        return self._outliers(col("h1_rater").alias("rater"))

    @property
    def unadjudicated(self) -> pl.DataFrame:
        """Responses whose two humans are too far apart, and that no adjudicator has scored."""
        return self.review.unadjudicated

    @property
    def confusion(self) -> pl.DataFrame:
        return self.review.confusion

    @property
    def codes(self) -> pl.DataFrame:
        responses = self.administrations.filter(~col("administration").is_in(self.snapshot.closed))["responses"].sum()
        return self.review.codes.with_columns(rate=col("n") / responses)

    @property
    def boxes(self) -> pl.DataFrame:
        return self.review.boxes

    @cached_property
    def review(self) -> review.Review:
        return review.take(self.replica)

    @cached_property
    def scopes(self) -> pl.DataFrame:
        return flat(self.snapshot.scopes, self.config)

    @cached_property
    def rolling_scopes(self) -> pl.DataFrame | None:
        return None if self.window is None else flat(self.window, self.config)

    def reads(self, rater: str) -> pl.DataFrame:
        """A rater's paired reads in time order. The `residual` is the gap from what peers give."""
        return self._dated(rescore.reads_of(self.replica, self.snapshot, self._known(rater)), "time")

    def rescore(self, rater: str) -> pl.DataFrame:
        """Those of the rater's `reads` that their alerts put in doubt, largest gap first."""
        return self._dated(rescore.rescore(self.replica, self.snapshot, self._known(rater)), "time")

    @cached_property
    def rescores(self) -> pl.DataFrame:
        """The `rescore` lists of every rater who has drifted, or is the likely cause of a warning."""
        blamed = self.alerts.filter((col("rule") == "rater_drift") | (col("cause") == "rater"))["rater"].drop_nulls()
        return pl.concat([self.rescore(rater) for rater in sorted(set(blamed))] or [pl.DataFrame()])

    def shadow(self, engine: str) -> shadow.Comparison:
        """What would change if this engine became the one that counts."""
        return shadow.compare(self.store, self.replica, engine)

    def __repr__(self) -> str:
        counts = self.counts
        return (
            f"<Results: {counts['paired']:,} paired responses, {counts['rejected']:,} rejected,"
            f" {self.firing.height:,} alerts firing>"
        )

    def _table(self, where: pl.Expr, keys: tuple[str, ...], charted: bool = False) -> pl.DataFrame:
        """The JSON's nested figures, flat: `h1_h2_qwk`, `rolling_smd`, `shewhart_upper`."""
        table = self.scopes.filter(where)
        if self.rolling_scopes is not None:
            table = beside(table, "rolling_", self.rolling_scopes.select(*NAMES, "n", *COMPARISON))
        if charted:
            table = beside(table, "shewhart_", self.snapshot.points.select(*NAMES, "point", "center", "lower", "upper"))
        return table.select(*keys, pl.exclude(NAMES))

    def _known(self, rater: str) -> str:
        if rater not in self.raters["rater"]:
            alike = [name for name in self.raters["rater"] if rater.casefold() in name.casefold()][:1]
            raise InputError(f"no read is by the rater {rater!r}" + (f"; did you mean {alike[0]!r}?" if alike else ""))
        return rater

    def _dated(self, rows: pl.DataFrame, *moments: str) -> pl.DataFrame:
        return rows.cast(dict.fromkeys(moments, pl.Datetime("us", "UTC"))) if self.timed else rows

    def _outliers(self, by: pl.Expr) -> pl.DataFrame:
        counts = {name: (col("outlier") == name).sum() for name in ("h1", "engine", "neither")}
        summed = self.disagreements.filter(by.is_not_null()).group_by(by).agg(disagreements=pl.len(), **counts)
        return summed.sort(pl.first())
