"""Everything that the monitor stores. A change here is a new FORMAT, with a migration once one is released."""

import msgspec
import polars as pl

from streams.errors import StateError
from streams.monitor.events import READ, RESPONSE
from streams.monitor.programme import Programme
from streams.monitor.tallies import CANDIDATE, SCOPE, SUMS
from streams.store.table import Columns, Table

FORMAT = 1
SUBJECT = ("rule", "rater", "administration", "item", "dimension", "group")
RATER_SUMS = ("reads", "coded", "n", "diff", "seeded_n", "seeded_exact", "seeded_diff")


class Head(msgspec.Struct, frozen=True, kw_only=True):
    """The one record that every commit replaces, and that guards it."""

    format: int = FORMAT
    programme: Programme = Programme()  # of the last writer, so that readers judge as it does
    offsets: dict[int, int] = {}  # the next record of each partition
    events: int = 0
    duplicates: int = 0
    rejected: int = 0
    newest: int | None = None
    hours: list[int] = []  # the logs of WINDOW that exist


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


EVENTS = Table("events", RESPONSE, READ, sharded=True)
CANDIDATES = Table("candidates", CANDIDATE, {**_text("within"), **_whole("n", "x", "y")}, sharded=True)
SCOPES = Table("scopes", SCOPE, {**_text(*SCOPE), **dict.fromkeys(SUMS, pl.Int128)})

RATERS = Table("raters", ("rater",), {**_text("rater"), **_whole("n", "rolling_n", "rolling_diff")})
RATER_ITEMS = Table("rater-items", ("rater", "item"), {**_text("rater", "item"), **_whole(*RATER_SUMS)})
# A rater's latest paired reads, and the log of every change to all of them.
TAILS = Table("tails", ("rater",), {**_whole("time", "diff"), **_text("place")})
SERIES = Table("series", ("rater",), {**_whole("sign", "time", "diff"), **_text("place")})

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

_EPISODE = {**_text(*SUBJECT, "direction"), "value": pl.Float64, **_whole("n", "raised", "cleared")}
FIRING = Table("firing", SUBJECT, _EPISODE)
HISTORY = Table("history", ("rule",), _EPISODE)
