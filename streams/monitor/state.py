"""Everything that the monitor stores. A change here is a new FORMAT, with a migration once one is released."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
import polars as pl

from streams.errors import StateError
from streams.monitor.events import READ, RESPONSE, SCHEMA
from streams.monitor.orders import Pending
from streams.monitor.programme import Programme
from streams.monitor.tallies import CANDIDATE, SCOPE, SUMS, WITHIN
from streams.stats.drift import BUNDLE_MEMORY, RATER_MEMORY, SHIFT_MEMORY
from streams.store import pages
from streams.store.interface import Store
from streams.store.table import Columns, Table

FORMAT = 1
SUBJECT = ("rule", "rater", "administration", "item", "dimension", "group")
RATER_SUMS = ("reads", "coded", "n", "diff", "seeded_n", "seeded_exact", "seeded_diff")
HABIT_SUMS = ("reads", "paired", "x", "y", "xx", "yy", "xy", "timed", "pace", "checked", "error", "stretched_error")
LINE_SUMS = ("n", "m", "d", "mm", "md")


class Head(msgspec.Struct, frozen=True, kw_only=True):
    """The one record that every commit replaces, and that guards it."""

    format: int = FORMAT
    programme: Programme = Programme()  # of the last writer, so that readers judge as it does
    topic: str = ""  # the one that the offsets are in, told apart from any other of its name
    offsets: dict[int, int] = {}  # the next record of each partition
    last: dict[int, tuple[int, int]] = {}  # the offset and the checksum of the last record read in each
    events: int = 0
    duplicates: int = 0
    rejected: int = 0
    newest: int | None = None
    unjudged: list[str] = []  # the administrations that have changed in the present interval
    hours: list[int] = []  # the logs of WINDOW that exist
    touched: int = 0  # when the last event was counted
    active: int = 0  # a clock on which no silence of the whole feed lasts over a day
    names: dict[str, int] = {}  # how many of each kind NAMES holds
    orders: list[Pending] = []
    erased: list[str] = []  # the digests of raters


class _Versioned(msgspec.Struct):
    format: int


def read_head(stored: bytes | None, programme: Programme | None = None) -> Head:
    """The head, once it is known to be of this format, and tallied on the basis of this programme."""
    if stored is None:
        return Head()
    if (found := msgspec.json.decode(stored, type=_Versioned).format) != FORMAT:
        raise StateError(f"the stored state has format {found}, and this release reads {FORMAT}: upgrade Raterwatch")
    head = msgspec.json.decode(stored, type=Head)
    if programme and head.events > head.rejected:
        was, now = head.programme.basis(), programme.basis()
        for name in was | now:
            if was.get(name) != now.get(name):
                raise StateError(
                    f"the stored figures were tallied with {name} = {was.get(name) or 'unset'}, not"
                    f" {now.get(name) or 'unset'}: restore the setting, or rebuild into a new namespace"
                )
    return head


def _text(*names: str) -> Columns:
    return dict.fromkeys(names, pl.String)


def _whole(*names: str) -> Columns:
    return dict.fromkeys(names, pl.Int64)


# Its last event was counted at `touched`, and at `active` on the head's clock. `erased` joins the names of erasures.
ADMINISTRATIONS = Table(
    "administrations",
    ("administration",),
    {**_text("administration", "erased"), **_whole("touched", "active"), "closed": pl.Boolean},
)
NAMES = Table("names", ("kind", "name"), _text("kind", "name"))
# Fuller pages take less memory, but a batch that is scattered over a large administration moves more of them.
EVENTS = Table("events", RESPONSE, READ, sharded=True, fill=7)
CANDIDATES = Table("candidates", CANDIDATE, {**_text("within"), **_whole("n", "x", "y")}, sharded=True, fill=3)
SCOPES = Table("scopes", ("administration", *WITHIN), {**_text(*SCOPE), **dict.fromkeys(SUMS, pl.Int128)}, sharded=True)

RATERS = Table("raters", ("rater",), {**_text("rater"), **_whole("n", "rolling_n", "rolling_diff")})
RATER_ITEMS = Table("rater-items", ("rater", "item"), {**_text("rater", "item"), **_whole(*RATER_SUMS)})
# A rater's latest paired reads, and the log of every change to all of them.
TAILS = Table("tails", ("rater",), {**_whole("time", "diff"), **_text("place")})
SERIES = Table(
    "series",
    ("log",),
    {**_text("rater"), **_whole("sign", "time", "diff"), **_text("place", "engine"), "score": pl.Float64},
)
HABITS = Table("habits", ("rater",), {**_text("rater"), **dict.fromkeys(HABIT_SUMS, pl.Float64)})
LINES = Table(
    "lines",
    ("rater", "engine", "item"),
    {**_text("rater", "engine", "item"), **_whole("n", "m", "d"), "mm": pl.Int128, "md": pl.Int128},
)
DRIFTS = Table("drifts", ("rater",), {})  # its values are among the `layouts`


def layouts(programme: Programme) -> dict[str, np.dtype[np.void]]:
    """The hashes of the sequential tests, and the record that each keeps for a subject."""
    drift, turns = programme.drift, ("sign", "turned")
    step = [f"{run}_{name}" for run in ("open", "closed") for name in ("reads", "gap", "z", "allowance", "tolerance")]

    def record(*numbers: str, **lists: tuple[str, int]) -> np.dtype[np.void]:
        fields = [(name, kind, (length,)) for name, (kind, length) in lists.items()]
        return np.dtype([*((name, "<f8") for name in numbers), *fields], align=True)

    return {
        DRIFTS.name: record(
            *RATER_MEMORY,
            *BUNDLE_MEMORY,
            *turns,
            *step,
            *("candidate", "time", "returns", "open_bundle"),
            candidates=("<i4", drift.candidates),
        ),
        "pools": record(
            *SHIFT_MEMORY,
            *BUNDLE_MEMORY,
            *turns,
            *("half", "count", "d", "m", "dd", "mm", "md", "spoken", "moved", "rater", "place", "rested"),
            last_raters=("<i4", drift.turn),
            last_runs=("<i4", 2 * drift.turn),
            raters=("<i4", drift.window),
            diffs=("<f4", drift.window),
            machines=("<f4", drift.window),
        ),
        "bundles": record("rater", "place", "count"),
        "engines": record(*turns, "items"),
        **dict.fromkeys(("half-1", "half-2"), record(*SHIFT_MEMORY, *BUNDLE_MEMORY, "candidate")),
        **dict.fromkeys(("shifts-all", "shifts-item"), record("sign", "quiet")),
    }


# Changes to the responses of the rolling window, in a log for each hour.
WINDOW = Table(
    "window",
    ("hour",),
    {
        **_text(*CANDIDATE, "item", "groups"),
        **_whole("sign", "time", "h1", "h2", "machine", "reads", "total"),
        "squares": pl.Int128,
    },
)

_EPISODE = {**_text(*SUBJECT, "direction"), "value": pl.Float64, **_whole("n", "raised", "cleared", "onset")}
FIRING = Table("firing", ("administration", "rule", "rater", "item", "dimension", "group"), _EPISODE, sharded=True)
HISTORY = Table("history", ("rule",), _EPISODE)


def stored_events(store: Store, administrations: Iterable[str], part: int = 200_000) -> Iterator[pl.DataFrame]:
    """The events of some administrations, in parts of about so many. There is always a last part."""
    frames, rows = [pl.DataFrame(schema=SCHEMA)], 0
    for administration in administrations:
        for events in pages.scan(store, EVENTS, administration):
            if rows > part:
                yield pl.concat(frames)
                frames, rows = [], 0
            frames.append(events.select(*SCHEMA))
            rows += events.height
    yield pl.concat(frames)


def open_administrations(store: Store) -> list[str]:
    return sorted(ADMINISTRATIONS.load(store).filter(~pl.col("closed"))["administration"])
