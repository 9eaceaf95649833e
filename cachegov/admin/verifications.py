"""Pages for the results of `verify`."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.template.defaultfilters import pluralize

from cachegov.models import Verification
from tools.admin import cells
from tools.admin.history import HistoryPages
from tools.admin.pages import Filters, page
from tools.admin.panels import Facts, Table


def verification_verdict(run: Verification | None) -> str:
    if run is None:
        return cells.described(cells.badge("never run"), "Run toolplane verify.")
    found = (
        cells.badge(f"{run.violation_count:,} violation{pluralize(run.violation_count)}", "bad")
        if run.violation_count
        else cells.badge("passed", "good")
    )
    return cells.described(
        cells.link(found, cells.url("cachegov_verification_change", run.pk)), f"{run.at:%Y-%m-%d %H:%M} UTC"
    )


class VerificationPages(HistoryPages):
    icon = "fact_check"
    lead = "Each run of the command toolplane verify, which audits the stored requests for reuse across a boundary."
    columns = ("Result", "Reuses checked", "Origin's record gone")
    filters = Filters

    def table_rows(self, request: HttpRequest, rows: list[Any]) -> Iterable[Sequence[object]]:
        return [_cells(run) for run in rows]

    @page("<int:pk>/change/", "change")
    def detail(self, request: HttpRequest, pk: int) -> HttpResponse:
        run = get_object_or_404(Verification, pk=pk)
        violations = [
            (
                cells.link(
                    cells.code(each["requestId"]),
                    cells.url("cachegov_auditrecord_compare", a=each["requestId"], b=each["originRequestId"]),
                ),
                cells.code(each["originRequestId"]),
                cells.listed(each["differs"]),
            )
            for each in run.violations
        ]
        return self.render(
            request,
            f"Run {pk}",
            Facts(list(zip(self.columns, _cells(run), strict=True))),
            Table(("Request", "Reused the result of", "They differ in"), violations, "None.", title="Violations"),
        )


def _cells(run: Verification) -> Sequence[object]:
    return verification_verdict(run), f"{run.checked:,}", f"{run.unverifiable:,}"
