"""A tool's cache settings: their form, and what they mean for other tools."""

from fnmatch import fnmatchcase
from typing import Any

from django import forms
from django.db.models import Q
from msgspec.structs import replace

from cachegov.keys.scopes import AUDIENCES, scope_of
from tools.admin.editing import ManifestForm, with_fields
from tools.admin.fields import LinesField
from tools.catalog import registry
from tools.connectors import connector_for
from tools.manifests import kinds
from tools.manifests.parsing import FieldError, dump
from tools.models import Source, Tool


class CacheForm(ManifestForm):
    """It has no field for `isReadOnly`: that declares a POST to be a read, which would let a write be cached."""

    enabled = forms.BooleanField(label="Cache this tool's results", required=False)
    ttlSeconds = forms.IntegerField(
        label="Time to live, in seconds",
        min_value=0,
        help_text="With 0, the source's Cache-Control and Expires apply. If it sends neither, "
        "an entry stays until it is flushed or evicted.",
    )
    scope = forms.ChoiceField(
        label="Who shares an entry",
        choices=[(scope, f"{scope}: {audience}") for scope, audience in AUDIENCES.items()],
        widget=forms.RadioSelect,
        help_text="In every scope, callers share only within one tenant and environment, and only if the source is "
        "told the same about them and the same fields are redacted. An MCP server may also remember each caller, so "
        "only someone who may edit the whole tool can widen an MCP tool's scope.",
    )
    flushOn = LinesField(
        label="When this tool runs, flush",
        help_text="One tool on each line; * is a wildcard. With none, a write flushes every tool of its source.",
    )
    changesNothing = forms.BooleanField(label="It changes nothing that is cached, so flush nothing", required=False)
    flushScope = forms.ChoiceField(
        label="Flush them for", choices=[("all", "every tenant"), ("tenant", "the caller's tenant only")]
    )

    def values_of(self, manifest: kinds.MCPTool) -> dict[str, Any]:
        cache = manifest.spec.cache
        return {
            "enabled": cache.enabled,
            "ttlSeconds": cache.ttl_seconds,
            "scope": scope_of(manifest.spec),
            "flushOn": cache.flush_on,
            "changesNothing": cache.flush_on == (),
            "flushScope": cache.flush_scope,
        }

    def document(self) -> dict[str, Any]:
        assert self.row is not None
        # The scope is written only if it was changed, so that one which was left to its default stays so.
        same_scope = self.cleaned_data["scope"] == self.initial["scope"]
        left_out = ("revision_id", "scope") if same_scope else ("revision_id",)
        values = {name: value for name, value in self.cleaned_data.items() if name not in left_out}
        changes_nothing = values.pop("changesNothing")
        if changes_nothing and values["flushOn"]:
            raise FieldError("spec.cache.flushOn", "name tools here, or say that it changes nothing, but not both.")
        values["flushOn"] = values["flushOn"] or ([] if changes_nothing else None)
        return with_fields(self.row.manifest, "spec.cache", **values)


def widens_session_scope(tool: kinds.ToolSpec, scope: str) -> bool:
    """What an MCP server keeps in a session is in no key, so a wider scope can show it to other principals."""
    return connector_for(tool.execution.type).keeps_sessions and scope not in ("principal", scope_of(tool))


def is_tuning(one: kinds.MCPTool, other: kinds.MCPTool) -> bool:
    """Whether someone who may only tune could turn one tool into the other."""

    def rest(tool: kinds.MCPTool) -> str:
        return dump(
            replace(tool, spec=replace(tool.spec, cache=kinds.Cache(is_read_only=tool.spec.cache.is_read_only)))
        )

    return rest(one) == rest(other) and not widens_session_scope(one.spec, scope_of(other.spec))


def flush_links(row: Tool) -> tuple[list[tuple[int, str]], list[tuple[int, str]]]:
    """The id and name of each tool that a run of this one flushes, and of each whose runs flush this one."""
    source_name = row.manifest.spec.execution.source
    source = Source.objects.filter(name=source_name).first()
    own = registry.Tool.of(row, source)
    near = Q(module=row.module) | Q(links__target=source.address) if source else Q(module=row.module)
    # A tool's source matters here only where it is this one.
    others = {
        each: registry.Tool.of(each, source if each.manifest.spec.execution.source == source_name else None)
        for each in Tool.objects.filter(near | Q(body__contains='"flushOn"')).order_by("name")
    }
    if own.flushes_neighbourhood:
        flushed = [(each.pk, each.name) for each, tool in others.items() if each.serving and _flushes(own, tool)]
    else:
        serving = Tool.objects.filter(serving=True).order_by("name").values_list("pk", "name")
        flushed = [(pk, name) for pk, name in serving if _names(own, name)] if own.spec.cache.flush_on else []
    return flushed, [(each.pk, each.name) for each, tool in others.items() if _flushes(tool, own)]


def _flushes(one: registry.Tool, other: registry.Tool) -> bool:
    if one.neighbourhood in (other.neighbourhood, f"module:{other.module}") and one.flushes_neighbourhood:
        return not other.spec.writes
    return _names(one, other.name)


def _names(tool: registry.Tool, name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in tool.spec.cache.flush_on or ())
