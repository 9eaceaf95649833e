"""Where a page stands in its list, going by the request's parameters and the total."""

import re
from collections.abc import Iterator
from enum import Enum
from typing import Any

COUNT = re.compile(r"[0-9]{1,18}")
_PAGE = re.compile(r"\W*_?page\W?_?(number|num|no|index)?\W?", re.I)
_OFFSET = re.compile(r"\W*_?(start_?(at|index)?|skip|.*offset\W?)", re.I)
_CURSOR = re.compile(r"\W*after|.*(cursor|token)\W?", re.I)
_SIZE = re.compile(r"\W*_?((page\W?_?)?(limit|size|len|length)|per\W?_?page|max_?results)\W?", re.I)


class Rest(Enum):
    """Whether more of the list follows a page."""

    NONE = "none"
    UNLIKELY = "unlikely"
    POSSIBLE = "possible"
    CERTAIN = "certain"


def is_position(name: str) -> bool:
    """Whether a parameter says where a page starts, as opposed to what is listed or how much of it."""
    return any(kind.fullmatch(name) for kind in (_PAGE, _OFFSET, _CURSOR))


def parameters_in(members: dict[str, Any], outer: str = "") -> Iterator[tuple[str, str]]:
    """A nested member has two names, such as `offset` and `paging[offset]`."""
    for name, value in members.items():
        if isinstance(value, dict):
            yield from parameters_in(value, name)
        elif isinstance(value, str | int):
            yield from ((each, str(value)) for each in (name, f"{outer}[{name}]")[: 1 + bool(outer)])


def rest_after(rows: int, total: int, parameters: list[tuple[str, str]]) -> Rest:
    if not 0 < rows < total:
        return Rest.NONE
    offset, page, size = (_number(kind, parameters) for kind in (_OFFSET, _PAGE, _SIZE))
    if offset and offset + rows <= total:
        # SCIM's `startIndex` counts from 1.
        if offset + rows == total and any(name == "startIndex" for name, _ in parameters):
            return Rest.POSSIBLE
        return Rest.CERTAIN if offset + rows < total else Rest.NONE
    if page and page > 1:
        return _rest_after_page(rows, total, page, size)
    is_first = not any(is_position(name) and value not in ("", "0", "1") for name, value in parameters)
    return Rest.CERTAIN if is_first else Rest.POSSIBLE


def _rest_after_page(rows: int, total: int, page: int, size: int | None) -> Rest:
    """No earlier page was shorter than this one, but a source may give fewer rows than it is asked for."""
    if page * rows >= total or (size and (page - 1) * size + rows == total):
        return Rest.NONE
    if size:
        return Rest.CERTAIN if rows >= size else Rest.POSSIBLE
    # A source's own page size is nearly always a multiple of five.
    completes_round_pages = rows % 5 and (total - rows) % (5 * (page - 1)) == 0
    return Rest.UNLIKELY if completes_round_pages else Rest.POSSIBLE


def _number(kind: re.Pattern[str], parameters: list[tuple[str, str]]) -> int | None:
    return next((int(value) for name, value in parameters if kind.fullmatch(name) and COUNT.fullmatch(value)), None)
