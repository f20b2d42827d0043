"""From all the events of a response to the scores that count.

What counts is a function of the set of a response's events, so order, repeats and corrections need no
code downstream: each batch takes back what its responses counted for, and adds what they count for now.

The alert history must also see the states in between. So a response passes through *versions*: the
stored one, then one from each new event that changes more than its own read, or opens a new interval.
"""

from dataclasses import dataclass

import polars as pl

from streams.monitor import groups
from streams.monitor.events import ADJUDICATOR, ERASED, EXPERT, HUMAN, INDEPENDENT, MACHINE, READ, RESPONSE, SCHEMA
from streams.monitor.programme import Programme
from streams.monitor.runs import ends, starts
from streams.stats.scale import LARGEST_SCORE, UNIT, units

STORED = -(2**62)  # the moment of all that came before this batch
_VERSION_ROWS = 250_000  # a response with very many events has its last versions merged, to bound the work

col = pl.col
CANDIDATE = pl.coalesce(col("candidate").replace("", None), "response")  # unless an event names one


@dataclass(frozen=True)
class Versions:
    """Each row holds from its `moment` until its `until`, which is null for the present version."""

    responses: pl.DataFrame
    reads: pl.DataFrame  # the humans' reads, each beside its response's engine and expert scores


def merge(stored: pl.DataFrame, fresh: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """The distinct events of each response `id`, lowest priority first, and how many fresh ones were repeats.

    A repeat differs from another event in its time at most: without a `time` of its own, an event
    sent twice has two.
    """
    priority = ["id", "revision", "time", "score", "role", "rater", "code", "candidate", "groups", "seconds"]
    events = pl.concat(
        [stored.with_columns(moment=pl.lit(STORED, pl.Int64)), fresh.with_columns(moment=col("time"))], how="diagonal"
    ).sort(*priority, "moment")
    events = events.with_columns(contested=pl.struct("id", "role", "rater").is_duplicated()).with_row_index("row")
    content = pl.struct(name for name in priority if name != "time")
    rivals = events.filter("contested")
    news = rivals.group_by(content).agg(col("moment").min()).filter(col("moment") != STORED).height
    repeats = rivals.filter(col("moment") != STORED).height - news
    twin = ~pl.struct(priority).is_first_distinct()
    twins = rivals.filter(twin)["row"]
    # The first and the last of equal events settle a read's time and its winner. The rest need no keeping.
    spares = rivals.filter(~twin).filter(~content.is_first_distinct() & ~content.is_last_distinct())["row"]
    events = events.filter(~col("row").is_in(twins.implode()))
    return events.with_columns(spare=col("row").is_in(spares.implode())), repeats


def resolve(events: pl.DataFrame, interval: pl.Expr, programme: Programme) -> Versions:
    """Every version of the merged events' responses. `interval` numbers the interval of a `moment`."""
    versions, members = _versions(events, interval)
    reads = _reads(members)
    machines = reads.filter(col("role") == MACHINE)
    if programme.engine:
        machines = machines.sort("version", col("rater") == programme.engine, maintain_order=True)
    humans = reads.filter(INDEPENDENT).with_columns(
        rater=pl.when(col("rater").str.contains(ERASED, literal=True)).then(pl.lit("")).otherwise("rater")
    )
    seats = _seat(humans)
    named = members.filter(col("candidate") != "")
    responses = _beside(
        versions,
        _last(machines, engine="rater", machine="score", machine_code="code"),
        _last(seats.filter(col("seat") == 1), h1="score", h1_rater="rater", h1_code="code", time="time"),
        _last(seats.filter(col("seat") == 2), h2="score", h2_rater="rater"),
        _last(reads.filter(col("role") == ADJUDICATOR), adjudicator="score"),
        _last(reads.filter(col("role") == EXPERT), expert="score", seeded=pl.lit(True)),
        _last(named, candidate="candidate"),
        groups.merge(members, by="version"),
        humans.drop_nulls("score")
        .group_by("version")
        .agg(
            reads=pl.len().cast(pl.Int64), total=col("score").sum(), squares=(col("score").cast(pl.Int128) ** 2).sum()
        ),
    ).with_columns(
        col("groups", "engine", "machine_code", "h1_rater", "h1_code", "h2_rater").fill_null(""),
        col("seeded").fill_null(False),
        machine=_truncate(col("machine"), programme),
        candidate=CANDIDATE,
    )
    humans = humans.filter(col("rater") != "")
    context = responses.select(
        "id", *RESPONSE, "candidate", "engine", "machine", "expert", "seeded", "until", opened="moment"
    )
    reads = humans.with_columns(context[humans["version"]]).with_columns(moment=pl.max_horizontal("moment", "opened"))
    return Versions(responses.filter(~col("seeded")), reads)


def present(stored: pl.DataFrame, programme: Programme) -> Versions:
    """What counts now, of some stored events. Those of a response must be adjacent."""
    events = stored.select(*SCHEMA).rechunk().with_columns(id=starts(*RESPONSE).cum_sum())
    return resolve(merge(events, events.clear())[0], pl.lit(0), programme)


def lasting(rows: pl.DataFrame) -> pl.DataFrame:
    """As `signed`, without the versions that both begin and end in this batch."""
    stored, ended = col("moment") == STORED, col("until").is_not_null()
    return rows.filter(stored == ended).with_columns(sign=1 - 2 * ended.cast(pl.Int64)).drop("moment", "until")


def signed(rows: pl.DataFrame) -> pl.DataFrame:
    """Versions as changes: each is added (`sign` 1) at its moment, and taken back (-1) at its end."""
    added = rows.filter(col("moment") != STORED).with_columns(sign=pl.lit(1, pl.Int64))
    ended = rows.drop_nulls("until").with_columns(moment="until", sign=pl.lit(-1, pl.Int64))
    return pl.concat([ended, added]).drop("until")


def _versions(events: pl.DataFrame, interval: pl.Expr) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The versions, numbered from 0, and for each of them its events, lowest priority first."""
    mixed = col("id").is_in(col("id").filter(starts("candidate") & ~starts("id")).implode())
    alters = col("contested") | col("role").is_in([MACHINE, EXPERT]) | (mixed & (col("candidate") != ""))
    # Until anyone else has scored, the engine's score shows in no history, and needs no version of its own.
    joined = pl.when(col("role") != MACHINE).then("moment").min().over("id")
    moment = pl.when(col("moment") != STORED).then(pl.max_horizontal("moment", joined)).otherwise(STORED)
    order = events.select("id", moment=moment, at=pl.int_range(pl.len()), quiet=~alters).sort("id", "moment", "quiet")
    first = starts("id")
    opens = starts("moment") & (~col("quiet") | starts(interval) | (col("moment").shift() == STORED))
    order = order.with_columns(opens=first | opens)
    size = col("id").rle().struct.field("len")
    if (order.select(size.max()).item() or 0) ** 2 > _VERSION_ROWS:
        allowed = 2 + _VERSION_ROWS // pl.len().over("id")
        order = order.with_columns(opens=col("opens") & (col("opens").cum_sum().over("id") <= allowed))
    order = order.with_columns(version=col("opens").cum_sum() - 1)
    opened = order.filter("opens")
    versions = events.select("id", *RESPONSE)[opened["at"]].with_columns(
        opened.select(
            "version", "moment", until=pl.when(col("id") == col("id").shift(-1)).then(col("moment").shift(-1))
        )
    )
    spans = order.select(
        "at", version=pl.int_ranges("version", pl.when(ends("id")).then("version").backward_fill() + 1, dtype=pl.UInt32)
    )
    spans = spans.explode("version").sort("version", "at")
    return versions, events.select(*READ, "moment", "contested")[spans["at"]].with_columns(spans["version"])


def _reads(members: pl.DataFrame) -> pl.DataFrame:
    """Each read's winning event, at the time of its earliest. A version's reads come out in time order."""
    members = members.select(
        "version",
        "role",
        "rater",
        "time",
        "moment",
        "code",
        "seconds",
        "contested",
        score=units(col("score").clip(-LARGEST_SCORE, LARGEST_SCORE)),
    )
    winners = (
        members.filter("contested")
        .group_by("version", "role", "rater")
        .agg(col("time", "moment").min(), col("code", "seconds", "contested", "score").last())
    )
    return pl.concat([members.filter(~col("contested")), winners]).sort("version", "time", "rater")


def _seat(humans: pl.DataFrame) -> pl.DataFrame:
    """Seat `human` reads in time order, after any h1. Where one shares a seat with an h2, the h2 comes last."""
    unseated = col("role") == HUMAN
    behind = col("version").is_in(humans.filter(col("role") == 1)["version"].implode())
    by_time = humans.filter(unseated).with_columns(seat=pl.int_range(1, pl.len() + 1).over("version") + behind)
    seated = humans.filter(~unseated).with_columns(seat=col("role").cast(pl.Int64))
    return pl.concat([by_time, seated]).sort("version", maintain_order=True)


def _truncate(score: pl.Expr, programme: Programme) -> pl.Expr:
    if programme.truncate_margin == "off":
        return score
    margin = round(programme.truncate_margin * UNIT)
    low, high, _ = programme.points()
    return score.clip(low - margin, high + margin)


def _last(rows: pl.DataFrame, **columns: str | pl.Expr) -> pl.DataFrame:
    return rows.select("version", **columns).filter(ends("version"))


def _beside(versions: pl.DataFrame, *parts: pl.DataFrame) -> pl.DataFrame:
    """Left joins on `version`, which is the row number."""
    nowhere = pl.repeat(None, versions.height, dtype=pl.UInt32, eager=True)
    rows = pl.int_range(versions.height, dtype=pl.UInt32, eager=True)
    for part in parts:
        at = nowhere.clone().scatter(part["version"], rows[: part.height])
        versions = versions.hstack([column.gather(at) for column in part if column.name != "version"])
    return versions
