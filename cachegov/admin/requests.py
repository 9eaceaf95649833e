"""Read-only pages for requests: why each was answered as it was."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, StreamingHttpResponse
from django.utils.html import format_html
from django.utils.text import capfirst

from cachegov.admin.access import operations_of
from cachegov.admin.export import as_csv
from cachegov.admin.finding import RequestFilters, RequestIdField, requests_matching
from cachegov.admin.outcomes import outcome_badge
from cachegov.audit.explain import PARTS, differences
from cachegov.audit.reading import parts_of, provenance_of, search
from cachegov.models import AuditRecord
from tools.admin import cells
from tools.admin.pages import PAGE_SIZE, BulkAction, Pages, page, query_with
from tools.admin.panels import Button, Facts, FormPanel, Panel, Table
from tools.errors import ValidationFailed

REUSES_SHOWN = 10


class CompareForm(forms.Form):
    a = RequestIdField(label="One request's id")
    b = RequestIdField(label="The other's id")


class RequestPages(Pages):
    icon = "receipt_long"
    lead = "Open a request to see why it was answered as it was. No argument or result is ever recorded."
    columns = ("When (UTC)", "Outcome", "Tool", "Principal", "Tenant", "Reason", "Took")
    filters = RequestFilters

    def matching(self, wanted: dict[str, Any]) -> QuerySet[Any]:
        return requests_matching(wanted)

    def one_page(self, request: HttpRequest, wanted: dict[str, Any]) -> tuple[list[Any], list[Button]]:
        """By id instead of by number, so that a late page costs no more than the first."""
        operations_of(request).trail.drain()
        records = self.matching(wanted)
        if wanted["q"] and not records.exists():
            operations_of(request).roll_call()
        rows = list((records.filter(id__lt=wanted["before"]) if wanted["before"] else records)[: PAGE_SIZE + 1])
        steps = [Button("Newest", query_with(request, "before", ""))] if wanted["before"] else []
        if len(rows) > PAGE_SIZE:
            steps.append(Button("Older", query_with(request, "before", rows[PAGE_SIZE - 1].id)))
        return rows[:PAGE_SIZE], steps

    def table_rows(self, request: HttpRequest, rows: list[Any]) -> Iterable[Sequence[object]]:
        return [
            (
                cells.link(cells.moment(record.at), self.url("change", record.id)),
                outcome_badge(record),
                record.tool or f"({record.action})",
                record.principal or cells.NOTHING,
                record.tenant or cells.NOTHING,
                cells.badge(record.error, "bad") if record.error else record.reason.replace("_", " "),
                cells.duration(record.micros / 1e6),
            )
            for record in rows
        ]

    def list_buttons(self, request: HttpRequest) -> list[Button]:
        return [Button("Export CSV", f"{self.url('export')}?{request.GET.urlencode()}")]

    def bulk_actions(self) -> dict[str, BulkAction]:
        return {"compare": BulkAction("Compare two", "view", self._compare_selected)}

    @page("export/", "export")
    def export(self, request: HttpRequest) -> StreamingHttpResponse:
        filters = RequestFilters(request.GET)
        if not filters.is_valid():
            raise ValidationFailed(f"These filters are not valid: {', '.join(filters.errors)}.")
        operations_of(request).roll_call()
        headers = {
            "Content-Type": "text/csv; charset=utf-8",
            "Content-Disposition": "attachment; filename=requests.csv",
        }
        return StreamingHttpResponse(as_csv(self.matching(filters.cleaned_data)), headers=headers)

    @page("<slug:pk>/change/", "change")
    def detail(self, request: HttpRequest, pk: str) -> HttpResponse:
        record = operations_of(request).get_record(pk)
        explanation = operations_of(request).explain(record)
        related = explanation.related
        origin = related if record.origin_id else record
        panels: list[Panel] = [self._facts(record), _evidence(origin)]
        if related:
            title = "The request that computed the result" if record.origin_id else "The last similar request"
            compare = Button("Compare", self.url("compare", a=pk, b=related.id))
            panels.append(Table(self.columns, list(self.table_rows(request, [related])), title=title, more=compare))
        if parts := parts_of(record):
            rows = [(capfirst(PARTS[name]), _part(part, name in explanation.changed)) for name, part in parts.items()]
            note = "A result is reused only if every part is equal."
            panels.append(Facts([*rows, ("Key", cells.code(record.key))], title="Fingerprint", note=note, paired=True))
        if origin and origin.provenance:
            panels.append(self._reuses(request, origin))
        buttons = [Button("Compare with\N{HORIZONTAL ELLIPSIS}", self.url("compare", a=pk))] if parts else []
        verdict = outcome_badge(record)
        return self.render(request, pk, *panels, verdict=verdict, lead=explanation.summary, buttons=buttons)

    @page("compare/", "compare")
    def compare(self, request: HttpRequest) -> HttpResponse:
        form = CompareForm(request.GET if "b" in request.GET else None, initial=request.GET.dict())
        if not form.is_valid():
            question = FormPanel(form, "Compare", method="get", title="Which part of the key differs?")
            return self.render(request, "Compare", question)
        one, other = (operations_of(request).get_record(form.cleaned_data[side]) for side in "ab")
        changed, sides = differences(one, other), (parts_of(one), parts_of(other))
        if not all(sides):
            lead, changed = "One of these requests ended before a key was made.", []
        elif changed:
            lead = f"Their keys differ in: {', '.join(PARTS[name] for name in changed)}."
        else:
            lead = "Every part of the two keys is equal."
        parts = [
            (capfirst(PARTS[name]), *(_part(side.get(name, ""), name in changed) for side in sides))
            for name in sorted(PARTS, key=lambda name: name not in changed)
        ]
        requests = Table(self.columns, list(self.table_rows(request, [one, other])))
        return self.render(request, "Compare", requests, Table(("Part", "First", "Second"), parts), lead=lead)

    def _compare_selected(self, request: HttpRequest, rows: list[Any]) -> HttpResponse:
        if len(rows) != 2:
            raise ValidationFailed("Tick exactly two requests to compare them.")
        return HttpResponseRedirect(self.url("compare", a=rows[0].id, b=rows[1].id))

    def _facts(self, record: AuditRecord) -> Facts:
        def others(name: str) -> str:
            value = getattr(record, name)
            return cells.link(value, self.url("changelist", **{name: value})) if value else cells.NOTHING

        trace = record.trace_id or record.id
        saved = f", saving {cells.duration(record.saved_micros / 1e6)}" if record.saved_micros else ""
        rows = [
            ("When (UTC)", cells.moment(record.at)),
            ("Tool", others("tool")),
            ("Principal", format_html("{}{}", others("principal"), f" as {record.role}" if record.role else "")),
            ("Tenant", others("tenant")),
            ("Signed in by", f"{record.via or cells.NOTHING}, over {record.interface}"),
            ("Answer", f"{record.status} {record.error or 'OK'} in {cells.duration(record.micros / 1e6)}{saved}"),
            ("Trace", cells.link(cells.code(trace), self.url("changelist", q=trace))),
        ]
        return Facts(rows, title="Request", half=True)

    def _reuses(self, request: HttpRequest, origin: AuditRecord) -> Table:
        operations_of(request).trail.drain()
        reuses = list(search({"originRequestId": origin.id})[:REUSES_SHOWN])
        more = Button("All", self.url("changelist", origin=origin.id)) if reuses else None
        rows = list(self.table_rows(request, reuses))
        return Table(self.columns, rows, "None so far.", title="Requests that reused the result", more=more)


def _evidence(origin: AuditRecord | None) -> Facts:
    provenance = provenance_of(origin)
    note = "" if provenance else "There is none: no result was computed, or its record is gone."
    return Facts(list(_evidence_rows(provenance)) if provenance else [], title="Evidence", note=note, half=True)


def _evidence_rows(provenance: dict[str, Any]) -> Iterator[tuple[str, object]]:
    evidence = provenance["evidence"]
    rows = "" if evidence["rowCount"] is None else f"{evidence['rowCount']:,} rows, "
    yield "Computation (UTC)", cells.moment(datetime.fromisoformat(provenance["computedAt"]))
    expiry = provenance["expiresAt"]
    yield "Expires (UTC)", cells.moment(datetime.fromisoformat(expiry)) if expiry else "not by time"
    yield "Size", f"{rows}{evidence['byteCount']:,} bytes{', truncated' * evidence['truncated']}"
    yield "Redacted", cells.listed(evidence["redacted"], 50)
    yield "Filters", cells.listed(evidence["filters"], 50)
    yield "Source's time", evidence["sourceTime"] or cells.NOTHING
    yield "Computation in trace", cells.code(evidence["traceId"])


def _part(value: str, differs: bool) -> str:
    return format_html("{} {}", cells.code(value), cells.badge("differs", "warning")) if differs else cells.code(value)
