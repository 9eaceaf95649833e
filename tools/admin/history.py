"""Read-only pages of what changed: revisions, policy versions and schema versions."""

from collections.abc import Iterable, Sequence
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from tools.admin import cells
from tools.admin.fields import NameFilter, names_of, tenant_names
from tools.admin.pages import Filters, Pages, page
from tools.admin.panels import Button, Difference, Facts, Panel
from tools.manifests import kinds, parsing
from tools.manifests.applying import difference
from tools.models import Resource, Revision, Source

REVISION_COLUMNS = ("Change", "By", "When (UTC)")


def revisions_of(subject: Resource | Revision) -> QuerySet[Revision]:
    return Revision.objects.filter(kind=subject.kind, name=subject.name, version=subject.version).order_by("-id")


def manifest_of(revision: Revision | None) -> kinds.Manifest | None:
    return parsing.restore(kinds.KINDS[revision.kind], revision.body) if revision and revision.body else None


def revision_cells(revision: Revision) -> Sequence[object]:
    change = cells.link(f"#{revision.number} {revision.action}", cells.url("tools_revision_change", revision.pk))
    return change, revision.actor, cells.moment(revision.at)


class HistoryPages(Pages):
    """Newest first. Each filter is named after a column."""

    def matching(self, wanted: dict[str, Any]) -> QuerySet[Any]:
        exact = {name: value for name, value in wanted.items() if value and name != "page"}
        rows: QuerySet[Any] = self.model.objects.filter(**exact).order_by("-id")
        return rows


class RevisionFilters(Filters):
    kind = forms.ChoiceField(
        required=False, choices=[("", "Any"), *((kind, kind) for kind in (*kinds.KINDS, "Token", "Revocation"))]
    )
    name = forms.CharField(required=False)
    actor = forms.CharField(label="By", required=False)


class RevisionPages(HistoryPages):
    icon, heading = "history", "Changes"
    lead = "Every change to a manifest or a token, whether it was made here, by a command or through the API."
    columns = ("What", *REVISION_COLUMNS)
    filters = RevisionFilters

    def table_rows(self, request: HttpRequest, rows: list[Any]) -> Iterable[Sequence[object]]:
        return [(kinds.address(row.kind, row.name, row.version), *revision_cells(row)) for row in rows]

    @page("<int:pk>/change/", "change")
    def detail(self, request: HttpRequest, pk: int) -> HttpResponse:
        revision = get_object_or_404(Revision, pk=pk)
        panels: list[Panel] = [Facts(list(zip(REVISION_COLUMNS, revision_cells(revision), strict=True)))]
        if revision.kind in kinds.KINDS:
            before = manifest_of(revisions_of(revision).filter(id__lt=pk).first())
            panels.append(Difference(difference(before, manifest_of(revision)), title="What changed"))
        return self.render(request, str(revision), *panels, buttons=self._buttons(request, revision))

    def _buttons(self, request: HttpRequest, revision: Revision) -> list[Button]:
        row = Resource.objects.filter(kind=revision.kind, name=revision.name, version=revision.version).first()
        if row is None:
            return []
        registry: dict[Any, Any] = self.admin_site._registry
        owner = next(pages for model, pages in registry.items() if getattr(model, "KIND", "") == row.kind)
        buttons = [Button(f"Open {row}", owner.url("change", row.pk))]
        if (
            (earlier := manifest_of(revision))
            and earlier != row.manifest
            and owner.may_roll_back(request, row, earlier)
        ):
            buttons.append(Button("Roll back to this", owner.url("roll_back", row.pk, revision.pk), "primary"))
        return buttons


class PolicyFilters(Filters):
    tenant = NameFilter(tenant_names)
    version = forms.CharField(required=False)


class PolicyVersionPages(HistoryPages):
    icon = "policy"
    lead = "A tenant's newest policy version is part of each of its cache keys, so a new one retires its entries."
    columns = ("Tenant", "Version", "Cause", "By", "When (UTC)")
    filters = PolicyFilters

    def table_rows(self, request: HttpRequest, rows: list[Any]) -> Iterable[Sequence[object]]:
        return [
            (
                row.tenant,
                cells.code(row.version),
                cells.listed(row.summary.split(", "), 3),
                row.actor,
                cells.moment(row.at),
            )
            for row in rows
        ]


class SchemaFilters(Filters):
    source = NameFilter(names_of(Source))


class SchemaVersionPages(HistoryPages):
    icon = "schema"
    lead = "A source's schema version is part of the keys of its tools, so a new one retires their entries."
    columns = ("Source", "Environment", "Version", "Since (UTC)")
    filters = SchemaFilters

    def table_rows(self, request: HttpRequest, rows: list[Any]) -> Iterable[Sequence[object]]:
        return [(row.source, row.environment, cells.code(row.version), cells.moment(row.at)) for row in rows]
