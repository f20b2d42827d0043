"""Rubric files: generic rules, and each case's rules laid over them."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, Literal
from unicodedata import normalize

import msgspec
import polars as pl
from msgspec import Meta, Struct

from scorers import documents
from scorers.categories import CATEGORIES, COUNTED, NEUTRAL, WORTH
from streams.errors import InputError

FORMAT = 1
EXAMPLES = Path(__file__).with_name("examples")
EVERY = 2**31 - 1
CATEGORY = pl.Enum(COUNTED)

Name = Annotated[str, Meta(pattern=r"\S", max_length=512)]

# One row for each name by which an action may be ordered. Rows that share a `credit` earn it together.
_TABLE: dict[str, Any] = {
    "name": pl.String,
    "rule": pl.String,
    "generic": pl.Boolean,
    "credit": pl.UInt32,
    "times": pl.Int32,
    "deadline": pl.Float64,
    **dict.fromkeys(("category", "late", "out_of_order", "repeated"), CATEGORY),
}


def spelling(action: str) -> str:
    """Actions match whatever their case and spacing."""
    return " ".join(normalize("NFKC", action).casefold().split())


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    name: Name
    category: str
    actions: tuple[Name, ...] = ()  # each counts by itself
    any_of: tuple[Name, ...] = ()  # equivalent alternatives, which count as one action
    deadline: Annotated[float, Meta(ge=0)] | None = None  # the last minute that is on time
    late: str | None = None
    after: tuple[Name, ...] = ()  # the rules of which an action must come first
    out_of_order: str | None = None
    times: Annotated[int, Meta(ge=1, le=EVERY)] | Literal["every"] | None = None
    repeated: str = NEUTRAL

    def __post_init__(self) -> None:
        for field in "category", "late", "out_of_order", "repeated":
            if (value := getattr(self, field)) is None:
                continue
            if value not in WORTH:
                most = "; the most beneficial are treatment_, diagnosis_ or monitoring_, and then high, medium or low"
                hint = most if value.lower().startswith("most") and "benef" in value.lower() else ""
                raise ValueError(
                    f"{field}: {value!r} is not a category{hint or documents.suggest(value, list(CATEGORIES))}"
                )
            if field in ("late", "out_of_order") and WORTH[value] > WORTH[self.category]:
                raise ValueError(f"{field}: {value!r} is worth more than the rule's own category")
        if bool(self.actions) == bool(self.any_of):
            raise ValueError("needs either actions, which count one by one, or any_of, which count as one")
        if (self.deadline is None) != (self.late is None):
            raise ValueError("deadline and late go together: late is the category of an action past the deadline")
        if bool(self.after) != (self.out_of_order is not None):
            raise ValueError("after and out_of_order go together: out_of_order is the category of an early action")

    @property
    def limit(self) -> int:
        """Unless the rule says otherwise, a good action earns once, and a harmful one costs every time."""
        if isinstance(self.times, int):
            return self.times
        return 1 if self.times is None and WORTH[self.category] > 0 else EVERY


class _File(Struct, forbid_unknown_fields=True):
    format: int
    case: Name | int | None = None
    description: str = ""
    synonyms: dict[Name, tuple[Name, ...]] = {}
    rule: list[Any] = []


@dataclass(frozen=True)
class RuleSet:
    path: Path
    case: str | None  # None for generic rules
    synonyms: dict[str, tuple[str, ...]]
    rules: list[Rule]


@dataclass(frozen=True)
class Rubric:
    case: str
    table: pl.DataFrame
    prerequisites: pl.DataFrame  # `rule` comes after `needs`

    @cached_property
    def identity(self) -> str:
        """Changes with how any action is classed, and not with comments, or the names and order of rules."""
        first = pl.col("name").min()
        own = dict(self.table.filter(generic=False).group_by("rule").agg(first).iter_rows())
        order = sorted((own[rule], own[needs]) for rule, needs in self.prerequisites.iter_rows())
        table = self.table.with_columns(credit=first.over("credit"), rule=first.over("generic", "rule"))
        return documents.digest(msgspec.json.encode([table.drop("generic").sort("name").rows(), order]))


def load(folder: Path) -> dict[str, Rubric]:
    """Each case's rubric. Files that name no case are the generic rules."""
    sets = [read(path) for path in documents.listing(folder, ".toml")]
    generic = [each for each in sets if each.case is None]
    rubrics: dict[str, Rubric] = {}
    for each in sets:
        if each.case in rubrics:
            first = next(other.path for other in sets if other.case == each.case)
            raise InputError(f"{each.path}: case: {each.case!r} already has a rubric, in {first}")
        if each.case is not None:
            rubrics[each.case] = _combine(each.case, generic, each)
    if not rubrics:
        raise InputError(
            f'{folder}: has no rubric of a case, which is a .toml file with a line such as case = "asthma"'
        )
    return rubrics


