"""The monitor without services: over files and frames, or fed batch by batch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from msgspec.structs import replace

from raterwatch import settings
from raterwatch.findings.wording import some
from raterwatch.results import Results
from raterwatch.sources import Source, read_scores, sheets
from streams.config import Config
from streams.errors import InputError
from streams.events.schema import MACHINE, scale_checks
from streams.files import scores
from streams.files.inference import infer_scale
from streams.files.layout import Layout
from streams.files.spelling import DateOrder
from streams.monitor import exported, snapshot
from streams.monitor.ledger import Ledger, Progress, clock
from streams.rules.episodes import FIRING
from streams.store.memory import MemoryStore


def replay(
    *sources: Source,
    columns: Mapping[str, str] | None = None,
    groups: Sequence[str] | str = (),
    dates: DateOrder | None = None,
    codes: Sequence[str] = (),
    config: str | Path | None = None,
    **options: Any,
) -> Results:
    """Run the monitor over score files or frames, long or wide.

    `columns` maps fields to your own headers, `groups` names the columns that are groups, and `codes` your own
    condition codes in score cells.
    `options` are the keys of the config file, such as `scale="1-4"`.

    >>> import polars as pl
    >>> results = replay(pl.DataFrame({"h1": [1, 2, 4, 4], "machine": [1, 4, 4, 2]}), scale="1-4")
    >>> round(results.overall.qwk, 4)
    0.4074
    """
    return replay_with(sources, _layout(columns, groups, dates, codes), settings.load(config, options))


class Monitor:
    """The live monitor inside your own process. It takes the arguments of `replay`, and needs a `scale`.

    >>> monitor = Monitor(scale="1-4")
    >>> refused = monitor.add([{"response": "a", "role": "machine", "score": 2.5}])
    >>> refused = monitor.add([{"response": "a", "role": "h1", "rater": "ann", "score": 3}])
    >>> monitor.results().raters.select("rater", "bias").rows()
    [('ann', 0.5)]
    """

    def __init__(
        self,
        *,
        columns: Mapping[str, str] | None = None,
        groups: Sequence[str] | str = (),
        dates: DateOrder | None = None,
        codes: Sequence[str] = (),
        config: str | Path | None = None,
        **options: Any,
    ) -> None:
        self._layout = _layout(columns, groups, dates, codes)
        self._ledger = Ledger(MemoryStore(), settings.load(config, options))
        self._ledger.config.scale_of("")  # without a scale, fail now and not at the first event
        self._scale_checks = scale_checks(self._ledger.config)
        self._recorder = exported.Recorder(self._ledger.store, generation=0)
        self._rejected: list[pl.DataFrame] = []

    def add(self, batch: Source) -> pl.DataFrame:
        """Count a batch of events, and return its unusable rows. An event without a time happens now."""
        layout, label = self._layout, f"batch {len(self._rejected) + 1}"
        if isinstance(batch, list | tuple) and not batch:
            return pl.DataFrame()
        texts = scores.texts(sheets([batch], layout.knows, label), layout, whole=False)
        found = scores.on_scale(scores.parse(texts), self._scale_checks)
        now = max(clock(), self._ledger.head().newest or 0)
        _feed(self._ledger, found, found.events["time"].fill_null(found.events["position"].cast(pl.Int64) + now))
        self._rejected.append(found.rejected)
        return found.rejected

    def results(self) -> Results:
        """An alert that fires in these stays on record: if later events take its ground away, it is `withdrawn`."""
        rejected = pl.concat(self._rejected or [pl.DataFrame()])
        found = results(self._ledger, rejected=rejected)
        self._recorder.note(found.snapshot.alerts.filter(FIRING), found.snapshot.now)
        self._recorder.mark_withdrawn(found.snapshot.alerts, exported.read(self._ledger.store), clock())
        return found


def _layout(
    columns: Mapping[str, str] | None, groups: Sequence[str] | str, dates: DateOrder | None, codes: Sequence[str]
) -> Layout:
    return Layout(
        columns or {},
        [groups] if isinstance(groups, str) else groups,
        dates,
        [codes] if isinstance(codes, str) else codes,
    )


def replay_with(sources: Sequence[Source], layout: Layout, config: Config, progress: Progress | None = None) -> Results:
    found = read_scores(sources, layout)
    if found.events.is_empty() and found.rejected.is_empty():
        raise InputError(
            f"{sources[0] if isinstance(sources[0], str | Path) else 'the frame'}: has a header but no rows"
        )
    inferred = config.scale is None and not found.events.is_empty()
    if inferred and found.rejected.height > found.events.filter(pl.col("role") != MACHINE)["score"].count():
        file, row, problem = found.rejected.row(0)[:3]
        raise InputError(f"most human scores cannot be used. The first is {file}, row {row}: {problem}")
    if inferred:
        own = [name for name, item in config.items.items() if item.scale]
        config = replace(config, scale=infer_scale(found.events.filter(~pl.col("item").is_in(own))))
    if not found.events.is_empty():
        found = scores.on_scale(found, scale_checks(config))
    if found.events.is_empty():
        file, row, problem = found.rejected.row(0)[:3]
        raise InputError(f"no row can be used. The first of {found.rejected.height:,} is {file}, row {row}: {problem}")
    _check_names(found.events, config)
    ledger = Ledger(MemoryStore(), config, found.timed)
    rejected = found.rejected
    _feed(ledger, found, found.times(0), progress)
    del found
    return results(ledger, rejected=rejected, scale_inferred=inferred)


def _check_names(events: pl.DataFrame, config: Config) -> None:
    """A misspelt engine or item in the settings would silently change the figures."""
    engines = events.filter(role=MACHINE)["rater"].unique().cast(pl.String).sort().to_list()
    if config.engine and config.engine not in engines and engines[1:]:
        raise InputError(f"the engine {config.engine!r} has scored nothing. These have: {some(engines)}")
    items = set(events["item"].unique())
    for name in config.items.keys() - items:
        if alike := [item for item in items - config.items.keys() if item.casefold() == name.casefold()]:
            raise InputError(f"the settings are for the item {name!r}, but the scores are of {alike[0]!r}")


def results(ledger: Ledger, **more: Any) -> Results:
    replica, now = ledger.replica(), clock()
    window = snapshot.rolling(replica, now) if ledger.timed else None
    return Results(ledger.store, replica, snapshot.take(replica, now), window, **more)


def _feed(ledger: Ledger, found: scores.Scores, times: pl.Series, progress: Progress | None = None) -> None:
    ledger.replay(found.events.with_columns(time=times), found.rejected.height, progress)
