"""A snapshot of the monitor as tables."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import polars as pl

from raterwatch import shadow
from raterwatch.figures import KINDS, Figures
from raterwatch.findings import causes, coverage
from streams.config import Config
from streams.errors import InputError
from streams.figures import catalogue
from streams.figures.compute import beside, flat
from streams.figures.scopes import GROUP_ITEM, NAMES, OVERALL, POOLED_ITEM
from streams.monitor import engines, exported, rescore, review, severities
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
    "boxes", "responses", "rescores", "rejected", "withdrawn", "coverage", "findings", "engines", "seeded_misses",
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
    fit_rasch: Callable[[Replica], pl.DataFrame] = severities.of_raters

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
        return self.replica.timed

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
        """With their Rasch measures, which are fitted when this is first used."""
        return self.snapshot.raters.join(self.fit_rasch(self.replica), on="rater", how="left", maintain_order="left")

    @cached_property
    def engines(self) -> pl.DataFrame:
        """Each engine against H1, on all the open responses that it has scored."""
        return engines.side_by_side(self.replica)

    @cached_property
    def coverage(self) -> pl.DataFrame:
        """For each rule, the reads or subjects that it has judged and has not, and why."""
        return coverage.of_rules(self.snapshot, self.config)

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
        alerts = self._explained.with_columns(col(*SUBJECT, "direction").replace("", None))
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
        """A rater's scored reads in time order. The `residual` is the gap from peers, co-readers or the expert."""
        return self._dated(rescore.reads_of(self.replica, self.snapshot, [self._known(rater)]), "time")

    def rescore(self, rater: str) -> pl.DataFrame:
        """Those of the rater's `reads` that their alerts put in doubt, largest gap first."""
        return self._in_doubt((col("rater") == self._known(rater)) & col("cause").is_in(causes.MAY_BE_RATER))

    @cached_property
    def rescores(self) -> pl.DataFrame:
        """The `rescore` lists of every rater who has drifted, or is the likely cause of a warning."""
        return self._in_doubt(col("cause") == "rater")

    @property
    def outstanding(self) -> pl.DataFrame:
        """Those of the `rescores` that nobody has yet rescored, adjudicated or corrected."""
        return self.rescores.filter(status=rescore.OUTSTANDING)

    @cached_property
    def seeded_misses(self) -> pl.DataFrame:
        """Every read of a seeded response that differs from the expert's score, by rater and largest miss first."""
        checked = self.snapshot.raters.filter(col("seeded_exact") < 1)["rater"].to_list()
        reads = rescore.reads_of(self.replica, self.snapshot, checked).filter(col("score") != col("expert"))
        reads = reads.sort("rater", -col("residual").abs(), maintain_order=True)
        return self._dated(
            reads.select("rater", "time", "response", "item", "administration", "score", "expert"), "time"
        )

    def moment(self, time: int) -> datetime | int:
        return datetime.fromtimestamp(time / 1e6, UTC) if self.timed else time

    def shadow(self, engine: str) -> shadow.Comparison:
        """What would change if this engine became the one that counts."""
        return shadow.compare(self.store, self.replica, engine)

    def __repr__(self) -> str:
        counts = self.counts
        return (
            f"<Results: {counts['paired']:,} paired responses, {counts['rejected']:,} rejected,"
            f" {self.firing.height:,} alerts firing>"
        )

    @cached_property
    def _explained(self) -> pl.DataFrame:
        return causes.explain(self.snapshot, self.config)

    def _in_doubt(self, where: pl.Expr) -> pl.DataFrame:
        """A drift that has cleared was the rater's too."""
        alerts = self._explained.with_columns(
            cause=pl.when(rule="rater_drift").then(pl.lit("rater")).otherwise("cause")
        )
        return self._dated(rescore.in_doubt(self.replica, self.snapshot, alerts.filter(where)), "time")

    def _table(self, where: pl.Expr, keys: tuple[str, ...], charted: bool = False) -> pl.DataFrame:
        """The JSON's nested figures, flat: `h1_h2_qwk`, `rolling_smd`, `shewhart_upper`."""
        table = self.scopes.filter(where)
        if self.rolling_scopes is not None:
            table = beside(table, "rolling_", self.rolling_scopes.select(*NAMES, "n", *COMPARISON))
        if charted:
            table = beside(table, "shewhart_", self.snapshot.points.select(*NAMES, "point", "center", "lower", "upper"))
        return table.select(*keys, pl.exclude(NAMES))

    def _known(self, rater: str) -> str:
        if rater not in (known := self.snapshot.raters["rater"]):
            alike = [name for name in known if rater.casefold() in name.casefold()][:1]
            raise InputError(f"no read is by the rater {rater!r}" + (f"; did you mean {alike[0]!r}?" if alike else ""))
        return rater

    def _dated(self, rows: pl.DataFrame, *moments: str) -> pl.DataFrame:
        return rows.cast(dict.fromkeys(moments, pl.Datetime("us", "UTC"))) if self.timed else rows

    def _outliers(self, by: pl.Expr) -> pl.DataFrame:
        counts = {name: (col("outlier") == name).sum() for name in ("h1", "engine", "neither")}
        summed = self.disagreements.filter(by.is_not_null()).group_by(by).agg(disagreements=pl.len(), **counts)
        return summed.sort(pl.first())
