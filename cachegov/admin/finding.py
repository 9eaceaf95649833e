"""Finds the requests that the list's filters ask for."""

from datetime import timedelta
from typing import Any

from django import forms
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from cachegov.admin.figures import PERIODS
from cachegov.admin.outcomes import TONES
from cachegov.audit.reading import search
from cachegov.models import AuditRecord
from tools.admin.fields import MomentField, NameFilter, names_of, tenant_names
from tools.admin.pages import Filters
from tools.models import Principal, Tool

# Each has an index of its own.
_COLUMNS = ("principal", "tool", "tenant", "outcome")
_PROBE_DEPTH = 2000


class RequestIdField(forms.RegexField):
    def __init__(self, **options: Any) -> None:
        invalid = {"invalid": "An id has 32 hexadecimal digits."}
        super().__init__(r"\A[0-9a-fA-F]{32}\Z", strip=True, error_messages=invalid, **options)

    def clean(self, value: Any) -> str:
        return str(super().clean(value)).lower()


class RequestFilters(Filters):
    q = RequestIdField(label="Request or trace id", required=False)
    outcome = forms.ChoiceField(required=False, choices=[("", "Any"), *((o, o) for o in (*TONES, "refused", "ok"))])
    tool = NameFilter(names_of(Tool))
    tenant = NameFilter(tenant_names)
    principal = NameFilter(names_of(Principal))
    period = forms.ChoiceField(required=False, choices=[("", "Any time"), *((n, p.label) for n, p in PERIODS.items())])
    since = MomentField(label="From (UTC)")
    until = MomentField(label="To (UTC)")
    origin = RequestIdField(required=False, widget=forms.HiddenInput)
    before = RequestIdField(required=False, widget=forms.HiddenInput)


def requests_matching(wanted: dict[str, Any]) -> QuerySet[AuditRecord]:
    """Newest first."""
    times = {name: wanted[name] for name in ("since", "until") if wanted[name]}
    if period := PERIODS.get(wanted["period"]):
        start = timezone.now() - timedelta(seconds=period.span * period.steps)
        times["since"] = max(start, times.get("since", start))
    window = {name: moment.isoformat() for name, moment in times.items()}
    ids = {"traceId": wanted["q"], "originRequestId": wanted["origin"]}
    leading = {name: value for name, value in ids.items() if value}
    columns = {name: wanted[name] for name in _COLUMNS if wanted[name]}
    if columns and not leading:
        rarest = _rarest(columns, window)
        leading = {rarest: columns.pop(rarest)}
    records = search(window | leading)
    # SQLite keeps no statistics here, and might walk every hit to find one tool's. A cast hides a column's index
    # from it. PostgreSQL drops the cast, and chooses for itself.
    for name, value in columns.items():
        records = records.alias(**{f"{name}_text": Cast(name, TextField())}).filter(**{f"{name}_text": value})
    return records.defer("boundary", "provenance")


def _rarest(columns: dict[str, str], window: dict[str, str]) -> str:
    """The filter whose newest few matches reach furthest back, which each index can tell alone."""

    def reach(name: str) -> list[str]:
        matches = search(window | {name: columns[name]}).values_list("id", flat=True)
        return list(matches[_PROBE_DEPTH : _PROBE_DEPTH + 1])

    return min(columns, key=reach) if len(columns) > 1 else next(iter(columns))
