"""What a rule's text means, and how far each rule has matched at a place in a result."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from urllib.parse import unquote

_SEPARATOR = re.compile(r"[./:@\[\]]")
_ANY_STEP = re.compile(r"\$|\*++|-?\d++")
_QUOTED_STEP = re.compile(r"""\[(?:'[^']*+'|"[^"]*+")\]""")
_WORD = re.compile(r"[^\W_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z0-9])(?=[A-Z][a-z])")
# Members that hold a result's records or a table's rows, and do not say what those are.
WRAPPERS = frozenset({"rows", "data", "values", "value", "records", "result", "results", "items", "rowset"})
# A result may have as many names as values, so only this many are remembered.
REMEMBERED = 1024


@dataclass(frozen=True, slots=True)
class Rule:
    written: str
    names: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Match:
    """A rule, and the names that it still needs."""

    rule: Rule
    needed: tuple[str, ...]
    # The top of a result has no name, so it may be what the rule's first names call it: `staff` in `staff.salary`.
    at_top: bool

    def inside(self, steps: list[str]) -> "Match":
        needed, at_top = self.needed, self.at_top
        for step in steps:
            if step in (needed if at_top else needed[:1]):
                needed = needed[needed.index(step) + 1 :]
            at_top = at_top and step in WRAPPERS
        return Match(self.rule, needed, at_top and len(needed) > 1)


class Place:
    """Stands for every place in a result at which the rules have matched equally far."""

    def __init__(self, matches: tuple[Match, ...], known: "dict[tuple[Match, ...], Place]") -> None:
        self.matches = matches
        self.hidden_by = [match.rule.written for match in matches if not match.needed]
        self._known = known
        self._inside: dict[str, Place] = {}
        wanted = WRAPPERS.union(*(match.needed for match in matches))
        self._find_wanted = re.compile("|".join(map(re.escape, sorted(wanted)))).search

    @classmethod
    def top(cls, fields: tuple[str, ...]) -> "Place":
        return cls(tuple(Match(rule, rule.names, len(rule.names) > 1) for rule in map(read_rule, fields)), {})

    def inside(self, name: str) -> "Place":
        if place := self._inside.get(name):
            return place
        if self.ignores([name]):
            place = self.elsewhere
        else:
            steps = _steps(name)
            place = self._place(match.inside(steps) for match in self.matches)
        if len(self._inside) < REMEMBERED:
            self._inside[name] = place
        return place

    def ignores(self, names: Iterable[str]) -> bool:
        """A quick proof that each of these names leads `elsewhere`, and that none holds a table's rows."""
        return not self._find_wanted("\n".join(names).casefold())

    @cached_property
    def elsewhere(self) -> "Place":
        return self._place(Match(match.rule, match.needed, at_top=False) for match in self.matches)

    def inside_any(self, names: Sequence[str]) -> "Place":
        """For a value with several names, such as a column that has an id and a label."""
        if self.ignores(names):
            return self.elsewhere
        if len(names) == 1:
            return self.inside(names[0])
        by_rule = zip(*(self.inside(name).matches for name in names), strict=True)
        return self._place(min(matches, key=lambda match: len(match.needed)) for matches in by_rule)

    def of_object(self, names: Iterable[str]) -> "Place":
        """An object that has a member `staff` is not itself the staff."""
        if not any(match.at_top for match in self.matches):
            return self
        present = {name.casefold() for name in names}
        return self._place(
            Match(match.rule, match.needed, match.at_top and match.needed[0] not in present) for match in self.matches
        )

    def is_further_than(self, other: "Place") -> bool:
        return any(ours.needed != theirs.needed for ours, theirs in zip(self.matches, other.matches, strict=True))

    def _place(self, matches: Iterable[Match]) -> "Place":
        key = tuple(matches)
        if key not in self._known:
            self._known[key] = Place(key, self._known)
        return self._known[key]


@lru_cache(maxsize=4096)
def read_rule(field: str) -> Rule:
    """Members' names are split in the same way, so any text at all matches the member that is spelt like it."""
    steps = _steps(field)
    return Rule(field, tuple([step for step in steps if not _ANY_STEP.fullmatch(step)] or steps))


def rule_problem(field: str) -> str | None:
    """Refuses what is meant as a pattern or a list, since it would be read as one name and match nothing."""
    bare = _QUOTED_STEP.sub(".name", field)
    names = read_rule(bare).names
    literally = "For a member that has this very name, write ['NAME']."
    if not field.strip(" ./:[]*"):
        return "must name a member, such as salary or staff.salary."
    if "[?" in bare or "[(" in bare:
        return "cannot have a filter. Write staff.salary, which covers every element."
    if any("*" in name for name in names):
        return f"cannot have * as a part of a name. Give each name a rule of its own. {literally}"
    if "," in bare or "|" in bare:
        return f"must be one name or path. Give each a rule of its own. {literally}"
    return None


def mentions(text: str, fields: tuple[str, ...]) -> bool:
    """Whether a rule's last name is a word of the text, as in `min_salary`, `minSalary` or `?sort=id%2CSalary`."""
    plain = unquote(text)
    spellings = _words(plain), _words(_CAMEL_HUMP.sub(" ", plain))
    names = (read_rule(field).names[-1] for field in fields)
    return any(
        any(_words(name) in words for words in spellings) if _WORD.search(name) else name in plain for name in names
    )


def _words(text: str) -> str:
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def _steps(name: str) -> list[str]:
    folded = name.casefold()
    return [step for part in _SEPARATOR.split(folded) if (step := part.strip(" \t\"'\ufeff"))] or [folded]
