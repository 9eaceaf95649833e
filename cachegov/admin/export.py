"""Requests as CSV."""

import csv
import io
from collections.abc import Iterator

from django.db.models import QuerySet

from cachegov.models import AuditRecord
from tools.control.database import borrowed

EXPORT_BATCH = 2000
EXPORTED = (
    *("id", "at", "interface", "action", "outcome", "reason", "status", "error", "tenant", "principal", "environment"),
    *("via", "role", "module", "tool", "trace_id", "origin_id", "key", "micros", "saved_micros"),
)
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def as_csv(records: QuerySet[AuditRecord]) -> Iterator[str]:
    """In batches, so that neither memory nor a database connection is held while the client reads."""
    yield _lines([list(EXPORTED)])
    remaining = records
    while True:
        with borrowed():
            batch = list(remaining[:EXPORT_BATCH])
        if not batch:
            return
        yield _lines([[_as_text(getattr(record, name)) for name in EXPORTED] for record in batch])
        remaining = records.filter(id__lt=batch[-1].id)


def _lines(rows: list[list[str]]) -> str:
    text = io.StringIO()
    # Quoted throughout, for spreadsheets that also split at a semicolon.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


def _as_text(value: object) -> str:
    """The apostrophe stops a spreadsheet from running the cell as a formula."""
    text = "" if value is None else str(value)
    return f"'{text}" if text[:1].isspace() or text.startswith(_FORMULA_STARTS) else text
