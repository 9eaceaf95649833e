"""Pages for tools: how well each is cached, and its cache settings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404

from cachegov.admin import policy
from cachegov.admin.access import operations_of
from cachegov.admin.figures import catch_up
from cachegov.admin.outcomes import TONES, hit_rate
from cachegov.keys.scopes import AUDIENCES, scope_of
from cachegov.models import Rollup
from cachegov.stats.rollups import ALL_TIME
from tools.admin import cells, editing
from tools.admin.fields import NameFilter, module_names
from tools.admin.pages import FORM, WRITE, BulkAction, Search, page
from tools.admin.panels import Button, Facts, FormPanel
from tools.admin.resources import ResourcePages
from tools.manifests import kinds
from tools.models import Resource, Tool

MAX_NAMED = 40


class ToolFilters(Search):
    module = NameFilter(module_names)
    caching = forms.ChoiceField(required=False, choices=[("", "Any"), ("on", "On"), ("off", "Off")])


class ToolPages(ResourcePages):
    icon, add_label = "build", "Add tool"
    lead = "Open a tool to change how it is cached. Hit rates count every call so far, across a tool's versions."
    columns = ("Tool", "Module", "Caching", "TTL", "Scope", "Flushes", "Calls", "Hit rate")
    filters = ToolFilters
    deletion_note = "Calls to this version fail from then on. Approvals go with a tool's last version."

    def row(self, pk: int) -> Tool:
        return get_object_or_404(Tool.objects, pk=pk)

    def matching(self, wanted: dict[str, Any]) -> QuerySet[Any]:
        rows = super().matching(wanted)
        return rows.filter(cached=wanted["caching"] == "on") if wanted["caching"] else rows

    def table_rows(self, request: HttpRequest, rows: list[Tool]) -> Iterable[Sequence[object]]:
        counts = _calls_of([row.name for row in rows])
        for row in rows:
            spec, calls = row.manifest.spec, counts[row.name]
            yield (
                cells.described(self.link(row), _description(spec)),
                row.module,
                _state(spec),
                _lifetime(spec) if row.cached else cells.NOTHING,
                scope_of(spec) if row.cached else cells.NOTHING,
                _flushes(spec),
                f"{sum(calls.values()):,}",
                _rate(calls) if row.cached else cells.NOTHING,
            )

    def bulk_actions(self) -> dict[str, BulkAction]:
        return {
            "enable": BulkAction("Turn caching on", "tune", partial(self._set_caching, True)),
            "disable": BulkAction("Turn caching off", "tune", partial(self._set_caching, False)),
        }

    def may(self, request: HttpRequest, verb: str) -> bool:
        return super().may(request, verb) or (verb == "tune" and super().may(request, "change"))

    def may_roll_back(self, request: HttpRequest, row: Resource, earlier: kinds.Manifest) -> bool:
        assert isinstance(earlier, kinds.MCPTool)
        return self.may(request, "tune" if policy.is_tuning(row.manifest_as(kinds.MCPTool), earlier) else "change")

    def detail_buttons(self, request: HttpRequest, row: Resource) -> Iterator[Button]:
        yield Button("Requests", cells.url("cachegov_auditrecord_changelist", tool=row.name))
        if request.user.has_perm("cachegov.add_flushjob"):
            yield Button("Flush", cells.url("cachegov_flushjob_confirm", tool=row.name))
        if not row.serving and self.may(request, "change"):
            yield Button("Serve this version", self.url("serve", row.pk), posts=True)
        yield from super().detail_buttons(request, row)

    @page("<int:pk>/change/", "change", methods=FORM)
    def detail(self, request: HttpRequest, pk: int) -> HttpResponse:
        row = self.row(pk)
        form = policy.CacheForm(row.kind, row, request.POST or None)
        if form.is_bound:
            widens = policy.widens_session_scope(row.manifest.spec, request.POST.get("scope", "principal"))
            self.check_permission(request, "change" if widens else "tune")
            if form.save(request):
                return HttpResponseRedirect(self.url("change", pk))
        catch_up(operations_of(request).trail)
        settings = FormPanel(
            form,
            "Save" if self.may(request, "tune") else "",
            title="Cache settings",
            note="Saving retires this tool's entries, so the next call is computed afresh.",
            half=True,
        )
        return self.render_detail(request, row, settings, self._facts(row), lead=_description(row.manifest.spec))

    @page("<int:pk>/serve/", "serve", "change", WRITE)
    def serve(self, request: HttpRequest, pk: int) -> HttpResponse:
        editing.store_each(request, [self.row(pk)], "metadata", isServing=True)
        return HttpResponseRedirect(self.url("change", pk))

    def _set_caching(self, enabled: bool, request: HttpRequest, rows: list[Tool]) -> None:
        editing.store_each(request, rows, "spec.cache", enabled=enabled)
        if enabled and (lasting := [row.name for row in rows if not row.manifest.spec.cache.ttl_seconds]):
            messages.warning(
                request,
                f"With no TTL, entries stay until they are flushed, or as the source says: {', '.join(lasting)}.",
            )

    def _facts(self, row: Tool) -> Facts:
        spec, calls = row.manifest.spec, _calls_of([row.name])[row.name]
        sharing = f"Within one tenant, {AUDIENCES[scope_of(spec)]}." if row.cached else "Nobody: nothing is stored."
        versions = Tool.objects.filter(name=row.name).order_by("id").values_list("pk", "version", "serving")
        flushed, flushers = policy.flush_links(row)
        facts = [
            ("Caching", _state(spec)),
            ("Shared by", sharing),
            ("Hit rate", _rate(calls)),
            ("Calls", cells.listed(f"{calls[outcome]:,} {outcome}" for outcome in TONES if outcome in calls)),
            ("When it runs, it flushes", self._links(flushed)),
            ("It is flushed by", self._links(flushers)),
            ("Module", cells.link(row.module, self.url("changelist", module=row.module))),
            ("Source", spec.execution.source or cells.NOTHING),
            ("Allowed roles", cells.listed(spec.security.allowed_roles or ["any"])),
            ("Versions", self._links([(pk, version + " (serving)" * serves) for pk, version, serves in versions])),
        ]
        return Facts(facts, title="As it stands", half=True)

    def _links(self, tools: list[tuple[int, str]]) -> str:
        # Those beyond the limit are only counted, so they need no link.
        shown = [cells.link(name, self.url("change", pk)) for pk, name in tools[:MAX_NAMED]]
        return cells.listed([*shown, *tools[MAX_NAMED:]], MAX_NAMED)


def _calls_of(names: list[str]) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    totals = Rollup.objects.filter(span=ALL_TIME, tenant="", tool__in=names)
    for tool, outcome, calls in totals.values_list("tool", "outcome", "calls"):
        counts[tool][outcome] += calls
    return counts


def _rate(calls: dict[str, int]) -> str:
    rate = hit_rate(calls)
    return cells.NOTHING if rate is None else cells.meter(rate)


def _state(spec: kinds.ToolSpec) -> str:
    if spec.disabled:
        return cells.badge("tool disabled", "bad")
    return cells.badge("on", "good") if spec.cache.enabled else cells.badge("never: writes" if spec.writes else "off")


def _flushes(spec: kinds.ToolSpec) -> str:
    if spec.writes and spec.cache.flush_on is None:
        return "its source" if spec.execution.source else "its module"
    return cells.listed(spec.cache.flush_on or (), 2)


def _lifetime(spec: kinds.ToolSpec) -> str:
    return cells.duration(spec.cache.ttl_seconds) if spec.cache.ttl_seconds else "no expiry"


def _description(spec: kinds.ToolSpec) -> str:
    return spec.description if isinstance(spec.description, str) else spec.description.short
