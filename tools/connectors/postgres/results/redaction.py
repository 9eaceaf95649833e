"""Keeps a page's own members from being taken for columns of the same name, such as `rows` or `truncated`."""

from typing import Any

from tools.redaction import Redactor, redact

_OWN_MEMBERS = ("columns", "rows", "truncated", "nextCursor", "rowsAffected")


def redact_tables(value: Any, fields: tuple[str, ...]) -> tuple[Any, set[str]]:
    """Changes `value` in place. A plugin may have added to the page, or made it into something else."""
    match value:
        case {"columns": list(columns), "rows": list(rows)} if all(map(_is_own_column, columns)):
            redactor = Redactor(fields)
            redactor.redact_rows(rows, [column["name"] for column in columns])
            added = redactor.redact({name: item for name, item in value.items() if name not in _OWN_MEMBERS})
            return value | added, redactor.found
    return redact(value, fields)


def _is_own_column(column: Any) -> bool:
    return isinstance(column, dict) and column.keys() == {"name", "type"} and isinstance(column["name"], str)
