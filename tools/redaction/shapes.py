"""Recognises values whose names stand apart from them: tables, and pairs of a name and a value."""

from collections.abc import Iterator, Sequence
from typing import Any

from tools.redaction.rules import WRAPPERS, Place

_HEADERS = frozenset(
    {"columns", "cols", "columnnames", "column_names", "columnheaders", "fields", "headers", "header", "keys"}
    | {"schema", "meta", "metadata", "resultsetmetadata", "rowtype"}
)
_LABELS = frozenset(
    {"name", "key", "field", "fieldname", "field_name", "column", "attribute", "variable", "label", "id", "title"}
)
_VALUES = frozenset({"value", "values"})

# Each column's names: one that is an object may have a name and a label.
Columns = list[list[str]]


class Layout:
    """What is the same for all objects with these members, or all rows with these columns. Lists hold positions."""

    def __init__(self, place: Place, names: Sequence[str], places: list[Place]) -> None:
        folded = [name.casefold() for name in names]
        self.place, self.places = place, places
        self.headers, self.bodies, self.labels, self.values = (
            [] if kind.isdisjoint(folded) else [index for index, name in enumerate(folded) if name in kind]
            for kind in (_HEADERS, WRAPPERS, _LABELS, _VALUES)
        )
        self.may_be_table = bool(self.headers and self.bodies)
        self.is_pair = bool(self.labels and self.values)

    def places_in_pair(self, items: list[Any]) -> list[Place]:
        """`{"name": "salary", "value": 1}` is read as `{"salary": {"value": 1}}`."""
        named = self.place.inside_any([items[index] for index in self.labels if isinstance(items[index], str)])
        if not named.is_further_than(self.place):
            return self.places
        places = self.places.copy()
        for index in self.values:
            places[index] = places[index] if places[index].hidden_by else named.inside("value")
        return places


def columns_in(header: Any) -> Iterator[Columns]:
    """The lists of columns that a member such as `columns` is, or that one such as `schema` holds."""
    held = [item for name, item in header.items() if name.casefold() in _HEADERS] if type(header) is dict else [header]
    for each in held:
        if isinstance(each, list) and any(columns := [_names_of(column) for column in each]):
            yield columns


def only_names_columns(header: Any) -> bool:
    """Such a header holds no data, so the rule `name` leaves it alone."""
    return isinstance(header, list) and all(
        isinstance(column, dict) and column.keys() <= {"name", "type"} and all(type(v) is str for v in column.values())
        for column in header
    )


def _names_of(column: Any) -> list[str]:
    if isinstance(column, dict):
        return [item for name, item in column.items() if isinstance(item, str) and name.casefold() in _LABELS]
    return [column] if isinstance(column, str) else []
