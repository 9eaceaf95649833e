"""Inserts many rows with few statements. The ORM's cost for each row would be most of a hit's."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
from django.db import connection, models

# SQLite keeps compiled statements by their text, so rows go in batches of a few fixed sizes.
_SQLITE_BATCHES = (256, 16, 1)


def insert_rows(
    model: type[models.Model], columns: Sequence[str], rows: Sequence[Sequence[Any]], on_conflict: str
) -> int:
    """Call it inside a transaction. Gives the number of rows written."""
    into = f"INTO {model._meta.db_table} ({', '.join(map(connection.ops.quote_name, columns))})"
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            types = {field.column: field.db_type(connection) for field in model._meta.concrete_fields}
            values = ", ".join(f"(r->>{index})::{types[column]}" for index, column in enumerate(columns))
            statement = f"INSERT {into} SELECT {values} FROM jsonb_array_elements(%s::jsonb) AS r {on_conflict}"
            cursor.execute(statement, [msgspec.json.encode(rows).decode()])
            return int(cursor.rowcount)
        written = start = 0
        row = f"({', '.join('?' * len(columns))})"
        with connection.wrap_database_errors:
            for size in _SQLITE_BATCHES:
                # OR FAIL leaves undoing to the transaction. Otherwise each statement copies every page that it alters.
                statement = f"INSERT OR FAIL {into} VALUES {', '.join([row] * size)} {on_conflict}"
                while len(rows) - start >= size:
                    parameters = list(chain.from_iterable(rows[start : start + size]))
                    written += connection.connection.execute(statement, parameters).rowcount
                    start += size
        return written
