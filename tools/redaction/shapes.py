"""Recognises values whose names stand apart from them: tables, and pairs of a name and a value."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tools.redaction.rules import WRAPPERS, Place

_HEADERS = frozenset(
    {"columns", "cols", "columnnames", "column_names", "columnheaders", "fields", "headers", "header", "keys"}
    | {"schema", "meta", "metadata", "resultsetmetadata", "rowtype"}
)
_LABELS = frozenset(
    {"name", "key", "field", "fieldname", "field_name", "column", "attribute", "variable", "label", "id", "title"}
)
# Beside a label, these say which field it is and of what kind. Any other member may hold its value.
_ABOUT_A_FIELD = re.compile(
    r"(.*_|g|uu|field)?id|(data|field|column)?_?type(_?name|_text)?|nullable|required|position|width"
)
_NOT_IN_A_HEADING = re.compile(r"^\W*\d|\d{3}|@")

# Each column's names: one that is an object may have a name and a label.
Columns = list[list[str]]


class Layout:
    """What is the same for all objects with these members, or all rows with these columns. Lists hold positions."""

    def __init__(self, place: Place, names: Sequence[str], places: list[Place]) -> None:
        folded = [name.casefold() for name in names]
        self.place, self.places = place, places
        self.headers, self.bodies, self.labels = (
            [] if kind.isdisjoint(folded) else [index for index, name in enumerate(folded) if name in kind]
            for kind in (_HEADERS, WRAPPERS, _LABELS)
        )
        self._names = folded

    def places_in_pair(self, items: list[Any]) -> list[Place]:
        """`{"name": "salary", "amount": 1}` is read as `{"salary": {"amount": 1}}`."""
        named = self.place.inside_any([items[index] for index in self.labels if isinstance(items[index], str)])
        if named is self.place.elsewhere or not named.is_further_than(self.place):
            return self.places
        return [
            place if place.hidden_by or name in _LABELS or _ABOUT_A_FIELD.fullmatch(name) else named.inside(name)
            for name, place in zip(self._names, self.places, strict=True)
        ]


def may_name_others(names: Iterable[str]) -> bool:
    """Whether one of these members could be a header or a label."""
    return any(name in _LABELS or name in _HEADERS for name in map(str.casefold, names))


def row_labels(table: dict[str, Any], rows: list[Any]) -> list[Any]:
    """For a table that says that it lies on its side, as those of pandas and Google Sheets do."""
    if table.get("majorDimension") == "COLUMNS":
        return [row[0] if type(row) is list and row else None for row in rows]
    return table["index"] if type(table.get("index")) is list else []


def possible_headers(rows: list[Any]) -> Iterator[int]:
    """The first row, and each row of text that stands below titles: after a blank row, or wider than all above."""
    yield 0
    widest = previous = 0
    for index, row in enumerate(rows):
        cells = [cell for cell in row if cell is not None and cell != ""] if type(row) is list else []
        if index and (len(cells) > widest or not previous) and str in map(type, cells):
            yield index
        widest, previous = max(widest, len(cells)), len(cells)


def are_headings(cells: list[Any]) -> bool:
    return all(cell is None or (type(cell) is str and not _NOT_IN_A_HEADING.search(cell)) for cell in cells)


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
