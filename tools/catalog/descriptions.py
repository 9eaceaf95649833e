"""Every serving tool, described as discovery shows it."""

import re
import secrets
from dataclasses import dataclass
from typing import Any

from tools.catalog.registry import Tool
from tools.control import topics
from tools.control.state import ControlState
from tools.identity.templates import needed_slots
from tools.manifests import kinds
from tools.models import Resource
from tools.values import jsonvalue


@dataclass(frozen=True, slots=True, eq=False)
class Catalog:
    version: str
    # By name.
    tools: list[Tool]


async def current_catalog(state: ControlState) -> Catalog:
    return await state.recall(topics.CATALOG, _load)


def identity_needs(tool: Tool, environment: str) -> frozenset[str]:
    in_address = [f"{{{slot}}}" for slot in tool.address_slots(environment)]
    return needed_slots(in_address + (tool.source.identity.templates if tool.source else []))


def describe(tool: Tool, *, any_output: bool = True) -> dict[str, Any]:
    """An MCP tool definition. Before 2026-07-28, an output schema could describe only an object."""
    spec = tool.spec
    hints = jsonvalue.restore(jsonvalue.encode(spec.annotations))
    details = {"version": tool.version, "module": tool.module, "routing": spec.routing, "lifecycle": spec.lifecycle}
    definition = {
        "name": tool.name,
        "title": spec.annotations.title,
        "description": description_text(spec.description),
        "inputSchema": tool.connector.input_schema(spec),
        "annotations": {"readOnlyHint": not spec.writes, **hints},
        "_meta": {"toolplane/tool": {key: value for key, value in details.items() if value}},
    }
    # A redacted result no longer fits the schema, and clients would reject it.
    if spec.output_schema and not spec.security.redact and (any_output or spec.output_schema.get("type") == "object"):
        definition["outputSchema"] = spec.output_schema
    return {key: value for key, value in definition.items() if value is not None}


def description_text(description: str | kinds.Description) -> str:
    if isinstance(description, str):
        return description
    sections = {"When to use": description.when_to_use, "When not to use": description.when_not_to_use}
    lines = [description.short]
    for title, items in (sections | {"Examples": description.examples}).items():
        if items:
            lines.append(f"{title}: {items if isinstance(items, str) else '; '.join(map(jsonvalue.as_text, items))}")
    return "\n".join(filter(None, lines))


def relevance(tool: Tool, words: list[str]) -> int:
    """0 unless every word is found. A word in the name counts most."""
    name = tool.name.lower()
    signals = jsonvalue.as_text((tool.spec.routing or {}).get("signals", ""))
    rest = (
        f"{tool.module} {tool.spec.annotations.title or ''} {description_text(tool.spec.description)} {signals}".lower()
    )
    scores = [3 if word in name else word in rest for word in words]
    return sum(scores) if all(scores) else 0


def search_words(query: str) -> list[str]:
    return re.findall(r"[^\W_]+", query.lower())[:16]


def load_tools(*, only_serving: bool) -> list[Tool]:
    """By name, and without their plugins."""
    rows = list(Resource.objects.filter(kind__in=["Source", "MCPTool"]))
    sources = {row.name: row for row in rows if row.kind == "Source"}
    wanted = (row for row in rows if row.kind == "MCPTool" and (row.serving or not only_serving))
    tools = [Tool.of(row, sources.get(row.manifest_as(kinds.MCPTool).spec.execution.source or "")) for row in wanted]
    return sorted(tools, key=lambda tool: tool.name)


def _load(read: set[str]) -> Catalog:
    read.add(topics.CATALOG)
    return Catalog(secrets.token_hex(8), load_tools(only_serving=True))
