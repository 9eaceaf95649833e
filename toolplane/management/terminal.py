"""Values as text for a person at a terminal."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tools.values import jsonvalue

Row = Mapping[str, Any]


def as_table(value: Row | Sequence[Row]) -> str:
    """One row is set as names beside values, and a list of rows under headings."""
    from tabulate import tabulate

    if isinstance(value, Mapping):
        return tabulate(list(_flatten(value)), tablefmt="plain", disable_numparse=True)
    if not value:
        return "None."
    rows = [[_cell(item) for item in row.values()] for row in value]
    return tabulate(rows, [name.upper() for name in value[0]], tablefmt="plain", disable_numparse=True)


def _flatten(value: Row, prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, item in value.items():
        if isinstance(item, Mapping) and item:
            yield from _flatten(item, f"{prefix}{name}.")
        else:
            yield printable(f"{prefix}{name}"), _cell(item)


def _cell(value: Any) -> str:
    items = value if isinstance(value, list) else [] if value is None else [value]
    return printable(", ".join(map(jsonvalue.as_text, items))) or "-"


def printable(text: str) -> str:
    """Users' text must not drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
