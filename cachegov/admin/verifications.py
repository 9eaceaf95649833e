"""Pages for the results of `verify`."""

from collections.abc import Iterator

from django.contrib import admin
from django.template.defaultfilters import pluralize

from cachegov.models import Verification
from tools.admin import cells
from tools.admin.listing import ReadOnlyAdmin
from tools.admin.panels import Panel, Table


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


class VerificationAdmin(ReadOnlyAdmin):
    icon, title = "fact_check", "Verifications"
    lead = "Each run of the command toolplane verify, which audits the stored requests for reuse across a boundary."
    list_display = fields = ("result", "reuses_checked", "origin_gone")
    list_display_links = None

    def result(self, run: Verification) -> str:
        return verification_verdict(run)

    def reuses_checked(self, run: Verification) -> str:
        return f"{run.checked:,}"

    @admin.display(description="Origin's record gone")
    def origin_gone(self, run: Verification) -> str:
        return f"{run.unverifiable:,}"

    def panels(self, run: Verification) -> Iterator[Panel]:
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
        yield Table(("Request", "Reused the result of", "They differ in"), violations, "None.", title="Violations")
