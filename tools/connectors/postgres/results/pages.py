"""One page of a result, within the row and byte caps, from rows that arrive one at a time."""

import hashlib
from typing import Any

import msgspec

from tools.connectors.base import Call
from tools.connectors.postgres.connection.session import Row
from tools.connectors.postgres.results import cursors
from tools.connectors.postgres.results.columns import Columns
from tools.connectors.postgres.shapes import PostgresExecution
from tools.errors import Conflict, ValidationFailed
from tools.redaction import Redactor
from tools.values import jsonvalue

DEFAULT_PAGE_ROWS = 1000
DEFAULT_PAGE_BYTES = 2**20


class RowPage:
    def __init__(self, call: Call, columns: Columns, start: cursors.Position | None, *, is_volatile: bool) -> None:
        execution = PostgresExecution.of(call.target.tool)
        self._call, self._columns, self._start = call, columns, start
        self._is_volatile = is_volatile
        fields = call.target.context.redactions
        self._redactor = Redactor(fields) if fields else None
        self.max_bytes = execution.max_bytes or DEFAULT_PAGE_BYTES
        self.rows: list[list[Any]] = []
        self.truncated = False
        self._skipped = start.rows if start else 0
        self._end = self._skipped + (execution.max_rows or DEFAULT_PAGE_ROWS)
        # The count and digest of the rows on this page and the earlier ones.
        self._count = 0
        self._digest = hashlib.blake2b(jsonvalue.encode(columns.described), digest_size=cursors.DIGEST_BYTES)
        self._room = self.max_bytes - len(jsonvalue.encode(self._value("x" * cursors.CURSOR_LENGTH)))
        if self._room < 0:
            raise self._too_large("The list of columns")

    @property
    def wanted(self) -> int:
        """How many more rows to ask for. One beyond the page tells whether there is another."""
        return 0 if self.truncated else self._end + 1 - self._count

    def add(self, row: Row) -> None:
        if self.truncated:
            return
        if self._count >= self._skipped and not self._keep(row):
            self.truncated = True
            return
        self._count += 1
        self._digest.update(msgspec.msgpack.encode(row))
        if self._start and self._count == self._skipped and self._digest.digest() != self._start.digest:
            raise _moved(self._is_volatile)

    def of_read(self) -> dict[str, Any]:
        if self._count < self._skipped:
            raise _moved(self._is_volatile)
        if self.truncated and not self.rows:
            raise self._too_large("One row")
        return self._value(cursors.seal(self._call, self._count, self._digest.digest()) if self.truncated else None)

    def of_write(self, affected: int | None) -> dict[str, Any]:
        """It has no cursor, which would repeat the write."""
        return self._value(None) | {"rowsAffected": affected}

    def _keep(self, row: Row) -> bool:
        if self._count == self._end:
            return False
        cells = self._columns.read(row)
        self._room -= self._size(cells) + 1
        if self._room >= 0:
            self.rows.append(cells)
        return self._room >= 0

    def _size(self, cells: list[Any]) -> int:
        """The mark of a redaction can be longer than what it hides."""
        encoded = jsonvalue.encode(cells)
        if not self._redactor:
            return len(encoded)
        copy = jsonvalue.decode(encoded, jsonvalue.MAX_RESULT_DEPTH)
        self._redactor.redact_rows([copy], [column["name"] for column in self._columns.described])
        return max(len(encoded), len(jsonvalue.encode(copy)))

    def _value(self, cursor: str | None) -> dict[str, Any]:
        return {
            "columns": self._columns.described,
            "rows": self.rows,
            "truncated": self.truncated,
            "nextCursor": cursor,
        }

    def _too_large(self, what: str) -> ValidationFailed:
        return ValidationFailed(
            f"{what} does not fit in this tool's maxBytes of {self.max_bytes}.",
            "Select fewer or shorter values, or ask the gateway's operator to raise maxBytes.",
        )


def _moved(is_volatile: bool) -> Conflict:
    need = (
        "a fixed timestamp or value in place of the clock or chance"
        if is_volatile
        else "an ORDER BY that gives each row one place"
    )
    return Conflict(
        "The rows of the earlier pages have changed, or came in another order, so continuing could skip or repeat one.",
        f"{cursors.RESTART} The SQL needs {need}.",
    )
