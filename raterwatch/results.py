"""Figures and alerts as users see them: tables, and the JSON of `replay --json` and `status --json`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from streams.monitor import figures
from streams.monitor.programme import Programme
from streams.monitor.snapshot import Snapshot
from streams.monitor.state import SUBJECT
from streams.monitor.tallies import ENGINE, H2
from streams.monitor.text import rfc3339

col = pl.col
Json = dict[str, Any]

_FEW, _FLAT = "there are fewer than two pairs", "the scores do not vary"
_NO_KAPPA = "both sides gave one and the same score throughout"
# Each figure, and why it can be undefined although there are pairs.
FIGURES = {
    "human_mean": "",
    "human_sd": _FEW,
    "machine_mean": "",
    "machine_sd": _FEW,
    "mean_diff": "",
    "sd_ratio": "the second scores do not vary",
    "smd": _FLAT,
    "rmse": "",
    "r": "one side's scores do not vary",
    "candidate_r": "there are fewer than two candidates, or one side's means do not vary",
    "qwk": _NO_KAPPA,
    "mean_item_qwk": _NO_KAPPA,
    "mean_administration_qwk": _NO_KAPPA,
    "exact": "",
    "adjacent": "",
}
_NAMES = ("administration", "item", "dimension", "group")
_KINDS = {
    "overall": (figures.OVERALL, ()),
    "administrations": (figures.ADMINISTRATION, ("administration",)),
    "items": (figures.ITEM, ("administration", "item")),
    "groups": (figures.GROUP, ("dimension", "group")),
}


@dataclass(frozen=True)
class Results:
    """The monitor's findings. Each table is a Polars frame, in which an undefined figure is null."""

    snapshot: Snapshot = field(repr=False)
    window: pl.DataFrame | None = field(repr=False)  # the rolling figures; None for a file without times
    programme: Programme = field(repr=False)
    rejected: pl.DataFrame = field(default_factory=pl.DataFrame, repr=False)  # a file's unusable rows
    scale_inferred: bool = False

    @property
    def timed(self) -> bool:
        return self.window is not None

    @property
    def counts(self) -> dict[str, int]:
        return self.snapshot.counts

    @cached_property
    def overall(self) -> pl.DataFrame:
        return self._table("overall")

    @cached_property
    def administrations(self) -> pl.DataFrame:
        return self._table("administrations")

    @cached_property
    def items(self) -> pl.DataFrame:
        return self._table("items")

    @cached_property
    def groups(self) -> pl.DataFrame:
        return self._table("groups")

    @cached_property
    def raters(self) -> pl.DataFrame:
        return self.snapshot.raters.select(
            "rater", "n", "bias", "rolling_n", "rolling_bias", "reads", "coded", *figures.ACCURACY
        )

    @cached_property
    def rater_items(self) -> pl.DataFrame:
        return self.snapshot.rater_items.filter(col("n") > 0).select("rater", "item", "n", "bias")

    @cached_property
    def alerts(self) -> pl.DataFrame:
        """One row for each episode. `raised` and `cleared` are times, or row numbers for a file without times."""
        alerts = self.snapshot.alerts.with_columns(col(*SUBJECT, "direction").replace("", None))
        times = (pl.from_epoch(name, "us").dt.replace_time_zone("UTC") for name in ("raised", "cleared"))
        return alerts.with_columns(times) if self.timed else alerts

    @property
    def firing(self) -> pl.DataFrame:
        return self.alerts.filter(col("cleared").is_null()).drop("cleared")

    def to_dict(self) -> Json:
        """What `--json` prints."""
        total, rolling = _nested(self.snapshot.scopes), None if self.window is None else _nested(self.window)
        limits = {_name(row): row for row in self.snapshot.points.iter_rows(named=True)}

        def entry(kind: str, name: tuple[str, ...]) -> Json:
            shown: Json = {key: value for key, value in zip(_NAMES, name, strict=True) if key in _KINDS[kind][1]}
            shown |= total.get(name) or _figures({}, {})
            shown["rolling"] = None if rolling is None else rolling.get(name) or _figures({}, {})
            if rolling is None:
                shown["undefined"]["rolling"] = "the events have no times"
            if name in limits:
                shown["shewhart"] = {
                    key: limits[name][key] for key in ("point", "center", "lower", "upper", "candidates")
                }
                if None in shown["shewhart"].values():
                    shown["undefined"]["shewhart"] = "there are too few candidates with paired scores"
            return shown

        engine = self.snapshot.scopes.filter(against=ENGINE)
        alerts = self.snapshot.alerts.with_columns(col("direction").replace("", None))
        return {
            "scale": str(self.programme.scale),
            "scale_inferred": self.scale_inferred,
            "counts": self.counts,
            "overall": entry("overall", ("",) * len(_NAMES)),
            **{
                kind: [entry(kind, name) for name in engine.filter(where).select(_NAMES).rows()]
                for kind, (where, keys) in _KINDS.items()
                if keys
            },
            "raters": [
                row | {"undefined": {key: _WHY_NOT[key] for key in _WHY_NOT if row[key] is None}}
                for row in self.raters.iter_rows(named=True)
            ],
            "rater_items": self.rater_items.to_dicts(),
            "alerts": [
                {key: value for key, value in row.items() if value != ""}
                for row in (
                    alerts.with_columns(rfc3339(col("raised")), rfc3339(col("cleared"))) if self.timed else alerts
                ).iter_rows(named=True)
            ],
        }

    def _table(self, kind: str) -> pl.DataFrame:
        """The JSON's nested figures, flat: `h1_h2_qwk`, `rolling_smd`, `shewhart_upper`."""
        where, keys = _KINDS[kind]
        scopes = self.snapshot.scopes.filter(where)
        table = scopes.filter(against=ENGINE).select(*_NAMES, "n", *FIGURES, "prmse", *figures.COVERAGE)
        parts = {"h1_h2_": scopes.filter(against=H2).select(*_NAMES, "n", *FIGURES)}
        if self.window is not None:
            parts["rolling_"] = self.window.filter(where, against=ENGINE).select(*_NAMES, "n", *FIGURES, "prmse")
        if kind in ("administrations", "groups"):
            parts["shewhart_"] = self.snapshot.points.select(*_NAMES, "point", "center", "lower", "upper", "candidates")
        for prefix, part in parts.items():
            table = table.join(
                part.select(*_NAMES, pl.exclude(_NAMES).name.prefix(prefix)),
                on=_NAMES,
                how="left",
                maintain_order="left",
            )
        return table.with_columns(col("^.*_n$").fill_null(0)).drop(set(_NAMES) - set(keys))


