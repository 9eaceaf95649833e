"""Read-only pages of what changed: revisions, policy versions and schema versions."""

from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.contrib.filters.admin import RadioFilter

from tools.admin import cells
from tools.admin.listing import ReadOnlyAdmin, exactly
from tools.admin.panels import Button, Difference, Panel
from tools.manifests import kinds, parsing
from tools.manifests.applying import difference
from tools.models import OneKind, PolicyVersion, Resource, Revision


def revisions_of(subject: Resource | Revision) -> QuerySet[Revision]:
    return Revision.objects.filter(kind=subject.kind, name=subject.name, version=subject.version).order_by("-id")


def manifest_of(revision: Revision | None) -> kinds.Manifest | None:
    return parsing.restore(kinds.KINDS[revision.kind], revision.body) if revision and revision.body else None


def revision_link(revision: Revision) -> str:
    return cells.link(f"#{revision.number} {revision.action}", cells.url("tools_revision_change", revision.pk))


class KindFilter(RadioFilter):  # type: ignore[misc]
    title = parameter_name = "kind"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(kind, kind) for kind in (*kinds.KINDS, "Token", "Revocation")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Revision]) -> QuerySet[Revision]:
        return queryset.filter(kind=self.value()) if self.value() in dict(self.lookup_choices) else queryset


class RevisionAdmin(ReadOnlyAdmin):
    icon, title = "history", "Changes"
    lead = "Every change to a manifest or a token, whether it was made here, by a command or through the API."
    list_display = fields = ("what", "change", "by", "when")
    list_display_links = None
    list_filter = (exactly("name"), exactly("actor"), KindFilter)

    def what(self, revision: Revision) -> str:
        return kinds.address(revision.kind, revision.name, revision.version)

    def change(self, revision: Revision) -> str:
        return revision_link(revision)

    def panels(self, revision: Revision) -> Iterator[Panel]:
        if revision.kind in kinds.KINDS:
            before = manifest_of(revisions_of(revision).filter(id__lt=revision.pk).first())
            yield Difference(difference(before, manifest_of(revision)), title="What changed")

    def buttons(self, request: HttpRequest, revision: Revision) -> Iterator[Button]:
        row = Resource.objects.filter(kind=revision.kind, name=revision.name, version=revision.version).first()
        if row is None:
            return
        owner = self.admin_site.get_model_admin(next(m for m in OneKind.__subclasses__() if row.kind == m.KIND))
        yield Button(f"Open {row}", owner.url("change", row.pk))
        earlier = manifest_of(revision)
        if earlier and earlier != row.manifest and owner.may_roll_back(request, row, earlier):
            yield Button("Roll back to this", owner.url("roll_back", row.pk, revision.pk), "primary")


class PolicyVersionAdmin(ReadOnlyAdmin):
    icon, title = "policy", "Policy versions"
    lead = "A tenant's newest policy version is part of each of its cache keys, so a new one retires its entries."
    list_display = ("tenant", "version", "cause", "by", "when")
    fields = ("tenant", "version", "summary", "by", "when")
    list_filter = (exactly("tenant"), exactly("version"))

    def cause(self, row: PolicyVersion) -> str:
        return cells.listed(row.summary.split(", "), 3)


class SchemaVersionAdmin(ReadOnlyAdmin):
    icon, title = "schema", "Schema versions"
    lead = "A source's schema version is part of the keys of its tools, so a new one retires their entries."
    list_display = fields = ("source", "environment", "version", "when")
    list_filter = (exactly("source"),)
