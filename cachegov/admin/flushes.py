"""Pages for flushing: what to flush, a confirmation, the job's progress, and who flushed what."""

from collections.abc import Iterable, Sequence
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404

from cachegov.admin.access import operations_of
from cachegov.invalidation.flush import select
from cachegov.invalidation.sweep import FlushTarget
from cachegov.models import FlushJob
from tools.admin import cells
from tools.admin.fields import NameField, module_names, names_of, tenant_names
from tools.admin.pages import FORM, Filters, Pages, actor_of, page
from tools.admin.panels import Facts, FormPanel
from tools.errors import GatewayError
from tools.models import Tool


class FlushFilters(Filters):
    tool = forms.CharField(required=False)
    module = forms.CharField(required=False)
    tenant = forms.CharField(required=False)
    actor = forms.CharField(label="By", required=False)


class FlushForm(forms.Form):
    tool = NameField(names_of(Tool), label="One tool", required=False)
    module = NameField(module_names, label="Or one module", required=False)
    all = forms.BooleanField(label="Or every tool", required=False)
    tenant = NameField(tenant_names, label="Only for the tenant", required=False, help_text="Empty means every tenant.")

    def selection(self) -> FlushTarget | None:
        if not self.is_valid():
            return None
        given = self.cleaned_data
        try:
            return select(given["tool"] or None, given["module"] or None, given["all"], given["tenant"] or None)
        except GatewayError as error:
            self.add_error(None, error.message)
            return None


class FlushPages(Pages):
    icon, add_label = "mop", "Flush\N{HORIZONTAL ELLIPSIS}"
    lead = "A flush holds on every server at once. Its job then deletes the entries, which can no longer be reached."
    columns = ("Flushed", "By", "When (UTC)", "Job", "Entries deleted")
    filters = FlushFilters

    def matching(self, wanted: dict[str, Any]) -> QuerySet[Any]:
        exact = {name: value for name, value in wanted.items() if value and name != "page"}
        return FlushJob.objects.filter(**exact).order_by("-id")

    def table_rows(self, request: HttpRequest, rows: list[Any]) -> Iterable[Sequence[object]]:
        return [self._cells(job) for job in rows]

    @page("add/", "add", "add")
    def add(self, request: HttpRequest) -> HttpResponse:
        return self._ask(request, FlushForm())

    @page("confirm/", "confirm", "add", FORM)
    def confirm(self, request: HttpRequest) -> HttpResponse:
        form = FlushForm(request.GET)
        selection = form.selection()
        if selection is None:
            return self._ask(request, form)
        if request.method == "POST":
            job = operations_of(request).flusher.flush(selection, actor_of(request)).job
            messages.success(request, f"Flushed {job}. No earlier entry is served from now on.")
            return HttpResponseRedirect(self.url("change", job.pk))
        question = f"Flush {FlushJob(**selection._asdict())}{'' if selection.tenant else ', for every tenant'}?"
        note = "The next call for each of these entries goes to its source."
        return self.render(
            request, "Confirm", FormPanel(forms.Form(), "Flush now", style="danger", title=question, note=note)
        )

    @page("<int:pk>/change/", "change")
    def detail(self, request: HttpRequest, pk: int) -> HttpResponse:
        job = get_object_or_404(FlushJob, pk=pk)
        response = self.render(request, f"Flush {pk}", Facts(list(zip(self.columns, self._cells(job), strict=True))))
        if not job.finished_at:
            response["Refresh"] = "2"
        return response

    def _ask(self, request: HttpRequest, form: FlushForm) -> HttpResponse:
        return self.render(
            request, "New", FormPanel(form, "Continue", self.url("confirm"), "get", title="What to flush")
        )

    def _cells(self, job: FlushJob) -> Sequence[object]:
        state = cells.badge("done", "good") if job.finished_at else cells.meter(job.progress)
        what = cells.link(job, self.url("change", job.pk))
        return what, job.actor, cells.moment(job.created_at), state, f"{job.deleted:,}"
