"""Visits each value of a result once, and hides those that a rule names."""

import re
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from tools.errors import UpstreamError
from tools.redaction import shapes, texts
from tools.redaction.rules import REMEMBERED, Place
from tools.redaction.shapes import Columns, Layout
from tools.values import jsonvalue

REDACTED = "[redacted]"
# JSON inside a string of JSON inside a string, and so on. Each layer reads its text again, and is the only recursion.
MAX_LAYERS = 8


def redact(value: Any, fields: tuple[str, ...], *, under: Sequence[str] = ()) -> tuple[Any, set[str]]:
    """The value without those fields, and the rules that matched. May change `value` in place.

    `under` gives the names of the members within which the value was found.
    """
    redactor = Redactor(fields)
    return redactor.redact(value, under), redactor.found


def unredactable() -> UpstreamError:
    return UpstreamError("The tool's result must be redacted, and it is not structured data.")


class Redactor:
    """For one result."""

    def __init__(self, fields: tuple[str, ...]) -> None:
        self.found: set[str] = set()
        self._top = Place.top(fields)
        self._last_names = [match.needed[-1] for match in self._top.matches]
        # Text can hold a field only if it has the name, or an escape that may spell it.
        self._may_hold_field = re.compile("|".join(map(re.escape, [*self._last_names, "\\"]))).search
        self._layouts: dict[tuple[Place, tuple[str, ...]], Layout] = {}
        self._pending: list[tuple[Any, Place]] = []
        self._hidden = self._layers = 0

    def redact(self, value: Any, under: Sequence[str] = ()) -> Any:
        place = self._top.below(under)
        if place.hidden_by:
            return self._hide(place)
        if not isinstance(value, str):
            self._visit([value], [0], [place])
            self._finish()
            return value
        if value == REDACTED:
            return value
        # A result that is only text has no members to find, so it is refused rather than passed on.
        if (parsed := _parse(value)) is None:
            raise unredactable()
        return self._json_text(value, parsed, place)

    def redact_rows(self, rows: list[Any], names: Sequence[str]) -> None:
        """Changes in place the rows of a table that is a whole result."""
        self._rows(rows, [[name] for name in names], self._top)
        self._finish()

    def _finish(self) -> None:
        pending = self._pending
        while pending:
            node, place = pending.pop()
            if type(node) is dict:
                self._object(node, place)
            elif node and type(node[0]) is list:
                self._lists(node, place)
            else:
                self._visit(node, range(len(node)), repeat(place))

    def _visit(self, node: Any, keys: Iterable[Any], places: Iterable[Place]) -> None:
        may_hold_field = self._may_hold_field
        # No `strict=`: a keyword slows each call of `zip`, and `places` may have no end.
        for key, place in zip(keys, places):  # noqa: B905
            item = node[key]
            kind = type(item)
            if place.hidden_by:
                node[key] = self._hide(place)
            elif kind is str:
                if may_hold_field(item.casefold()):
                    node[key] = self._text(item, place)
            elif kind is dict or kind is list:
                self._pending.append((item, place))

    def _hide(self, place: Place) -> str:
        self.found.update(place.hidden_by)
        self._hidden += 1
        return REDACTED

    def _object(self, node: dict[str, Any], place: Place) -> None:
        names = tuple(node)
        if not (layout := self._layouts.get((place, names))):
            # Names that are data, such as ids, do not repeat, so a layout would not pay.
            if (len(names) > REMEMBERED or len(self._layouts) == REMEMBERED) and place.ignores(names):
                self._visit(node, names, repeat(place.elsewhere))
                return
            own = place.of_object(names)
            layout = Layout(own, names, list(map(own.inside, names)))
            if len(self._layouts) < REMEMBERED:
                self._layouts[place, names] = layout
        places = layout.places_in_pair(list(node.values())) if layout.is_pair else layout.places
        if layout.may_be_table and (done := self._table(list(node.values()), layout, places)):
            rest = [index for index in range(len(names)) if index not in done]
            self._visit(node, [names[index] for index in rest], [places[index] for index in rest])
        else:
            self._visit(node, names, places)

    def _table(self, items: list[Any], layout: Layout, places: list[Place]) -> set[int]:
        """Gives the positions of the members that need no other visit."""
        bodies = [index for index in layout.bodies if type(items[index]) is list and not places[index].hidden_by]
        headers = [columns for index in layout.headers for columns in shapes.columns_in(items[index])]
        if not (bodies and headers):
            return set()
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
            self._pending.append((rows, place))
            return
        by_name = {name: each for names, each in zip(columns, layout.places, strict=True) for name in names}
        for index, row in enumerate(rows):
            if _fits(row, columns):
                self._visit(row, range(len(row)), layout.places_in_pair(row) if layout.is_pair else layout.places)
                continue
            if must_fit and row is not None:
                self._named_row(row, by_name)
            self._visit(rows, [index], [place])

    def _named_row(self, row: Any, by_name: dict[str, Place]) -> None:
        """A row that does not fit its columns is refused, unless it names its own cells."""
        if type(row) is not dict:
            raise unredactable()
        names = [name for name in row if name in by_name]
        if not names and list in map(type, row.values()):
            raise unredactable()
        row.update({name: self._hide(by_name[name]) for name in names if by_name[name].hidden_by})

    def _lists(self, rows: list[Any], place: Place) -> None:
        """A header row followed by rows, or pairs such as `["salary", 1]`. What could be either is hidden as both."""
        header = [cell if type(cell) is str else "" for cell in rows[0]]
        has_header = any(header) and _names_a_field([[name] for name in header], place)
        are_pairs = all(type(row) is list and len(row) == 2 and type(row[0]) is str for row in rows)
        # A pair's value is often a number, and a heading seldom is.
        has_header = has_header and not (are_pairs and type(rows[0][1]) is not str)
        # A result is redacted again after its plugins, when its first column no longer shows that it held numbers.
        are_pairs = are_pairs and not (has_header and rows[1:] and all(row[0] == REDACTED for row in rows[1:]))
        if not has_header and (not are_pairs or place.ignores(row[0] for row in rows)):
            self._visit(rows, range(len(rows)), repeat(place))
            return
        columns = [place.inside(name) for name in header] if has_header else [place, place]
        for index, row in enumerate(rows):
            # Spreadsheets leave out a row's last cells if they are empty.
            if type(row) is not list or len(row) > len(header):
                raise unredactable()
            places = columns if index else [place] * len(header)
            if are_pairs and (named := place.inside(row[0])).is_further_than(place) and not places[1].hidden_by:
                places = [places[0], named]
            self._visit(row, range(len(row)), places)

    def _text(self, text: str, place: Place) -> str:
        if (parsed := _parse(text)) is not None:
            return self._json_text(text, parsed, place)
        if texts.shows_a_member(text, place.matches):
            raise unredactable()
        return text

    def _json_text(self, text: str, parsed: Any, place: Place) -> str:
        if self._layers == MAX_LAYERS:
            raise unredactable()
        outer, hidden_before = self._pending, self._hidden
        self._pending = [(parsed, place)]
        self._layers += 1
        self._finish()
        self._layers -= 1
        self._pending = outer
        rewritten = jsonvalue.as_text(parsed)
        # Parsing drops all but the last of a repeated member, so the text may hold a field that was not visited.
        if self._hidden > hidden_before or self._count_names(rewritten) < self._count_names(text):
            return rewritten
        return text

    def _count_names(self, text: str) -> int:
        return sum(map(texts.plain(text).count, map(texts.plain, self._last_names)))


def _fits(row: Any, columns: Columns) -> bool:
    return type(row) is list and len(row) == len(columns)


def _names_a_field(columns: Columns, place: Place) -> bool:
    return any(place.inside(name).is_further_than(place) for names in columns for name in names)


def _parse(text: str) -> Any:
    """None unless the text is a JSON object or array."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return jsonvalue.decode(text.encode(), jsonvalue.MAX_RESULT_DEPTH)
    except jsonvalue.InvalidJson:
        return None
