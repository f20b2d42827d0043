"""What the detectors take in, and what they remember.

These records are stored in the archive. A field may be added, and starts as zero in older state.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from streams.compiled import Row, Rows, record
from streams.config import Config, Section
from streams.count.table import LOWER, Table, grown
from streams.count.wide import WIDE
from streams.detect.episodes import ALERT
from streams.detect.evidence import REASONS

# A human's independent read, beside what it is judged by. Scores are in units.
READ = record(
    time="i8",
    score="i8",
    machine="i8",
    expert="i8",
    rater="i4",  # 0 if the read is in no rater's figures
    item_number="i4",
    engine="i4",
    candidate="i4",  # a hash above zero
    seconds="f4",
    coreaders="i4",  # the other raters who read the response independently
    coread_total="i8",
    adjacent="i4",  # those of them whom this score is within a step of, above and below
    higher="i4",
    lower="i4",
    partner="i4",  # one of them, drawn by lot. 0 stands for everyone unnamed, and for the experts
    partner_score="i8",
    groups_start="i4",  # in the array of members that comes with these rows
    groups_stop="i4",
    answered="?",  # the engine has given a score or a code
    shared="?",  # its response may have co-readers
    rescore="?",
    seeded="?",
    coded="?",
    void="?",
    window_only="?",  # the rater's sums have it already
)

# One direction of a CUSUM. `gap`, `reads` and `onset` describe its climb from zero.
_CLIMB = {"height": "f8", "firing": "?", "gap": "f8", "reads": "i8", "onset": "i8"}
_SHIFT = (record(**_CLIMB), 2)
_PARTNERS = 4  # of a rater, who are told apart from the rest
_DRIFT = record(
    **_CLIMB,
    usual_sum="f8",
    usual_steps="i8",
    change="f8",
    excess="f8",
    weight="f8",
    proven="?",
    differing="?",
    by_engine="f8",
    by_people="f8",
    partners=(record(held="?", rater="i4", evidence="f8", n="i8", z="f8"), _PARTNERS),
    witnessed="f8",
    vouched="?",
)
_SOURCE = record(n="i8", z="f8", allowance="f8")
_STEP = record(
    candidate="i4",
    returning="?",
    time="i8",
    reads="i8",
    **dict.fromkeys(("gap", "weight", "z", "allowance", "tolerance"), "f8"),
    partner="i4",
    of_engine=_SOURCE,
    of_partner=_SOURCE,
)
# `run` counts the latest reads of one candidate, and `pairs` all the pairs within such runs.
TALLY = record(n="i8", total="f8", squares="f8", error="f8", candidate="i4", run="i4", pairs="i8")
_SHARE = record(spent=("f8", 2), last_seen="i8")  # of one rater in the evidence against the engine
_LINE_SUMS = record(n="i8", d="f8", m="f8", dd="f8", mm="f8", md="f8")

HABIT_SUMS = ("paired", "x", "y", "xx", "yy", "xy", "timed", "pace", "checked", "error", "stretched_error")
HABIT_FIGURES = ("noise_ratio", "spread_ratio", "seconds", "pace_ratio", "seeded_error", "halo")
_HABITS = record(**dict.fromkeys((*HABIT_SUMS, "missed", "squared_error", "profiles", "flat_profiles"), "f8"))
_PROFILE = record(candidate="i4", first_item="i4", score="f8", traits="i4", is_flat="?")
COREAD_SUMS = ("coreads", "coread_pairs", "coread_adjacent", "coread_higher", "coread_lower")

RATER = record(
    reads="i8",
    window_n="i8",  # the paired reads that have entered the rolling window
    rolling_diff="i8",
    judged="i8",  # by the drift test
    rolling_weighed="i8",
    differences=TALLY,
    bias_alert=ALERT,
    habits=_HABITS,
    coread_habits=_HABITS,
    profile=_PROFILE,
    **dict.fromkeys((*HABIT_FIGURES, "coread_noise", "coread_spread"), "f8"),
    habit_alerts=(ALERT, 5),
    habits_judged=("i1", 5),
    coreads=record(**dict.fromkeys(COREAD_SUMS, "i8"), coread_gap="f8"),
    recent_coreads="f8",
    recent_coread_gap="f8",
    partners="i1",
    first_partner="i4",
    beside=record(n="i8", z="f8"),  # the steps of others whose partner this rater was
    step=_STEP,
    candidates="i8",
    steps="i8",
    jumps="f8",
    last_z="f8",
    drift=(_DRIFT, 2),
    drift_alert=ALERT,
    pair_alert=ALERT,
    shares=(_SHARE, 2),  # in each half of the items
)

RATER_SUMS = ("reads", "coded", "n", "diff", "seeded_n", "seeded_exact", "seeded_diff")
RATER_ITEM = record(key="i8", **dict.fromkeys(RATER_SUMS, "i8"), alert=ALERT)
WINDOW = record(difference="i8", weighed="i8")
COREAD = record(key="i8", gaps=TALLY, partners=(record(rater="i4", n="i4", total="f8"), _PARTNERS), alert=ALERT)
GROUP = record(key="i8", n="i8", z="f8", gap="f8")  # the gaps from peers in an engine's group, or a rater's there
# `variance` is that of one read, from co-reads. `seeded_gap` is the mean gap from the experts.
ITEM = record(has_engine="?", n="i8", variance="f8", seeded="i8", seeded_gap="f8")

# A pool is an engine on an item, with the raters who read beside it.
POOL = record(
    key="i8",
    reads="i8",
    recent=_LINE_SUMS,
    next_place="i4",
    raters="i4",  # who have a read among the recent
    baseline=_LINE_SUMS,
    half="i1",
    shift=_SHIFT,
    moved="i1",
    suspects=("i4", 4),
    next_suspect="i4",
)
RECENT = record(member="i4", d="f4", m="f4")

MEMBER_SUMS = ("n", "m", "d", "mm", "md")
MEMBER = record(  # a rater in a pool
    key="i8",
    n="i8",
    **dict.fromkeys(MEMBER_SUMS[1:], WIDE),
    recent_n="i4",
    recent_d="f8",
    recent_m="f8",
    turns_taken="f8",
    last_seen="i8",
    share=_SHARE,
)

ENGINE = record(pools="i8", halves=(record(shift=_SHIFT, candidate="i4"), 2))
SHIFT_ALERT = record(alert=ALERT, engine="i4", quiet="i8")  # of an item; number 0 is that of all items
PROGRAMME = record(
    habits=_HABITS,
    coread_habits=_HABITS,
    half_reads=("i8", 2),
    silent_until="i8",
    drift_reads=("i8", len(REASONS)),
    engine_reads=("i8", 2),  # those that the test of the engine could not take, and could
    times="i8",
    last_time="i8",
    unanswered="i8",
    unanswered_since="i8",
)

Checkpoint = dict[str, Rows]


class State(NamedTuple):
    """The plain arrays are indexed by the numbers of names, and `recent` by those of pools."""

    programme: Rows
    raters: Rows
    windows: Rows  # each rater's latest differences from the engine
    candidates: Rows  # and their latest candidates
    engines: Rows
    items: Rows
    shift_alerts: Rows
    recent: Rows  # each pool's latest reads that count as peers'
    rater_items: Table
    pools: Table
    members: Table
    coreads: Table
    groups: Table
    rater_groups: Table

    @classmethod
    def blank(cls, config: Config) -> "State":
        programme = np.zeros(1, PROGRAMME)
        programme["silent_until"] = np.iinfo(np.int64).min
        return cls(
            programme,
            np.zeros(0, RATER),
            np.zeros((0, config.rolling_reads), WINDOW),
            np.zeros((0, config.drift.candidates), np.int32),
            np.zeros(0, ENGINE),
            np.zeros(0, ITEM),
            np.zeros(0, SHIFT_ALERT),
            np.zeros((0, config.drift.window), RECENT),
            *map(Table.of, (RATER_ITEM, POOL, MEMBER, COREAD, GROUP, GROUP)),
        )

    def checkpoint(self) -> Checkpoint:
        parts = self._replace(recent=self.recent[: self.pools.size[0]])._asdict()
        used = {name: part.used if isinstance(part, Table) else part for name, part in parts.items()}
        return {name: grown(rows, len(rows)) for name, rows in used.items()}

    @classmethod
    def restored(cls, checkpoint: Checkpoint) -> "State":
        def restore(rows: Rows) -> Rows | Table:
            return Table.holding(rows) if "key" in (rows.dtype.names or ()) else grown(rows, len(rows))

        return cls(**{name: restore(rows) for name, rows in checkpoint.items()})  # type: ignore[arg-type]

    @classmethod
    def stored(cls, checkpoint: Checkpoint, config: Config) -> "State":
        """From the archive, whose records may have fewer fields."""
        blank = cls.blank(config).checkpoint()
        return cls.restored(blank | {name: _converted(rows, blank[name].dtype) for name, rows in checkpoint.items()})

    def with_room(self, raters: int, items: int, engines: int, groups: int = 0) -> "State":
        """With a record for each name, and room for what one more read, in so many groups, can add."""

        def fit(rows: Rows, length: int) -> Rows:
            return rows if length <= len(rows) else grown(rows, length)

        pools = self.pools.with_room(1)
        return State(
            self.programme,
            fit(self.raters, raters),
            fit(self.windows, raters),
            fit(self.candidates, raters),
            fit(self.engines, engines),
            fit(self.items, items),
            fit(self.shift_alerts, items),
            fit(self.recent, len(pools.rows)),
            self.rater_items.with_room(1),
            pools,
            self.members.with_room(1),
            self.coreads.with_room(2),
            self.groups.with_room(groups),
            self.rater_groups.with_room(groups),
        )


_OF_RATERS = {
    "rater_items": (*RATER_SUMS, "alert"),
    "members": MEMBER_SUMS,
    "coreads": ("gaps", "partners", "alert"),
    "rater_groups": ("n", "z", "gap"),
}


def without_raters(checkpoint: Checkpoint, numbers: list[int]) -> Checkpoint:
    """Without some raters' own records, or their part in the figures that others are compared with."""
    state = {name: grown(rows, len(rows)) for name, rows in checkpoint.items()}
    if state:
        for sums, name in product(("habits", "coread_habits"), _HABITS.names or ()):
            state["programme"][sums][name] -= state["raters"][sums][name][numbers].sum()
        in_groups = state["rater_groups"][np.isin(state["rater_groups"]["key"] >> 32, numbers)]
        for name in "n", "z", "gap":
            np.subtract.at(state["groups"][name], in_groups["key"] & LOWER, in_groups[name])
        for name in "raters", "windows", "candidates":
            state[name][numbers] = np.zeros((), state[name].dtype)
        for name, fields in _OF_RATERS.items():
            theirs = np.isin(state[name]["key"] >> 32, numbers)
            for field in fields:
                state[name][field][theirs] = np.zeros((), state[name][field].dtype)
    return state


def _converted(rows: Rows, dtype: np.dtype[Any]) -> Rows:
    if not dtype.names:
        return rows
    converted = np.zeros(rows.shape, dtype)
    for name in set(dtype.names).intersection(rows.dtype.names or ()):
        converted[name] = _converted(rows[name], dtype[name].base)
    return converted


class Settings(NamedTuple):
    """The config's tables as records, which compiled loops can read."""

    thresholds: Row
    drift: Row
    engine_shift: Row
    habits: Row

    @classmethod
    def of(cls, config: Config) -> "Settings":
        def as_record(section: Section) -> Row:
            names = section.__struct_fields__
            values = tuple(getattr(section, name) for name in names)
            return np.array([values], record(**dict.fromkeys(names, "f8")))[0]

        return cls(*map(as_record, (config.thresholds_of(""), config.drift, config.engine_shift, config.habits)))
