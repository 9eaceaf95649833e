"""Pages for sources and plugins. Only the Check button connects to anything."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils import timezone

from tools.admin import cells
from tools.admin.pages import WRITE, page
from tools.admin.panels import Button, Panel, Table
from tools.admin.resources import ResourcePages
from tools.connectors import connector_for
from tools.execution.inspection import check_source
from tools.manifests import kinds
from tools.models import Resource, Source, SourceCheck

# From the worst down.
_TONES: dict[str, cells.Tone] = {"error": "bad", "warning": "warning", "ok": "good"}


def last_checks(sources: Sequence[Resource]) -> dict[int, SourceCheck]:
    """By the source's id. A check from before the source's last edit says nothing about it."""
    current = {source.pk: source.revision_id for source in sources}
    return {pk: check for pk, check in SourceCheck.objects.in_bulk(current).items() if check.revision_id == current[pk]}


def verdict(check: SourceCheck | None) -> str:
    if check is None:
        return cells.badge("not checked")
    levels = {finding["level"] for finding in check.findings}
    worst = next((level for level in _TONES if level in levels), "ok")
    return cells.described(cells.badge(worst, _TONES[worst]), f"{check.at:%Y-%m-%d %H:%M} UTC")


class SourcePages(ResourcePages):
    icon, add_label = "database", "Add source"
    lead = "The systems that tools call. Open one to check its connection and, for PostgreSQL, its change tracking."
    columns = ("Source", "Type", "Address", "Changes are noticed", "Last check")

    def table_rows(self, request: HttpRequest, rows: list[Source]) -> Iterable[Sequence[object]]:
        checks = last_checks(rows)
        for row in rows:
            spec, check = row.manifest.spec, checks.get(row.pk)
            yield self.link(row), spec.type, spec.url.partition("?")[0], _freshness(spec, check), verdict(check)

    def detail_buttons(self, request: HttpRequest, row: Resource) -> Iterator[Button]:
        if self.may(request, "check"):
            yield Button("Check now", self.url("check", row.pk), "primary", posts=True)
        yield Button("Schema versions", cells.url("tools_schemaversion_changelist", source=row.name))
        yield from super().detail_buttons(request, row)

    def details(self, request: HttpRequest, row: Resource) -> Iterator[Panel]:
        check = last_checks([row]).get(row.pk)
        yield Table(
            ("Result", "Environment", "Subject", "Finding"),
            [
                (
                    cells.badge(each["level"], _TONES[each["level"]]),
                    each["environment"],
                    each["subject"],
                    each["message"],
                )
                for each in (check.findings if check else [])
            ],
            "Not checked since it was last edited.",
            title="Last check",
            note=f"At {check.at:%Y-%m-%d %H:%M:%S} UTC." if check else "",
        )

    @page("<int:pk>/check/", "check", "check", WRITE)
    def check_now(self, request: HttpRequest, pk: int) -> HttpResponse:
        row = self.row(pk)
        findings = [
            {"environment": environment, **asdict(each)}
            for environment, found in check_source(row.name).items()
            for each in found
        ]
        latest = {"revision_id": row.revision_id, "findings": findings, "at": timezone.now()}
        # The source may have been deleted during the check, so it is looked up again.
        SourceCheck.objects.update_or_create(source=self.row(pk), defaults=latest)
        return HttpResponseRedirect(self.url("change", pk))


def _freshness(spec: kinds.SourceSpec, check: SourceCheck | None) -> str:
    connector = connector_for(spec.type)
    if connector.sees_every_write(spec):
        tracking = (each["message"] for each in (check.findings if check else []) if each["subject"] == "tracking")
        return cells.described(connector.notices_changes(spec), next(tracking, ""))
    return connector.notices_changes(spec)


class PluginPages(ResourcePages):
    icon, add_label = "extension", "Add plugin"
    lead = "Services that process a result before it is stored. A binding attaches one to a tool."
    columns = ("Plugin", "Endpoint", "Timeout", "Changed (UTC)")

    def summary(self, spec: kinds.PluginSpec) -> Sequence[object]:
        return spec.endpoint.partition("?")[0], cells.duration(spec.timeout_milliseconds / 1000)


class PluginBindingPages(ResourcePages):
    icon, add_label = "link", "Add binding"
    lead = "Which plugin processes which tool's results. A lower priority runs first."
    columns = ("Binding", "Plugin", "Tool", "Phase", "Priority", "On failure", "Changed (UTC)")

    def summary(self, spec: kinds.PluginBindingSpec) -> Sequence[object]:
        plugin, tool = (f"{each.name}@{each.version}" for each in (spec.plugin_ref, spec.tool_ref))
        return plugin, tool, spec.phase, spec.priority, spec.failure_policy
