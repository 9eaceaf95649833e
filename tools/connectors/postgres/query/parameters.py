"""Arguments as bound parameters. Each is typed as the same literal in SQL would be."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from psycopg.postgres import types
from psycopg.pq.abc import PGresult

from tools.connectors.postgres.connection.session import Session
from tools.connectors.postgres.connection.statements import Statement
from tools.connectors.postgres.query.declared import Declared
from tools.errors import ValidationFailed
from tools.values import jsonvalue

_INFERRED = 0
_TAKE_JSON_TEXT = {types[name].oid for name in ("json", "jsonb", "text", "varchar")}
_JSON_ARRAYS = {types[name].array_oid for name in ("json", "jsonb")}


def bind(session: Session, declared: Declared, arguments: Mapping[str, Any]) -> tuple[Statement, PGresult]:
    """The statement, and the description of its columns. An absent argument is NULL."""
    hints = tuple(
        types["text"].oid if slot.is_null_test else _type_of(arguments.get(slot.name)) for slot in declared.slots
    )
    description = session.describe(Statement(declared.sql, types=hints))
    settled = tuple(description.param_type(index) for index in range(len(hints)))
    values = tuple(
        _encode(slot.name, arguments.get(slot.name), type_id)
        for slot, type_id in zip(declared.slots, settled, strict=True)
    )
    return Statement(declared.sql, values, settled), description


def _type_of(value: Any) -> int:
    if isinstance(value, bool):
        return types["bool"].oid
    if isinstance(value, int) and abs(value) < 2**63:
        return types["int4" if abs(value) < 2**31 else "int8"].oid
    return types["numeric"].oid if isinstance(value, int | Decimal) else _INFERRED


def _encode(name: str, value: Any, type_id: int) -> bytes | None:
    if value is None:
        return None
    if isinstance(value, list) and type_id in _JSON_ARRAYS:
        value = [jsonvalue.encode(item).decode() for item in value]
    text = _array(value) if isinstance(value, list) and type_id not in _TAKE_JSON_TEXT else jsonvalue.as_text(value)
    if "\0" in text:
        raise ValidationFailed(f"arguments.{name}: PostgreSQL cannot hold a NUL character.")
    return text.encode()


def _array(value: Any) -> str:
    if isinstance(value, list):
        return "{" + ",".join(map(_array, value)) + "}"
    return "NULL" if value is None else '"' + jsonvalue.as_text(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
