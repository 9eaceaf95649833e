"""The pages that every kind of manifest has: list, view, edit, roll back and delete."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404

from tools.admin import cells
from tools.admin.editing import ManifestForm, RollBackForm, YamlForm
from tools.admin.history import manifest_of, revision_link, revisions_of
from tools.admin.pages import FORM, Pages, actor_of, page
from tools.admin.panels import Button, Code, Difference, FormPanel, Panel, Table
from tools.manifests import kinds, stored
from tools.manifests.applying import difference
from tools.models import Resource
from tools.values import yamltext

RECENT_REVISIONS = 8


class ResourcePages(Pages):
    editor: type[ManifestForm] = YamlForm
    deletion_note = "Its history is kept."

    def summary(self, spec: Any) -> Sequence[object]:
        """The cells between the name and the time of the last change."""
        raise NotImplementedError

    def details(self, request: HttpRequest, row: Resource) -> Iterator[Panel]:
        yield from ()

    def detail_buttons(self, request: HttpRequest, row: Resource) -> Iterator[Button]:
        if self.may(request, "change"):
            yield Button("Edit manifest" if self.editor is YamlForm else "Edit", self.url("edit", row.pk))
        if self.may(request, "delete"):
            yield Button("Delete", self.url("delete", row.pk), "danger")

    def may_roll_back(self, request: HttpRequest, row: Resource, earlier: kinds.Manifest) -> bool:
        return self.may(request, "change")

    def matching(self, wanted: dict[str, Any]) -> QuerySet[Any]:
        exact = {name: wanted[name] for name in ("tenant", "module") if wanted.get(name)}
        rows: QuerySet[Any] = self.model.objects.filter(name__icontains=wanted["q"], **exact)
        return rows.order_by("name", "version")

    def table_rows(self, request: HttpRequest, rows: list[Any]) -> Iterable[Sequence[object]]:
        return [(self.link(row), *self.summary(row.manifest.spec), cells.moment(row.updated_at)) for row in rows]

    def link(self, row: Resource) -> str:
        return cells.link(row, self.url("change", row.pk))

    def row(self, pk: int) -> Resource:
        row: Resource = get_object_or_404(self.model.objects, pk=pk)
        return row

    @page("<int:pk>/change/", "change")
    def detail(self, request: HttpRequest, pk: int) -> HttpResponse:
        row = self.row(pk)
        return self.render_detail(request, row, *self.details(request, row))

    def render_detail(self, request: HttpRequest, row: Resource, *panels: Panel, lead: str = "") -> HttpResponse:
        manifest = Code(yamltext.dump(row.document()), title="Manifest", half=True)
        buttons = list(self.detail_buttons(request, row))
        return self.render(
            request, str(row), *panels, manifest, self._history(request, row), lead=lead, buttons=buttons
        )

    @page("add/", "add", "add", FORM)
    def add(self, request: HttpRequest) -> HttpResponse:
        return self._edit(request, None, self.add_label)

    @page("<int:pk>/edit/", "edit", "change", FORM)
    def edit(self, request: HttpRequest, pk: int) -> HttpResponse:
        row = self.row(pk)
        return self._edit(request, row, f"Edit {row}")

    @page("<int:pk>/roll-back/<int:revision_pk>/", "roll_back", methods=FORM)
    def roll_back(self, request: HttpRequest, pk: int, revision_pk: int) -> HttpResponse:
        row = self.row(pk)
        revision = get_object_or_404(revisions_of(row).exclude(body=""), pk=revision_pk)
        earlier = manifest_of(revision)
        if earlier is None or not self.may_roll_back(request, row, earlier):
            raise PermissionDenied
        form = RollBackForm(row, earlier, request.POST or None)
        if form.save(request):
            return HttpResponseRedirect(self.url("change", pk))
        return self.render(
            request,
            f"Roll {row} back to revision {revision.number}",
            Difference(difference(row.manifest, earlier), title="What will change"),
            FormPanel(form, "Roll back", note="This makes a new revision. No earlier cache entry comes back."),
        )

    @page("<int:pk>/delete/", "delete", "delete", FORM)
    def delete(self, request: HttpRequest, pk: int) -> HttpResponse:
        row = self.row(pk)
        if request.method == "POST":
            stored.delete(row.kind, row.name, row.version, actor_of(request))
            messages.success(request, f"Deleted {row}.")
            return HttpResponseRedirect(self.url("changelist"))
        question = FormPanel(forms.Form(), "Delete", style="danger", title=f"Delete {row}?", note=self.deletion_note)
        return self.render(request, f"Delete {row}", question)

    def _edit(self, request: HttpRequest, row: Resource | None, subject: str) -> HttpResponse:
        form = self.editor(self.model.KIND, row, request.POST or None)
        if saved := form.save(request):
            return HttpResponseRedirect(self.url("change", stored.get(saved.kind, saved.name, saved.version)[0].pk))
        return self.render(request, subject, FormPanel(form, "Save"))

    def _history(self, request: HttpRequest, row: Resource) -> Table:
        rows = []
        for revision in revisions_of(row)[:RECENT_REVISIONS]:
            earlier = manifest_of(revision)
            offered = earlier and earlier != row.manifest and self.may_roll_back(request, row, earlier)
            back = cells.link("Roll back", self.url("roll_back", row.pk, revision.pk)) if offered else ""
            rows.append((revision_link(revision), revision.actor, cells.moment(revision.at), back))
        more = Button("All", cells.url("tools_revision_changelist", kind=row.kind, name=row.name))
        return Table(("Change", "By", "When (UTC)", ""), rows, title="Revisions", half=True, more=more)