_WHY_NOT = dict.fromkeys(("bias", "rolling_bias"), "no read has an engine score") | dict.fromkeys(
    ("seeded_exact", "seeded_bias"), "no seeded response was read"
)


def _name(row: Json) -> tuple[str, ...]:
    return tuple(row[key] for key in _NAMES)


def _nested(scopes: pl.DataFrame) -> dict[tuple[str, ...], Json]:
    shown = scopes.filter(pl.any_horizontal(where for where, _ in _KINDS.values()))
    humans = {_name(row): row for row in shown.filter(against=H2).iter_rows(named=True)}
    return {
        _name(row): _figures(row, humans.get(_name(row), {}))
        for row in shown.filter(against=ENGINE).iter_rows(named=True)
    }


def _figures(engine: Json, humans: Json) -> Json:
    shown = _comparison(engine, "no response has both an H1 and an engine score")
    shown["prmse"] = engine.get("prmse")
    shown["h1_h2"] = _comparison(humans, "") if humans.get("n") else None
    if shown["h1_h2"] is None:
        shown["undefined"]["h1_h2"] = "no response has both an H1 and an H2"
    if shown["prmse"] is None:
        shown["undefined"]["prmse"] = "it needs double-scored responses with engine scores, and true scores that vary"
    return shown


def _comparison(row: Json, unpaired: str) -> Json:
    n = row.get("n", 0)
    values = {name: row.get(name) for name in FIGURES}
    reasons = {
        name: unpaired if n == 0 else _FEW if n == 1 else FIGURES[name] for name in FIGURES if values[name] is None
    }
    return {"n": n, **values, "undefined": reasons}
