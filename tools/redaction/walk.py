"""Visits each value of a result once, and hides those that a rule names."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

from tools.errors import UpstreamError
from tools.redaction import shapes, texts
from tools.redaction.rules import REMEMBERED, Place
from tools.redaction.shapes import Columns, Layout
from tools.values import jsonpath, jsonvalue

REDACTED = "[redacted]"
# JSON inside a string of JSON inside a string, and so on. Each layer reads its text again, and is the only recursion.
MAX_LAYERS = 8
# Stands for a part of a reply that cannot be redacted, until it is known whether the result includes that part.
_GIVEN_UP = "[cannot be redacted]"


def redact(value: Any, fields: tuple[str, ...]) -> tuple[Any, set[str]]:
    """The value without those fields, and the rules that matched. May change `value` in place."""
    redactor = Redactor(fields)
    return redactor.redact(value), redactor.found


def unredactable() -> UpstreamError:
    return UpstreamError("The tool's result must be redacted, and it is not structured data.")


@dataclass(slots=True)
class _Document:
    """The state of the walk through one JSON text."""

    pending: list[tuple[Any, Place]] = field(default_factory=list)
    # The ids of the headers whose rows stood beside them.
    claimed: set[int] = field(default_factory=set)
    # By their length, the headers that name a field and had no rows beside them.
    stray_headers: dict[int, set[str]] = field(default_factory=dict)
    # Lists of rows that had no header.
    stray_rows: list[list[Any]] = field(default_factory=list)


class Redactor:
    """For one result."""

    def __init__(self, fields: tuple[str, ...]) -> None:
        self.found: set[str] = set()
        # The values that were replaced.
        self.hidden: list[Any] = []
        self._top = Place.top(fields)
        self._last_names = [match.needed[-1] for match in self._top.matches]
        # Text can hold a field only if it has the name, or an escape that may spell it.
        self._may_hold_field = re.compile("|".join(map(re.escape, [*self._last_names, "\\"]))).search
        self._layouts: dict[tuple[Place, tuple[str, ...]], Layout] = {}
        self._document = _Document()
        self._layers = 0
        self._may_give_up = False

    def redact(self, value: Any) -> Any:
        if not isinstance(value, str):
            self._visit([value], [0], [self._top])
            self._finish()
            return value
        if value == REDACTED:
            return value
        # A result that is only text has no members to find, so it is refused rather than passed on.
        if (parsed := _parse(value)) is None:
            raise unredactable()
        return self._json_text(value, parsed, self._top)

    def redact_part(self, part: Any, document: Any, path: str | None) -> Any:
        """For a result that stands at `path` in a document, whose other parts may name its values."""
        if not jsonpath.steps_of(path):
            return self.redact(part)
        self._may_give_up = True
        self._visit([document], [0], [self._top])
        self._finish()
        self._may_give_up = False
        try:
            part = part if part is None else jsonpath.select(document, path)
        except LookupError:
            return REDACTED
        text = jsonvalue.as_text(part)
        if _GIVEN_UP in text:
            raise unredactable()
        # The part is a top too, where a path's first names are optional.
        in_document, self.found, count = self.found, set(), len(self.hidden)
        part = self.redact(part)
        if text.count(REDACTED) > len(self.hidden) - count:
            self.found |= in_document
        return part

    def redact_rows(self, rows: list[Any], names: Sequence[str]) -> None:
        """Changes in place the rows of a table that is a whole result."""
        self._rows(rows, [[name] for name in names], self._top)
        self._finish()

    def _finish(self) -> None:
        pending = self._document.pending
        while pending:
            node, place = pending.pop()
            if type(node) is dict:
                self._object(node, place)
            elif node and type(node[0]) is list:
                self._lists(node, place)
            else:
                self._visit(node, range(len(node)), repeat(place))
        for rows in self._document.stray_rows:
            if _may_belong(rows, self._document.stray_headers):
                self._give_up_rows(rows)
        self._document = _Document()

    def _visit(self, node: Any, keys: Iterable[Any], places: Iterable[Place]) -> None:
        may_hold_field = self._may_hold_field
        # No `strict=`: a keyword slows each call of `zip`, and `places` may have no end.
        for key, place in zip(keys, places):  # noqa: B905
            item = node[key]
            kind = type(item)
            if place.hidden_by:
                node[key] = self._hide(item, place)
            elif kind is str:
                if may_hold_field(item.casefold()):
                    node[key] = self._text(item, place)
            elif kind is dict or kind is list:
                self._document.pending.append((item, place))

    def _hide(self, value: Any, place: Place) -> str:
        self.found.update(place.hidden_by)
        self.hidden.append(value)
        return REDACTED

    def _give_up(self, value: Any) -> str:
        if not self._may_give_up:
            raise unredactable()
        self.hidden.append(value)
        return _GIVEN_UP

    def _give_up_rows(self, rows: list[Any]) -> None:
        rows[:] = [self._give_up(row) for row in rows]

    def _object(self, node: dict[str, Any], place: Place) -> None:
        names = tuple(node)
        if not (layout := self._layouts.get((place, names))):
            # Names that are data, such as ids, do not repeat, so a layout would not pay.
            is_unusual = len(names) > REMEMBERED or len(self._layouts) == REMEMBERED
            if is_unusual and place.ignores(names) and not shapes.may_name_others(names):
                self._visit(node, names, repeat(place.elsewhere))
                return
            own = place.of_object(names)
            layout = Layout(own, names, list(map(own.inside, names)))
            if len(self._layouts) < REMEMBERED:
                self._layouts[place, names] = layout
        places = layout.places_in_pair(list(node.values())) if layout.labels else layout.places
        for index in layout.bodies:
            if type(rows := node[names[index]]) is list:
                self._labelled_rows(rows, shapes.row_labels(node, rows), places[index])
        if layout.headers and (done := self._table(node, layout, places)):
            rest = [index for index in range(len(names)) if index not in done]
            self._visit(node, [names[index] for index in rest], [places[index] for index in rest])
        else:
            self._visit(node, names, places)

    def _labelled_rows(self, rows: list[Any], labels: list[Any], place: Place) -> None:
        for index, (row, label) in enumerate(zip(rows, labels, strict=False)):
            if type(label) is str and (named := place.inside(label)).is_further_than(place):
                node, keys = (row, range(len(row))) if type(row) is list else (rows, range(index, index + 1))
                self._visit(node, keys, repeat(named))

    def _table(self, node: dict[str, Any], layout: Layout, places: list[Place]) -> set[int]:
        """Gives the positions of the members that need no other visit."""
        items, document = list(node.values()), self._document
        bodies = [index for index in layout.bodies if type(items[index]) is list and not places[index].hidden_by]
        headers = [columns for index in layout.headers for columns in shapes.columns_in(items[index])]
        if not (bodies and headers):
            for columns in headers:
                if id(node) not in document.claimed and _names_a_field(columns, layout.place):
                    document.stray_headers.setdefault(len(columns), set()).update(*columns)
            return set()
        document.claimed.update(id(items[index]) for index in layout.headers)
        for index in bodies:
            place = places[index]
            named = (columns for columns in headers if _names_a_field(columns, place))
            self._rows(items[index], next(named, headers[0]), place)
        return set(bodies) | {
            index for index in layout.headers if not places[index].hidden_by and shapes.only_names_columns(items[index])
        }

    def _rows(self, rows: list[Any], columns: Columns, place: Place) -> None:
        layout = Layout(place, [names[0] if names else "" for names in columns], list(map(place.inside_any, columns)))
        if len(rows) == len(columns) and not any(type(row) in (list, dict) for row in rows):
            rows = [rows]
        self.found.update(rule for each in layout.places for rule in each.hidden_by)
        must_fit = _names_a_field(columns, place)
        if not must_fit and rows and not _fits(rows[0], columns):
            self._document.pending.append((rows, place))
            return
        by_name = {name: each for names, each in zip(columns, layout.places, strict=True) for name in names}
        for index, row in enumerate(rows):
            if _fits(row, columns):
                self._visit(row, range(len(row)), layout.places_in_pair(row) if layout.labels else layout.places)
                continue
            if must_fit and row is not None:
                rows[index] = self._named_row(row, by_name)
            self._visit(rows, [index], [place])

    def _named_row(self, row: Any, by_name: dict[str, Place]) -> Any:
        """A row that does not fit its columns is refused, unless it names its own cells."""
        if type(row) is not dict:
            return self._give_up(row)
        names = [name for name in row if name in by_name]
        if not names and list in map(type, row.values()):
            return self._give_up(row)
        row.update({name: self._hide(row[name], by_name[name]) for name in names if by_name[name].hidden_by})
        return row

    def _lists(self, rows: list[Any], place: Place) -> None:
        """Rows below a header row, or rows that begin with their name. What could be either is hidden as both."""
        headers = {index for index in shapes.possible_headers(rows) if _has_a_field(rows[index], place)}
        are_pairs = all(type(row) is list and len(row) == 2 and type(row[0]) is str for row in rows)
        # A pair's value is often a number, and a heading seldom is.
        headers = {index for index in headers if not are_pairs or type(rows[index][1]) is str}
        if not headers and not _has_a_field([row[0] for row in rows if type(row) is list and row], place):
            self._document.stray_rows.append(rows)
            self._visit(rows, range(len(rows)), repeat(place))
            return
        # A result is redacted again after its plugins, when its first column no longer shows that it held numbers.
        are_pairs = are_pairs and not (rows[1:] and all(row[0] == REDACTED for row in rows[1:]))
        is_only_a_header = not are_pairs and shapes.are_headings(rows[0])
        columns: list[Place] = []
        for index, row in enumerate(rows):
            # Spreadsheets leave out a row's last cells if they are empty.
            if columns and index not in headers and (type(row) is not list or len(row) > len(columns)):
                rows[index] = self._give_up(row)
                continue
            if type(row) is not list:
                self._visit(rows, [index], [place])
                continue
            places = columns[: len(row)] + [place] * (len(row) - len(columns))
            if index in headers:
                named = [place.inside(cell if type(cell) is str else "") for cell in row]
                columns[: len(row)] = map(_unless_hidden, places, named)
            if _has_a_field(row[:1], place) and (index or not is_only_a_header):
                places[1:] = map(_unless_hidden, places[1:], repeat(place.inside(row[0])))
            self._visit(row, range(len(row)), places)

    def _text(self, text: str, place: Place) -> str:
        if (parsed := _parse(text)) is not None:
            return self._json_text(text, parsed, place)
        return self._give_up(text) if texts.shows_a_member(text, place.matches) else text

    def _json_text(self, text: str, parsed: Any, place: Place) -> str:
        if self._layers == MAX_LAYERS:
            return self._give_up(text)
        outer, hidden_before = self._document, len(self.hidden)
        self._document = _Document([(parsed, place)])
        self._layers += 1
        self._finish()
        self._layers -= 1
        self._document = outer
        rewritten = jsonvalue.as_text(parsed)
        # Parsing drops all but the last of a repeated member, so the text may hold a field that was not visited.
        if len(self.hidden) > hidden_before or self._count_names(rewritten) < self._count_names(text):
            return rewritten
        return text

    def _count_names(self, text: str) -> int:
        return sum(map(texts.plain(text).count, map(texts.plain, self._last_names)))


def _fits(row: Any, columns: Columns) -> bool:
    return type(row) is list and len(row) == len(columns)


def _names_a_field(columns: Columns, place: Place) -> bool:
    return any(place.inside(name).is_further_than(place) for names in columns for name in names)


def _unless_hidden(place: Place, other: Place) -> Place:
    return place if place.hidden_by else other


def _has_a_field(cells: list[Any], place: Place) -> bool:
    names = [cell for cell in cells if type(cell) is str and cell]
    return not place.ignores(names) and _names_a_field([names], place)


def _may_belong(rows: list[Any], headers: dict[int, set[str]]) -> bool:
    """Whether the rows have the size of a header, upright or on their side, and hold more than its names."""
    sizes = headers.keys() & {len(rows), *(len(row) for row in rows if type(row) is list)} if headers else ()
    return any(
        type(cell) is not str or cell not in headers[size]
        for size in sizes
        for row in rows
        if type(row) is list
        for cell in row
    )


def _parse(text: str) -> Any:
    """None unless the text is a JSON object or array."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return jsonvalue.decode(text.encode(), jsonvalue.MAX_RESULT_DEPTH)
    except jsonvalue.InvalidJson:
        return None
