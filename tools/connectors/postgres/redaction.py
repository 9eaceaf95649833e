"""Redacts columns, and members inside cells, wherever a table stands in a value."""

from typing import Any

from tools.redaction import REDACTED, objects_in, redact, redact_members, unredactable

_OWN_MEMBERS = ("columns", "rows", "truncated", "nextCursor", "rowsAffected")


def redact_tables(value: Any, fields: tuple[str, ...]) -> tuple[Any, set[str]]:
    """Changes `value` in place. A plugin may have moved the table, or made it into something else."""
    found: set[str] = set()
    for node in objects_in(value, lambda node: [node[member] for member in _other_members(node)]):
        if (names := _column_names(node)) is not None:
            found |= redact_rows(node["rows"], names, fields)
        found |= redact_members(node, _other_members(node).intersection(fields))
    return value, found


def redact_rows(rows: list[Any], names: list[str], fields: tuple[str, ...]) -> set[str]:
    hidden = [index for index, name in enumerate(names) if name in fields]
    for row in rows if hidden else ():
        if isinstance(row, dict):
            continue
        if not isinstance(row, list) or len(row) != len(names):
            raise unredactable()
        for index in hidden:
            row[index] = REDACTED
    return {names[index] for index in hidden} | redact(rows, fields)[1]


def _other_members(node: dict[str, Any]) -> set[str]:
    return node.keys() - (() if _column_names(node) is None else _OWN_MEMBERS)


def _column_names(node: dict[str, Any]) -> list[str] | None:
    columns = node.get("columns")
    if not (isinstance(columns, list) and isinstance(node.get("rows"), list)):
        return None
    names = [
        each.get("name") if isinstance(each, dict) and each.keys() <= {"name", "type"} else each for each in columns
    ]
    texts = [name for name in names if isinstance(name, str)]
    return texts if len(texts) == len(names) else None