def read(path: Path) -> RuleSet:
    try:
        file = msgspec.convert(documents.read(path, tomllib.loads, "rubric", FORMAT), _File)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {documents.explain(error)}") from None
    rules = []
    for number, written in enumerate(file.rule, 1):
        label = repr(written["name"]) if isinstance(written, dict) and "name" in written else number
        try:
            rule = msgspec.convert(written, Rule)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}: rule {label}: {documents.explain(error)}") from None
        if file.case is None and (WORTH[rule.category] > 0 or rule.after):
            raise InputError(f"{path}: rule {label}: only a case's rule can be beneficial or come after another")
        rules.append(rule)
    return RuleSet(path, None if file.case is None else str(file.case).strip(), file.synonyms, rules)


def _combine(case: str, generic: list[RuleSet], own: RuleSet) -> Rubric:
    usual = _synonyms([*generic, own])
    rules = _by_action(generic, usual) | _by_action([own], usual)
    if stray := next((action for action in map(spelling, own.synonyms) if usual[action] not in rules), None):
        raise InputError(f"{own.path}: synonyms: no rule names the action {stray!r}")
    credits: dict[tuple[bool, str, str], int] = {}
    rows = []
    for name in rules.keys() | usual.keys():
        if (action := usual.get(name, name)) in rules:
            rule, is_generic = rules[action]
            credit = credits.setdefault((is_generic, rule.name, "" if rule.any_of else action), len(credits))
            outcomes = rule.category, rule.late, rule.out_of_order, rule.repeated
            rows.append((name, rule.name, is_generic, credit, rule.limit, rule.deadline, *outcomes))
    return Rubric(case, pl.DataFrame(rows, _TABLE, orient="row"), _prerequisites(own))


def _synonyms(sets: Iterable[RuleSet]) -> dict[str, str]:
    """The usual name for each name of an action that has several."""
    usual: dict[str, str] = {}
    for each in sets:
        for action, others in each.synonyms.items():
            meant = usual.setdefault(spelling(action), spelling(action))
            for other in others:
                if (taken := usual.setdefault(spelling(other), meant)) != meant:
                    raise InputError(f"{each.path}: synonyms: {other!r} stands for both {taken!r} and {meant!r}")
    return usual


def _by_action(sets: Iterable[RuleSet], usual: dict[str, str]) -> dict[str, tuple[Rule, bool]]:
    rules: dict[str, tuple[Rule, bool]] = {}
    names = set()
    for each in sets:
        for rule in each.rules:
            if rule.name in names:
                raise InputError(f"{each.path}: rule {rule.name!r}: another rule has this name")
            names.add(rule.name)
            for action in map(spelling, rule.actions + rule.any_of):
                other, _ = rules.setdefault(usual.get(action, action), (rule, each.case is None))
                if other is not rule:
                    raise InputError(f"{each.path}: rule {rule.name!r}: {action!r} is also in the rule {other.name!r}")
    return rules


def _prerequisites(own: RuleSet) -> pl.DataFrame:
    graph = {rule.name: rule.after for rule in own.rules}
    pairs = [(name, needed) for name, after in graph.items() for needed in dict.fromkeys(after)]
    for name, needed in pairs:
        if needed not in graph:
            hint = documents.suggest(needed, list(graph))
            raise InputError(f"{own.path}: rule {name!r}: after: {needed!r} is not a rule of this file{hint}")
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        circle = error.args[1]
        raise InputError(f"{own.path}: rule {circle[0]!r}: after: goes in a circle: {', '.join(circle)}") from None
    return pl.DataFrame(pairs, {"rule": pl.String, "needs": pl.String}, orient="row")
