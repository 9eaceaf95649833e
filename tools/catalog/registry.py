"""Tools as workers hold them: joined with their source and plugins, with their schemas compiled."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import jsonschema_rs

from tools.connectors import connector_for
from tools.connectors.base import Connector
from tools.control import topics
from tools.control.state import ControlState
from tools.credentials import Credential
from tools.execution.plugins import Binding
from tools.http import addresses
from tools.identity import templates
from tools.manifests import kinds
from tools.models import Plugin, PluginBinding, Resource, Source
from tools.models import Tool as ToolRow
from tools.values import jsonvalue
from tools.values.schemas import ArgumentSchema, compile_schema

TOOL_REFERENCE = re.compile(r"[A-Za-z0-9_.-]{1,128}(@[A-Za-z0-9_.+-]{1,64})?")


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    version: str
    module: str
    revision: str
    spec: kinds.ToolSpec
    source: kinds.SourceSpec | None
    source_revision: str
    bindings: tuple[Binding, ...] = ()

    @classmethod
    def of(cls, row: Resource, source: Resource | None, bindings: tuple[Binding, ...] = ()) -> "Tool":
        spec = row.manifest_as(kinds.MCPTool).spec
        source_spec, source_revision = (
            (source.manifest_as(kinds.Source).spec, source.revision_id) if source else (None, "")
        )
        return cls(row.name, row.version, row.module, row.revision_id, spec, source_spec, source_revision, bindings)

    @cached_property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    @cached_property
    def connector(self) -> Connector:
        return connector_for(self.spec.execution.type)

    @cached_property
    def arguments(self) -> ArgumentSchema:
        return ArgumentSchema(self.connector.input_schema(self.spec), self.connector.argument_rules(self.spec))

    @cached_property
    def output_validator(self) -> jsonschema_rs.Validator | None:
        return compile_schema(self.spec.output_schema) if self.spec.output_schema else None

    @cached_property
    def mirrors_arguments(self) -> bool:
        """Whether MCP clients may have to repeat some argument in a header."""
        return b'"x-mcp-header"' in jsonvalue.encode(self.spec.input_schema)

    @cached_property
    def plugin_revisions(self) -> str:
        return ",".join(binding.revision for binding in self.bindings)

    @cached_property
    def needs_fresh_decision(self) -> bool:
        return self.spec.security.requires_approval or self.spec.security.data_class == "restricted"

    @cached_property
    def has_source_state(self) -> bool:
        """Whether the key needs facts that only the source can give."""
        return self.source is not None and self.connector.has_source_state(self.source)

    @cached_property
    def neighbourhood(self) -> str:
        """The tools that see the same data, as far as we know: those of its source or, with none, of its module."""
        source = self.spec.execution.source
        return f"source:{source}" if source else f"module:{self.module}"

    @cached_property
    def flushes_neighbourhood(self) -> bool:
        """True for a write of which no operator has said what it changes."""
        unseen = (
            not self.spec.execution.source or self.source is None or not self.connector.sees_every_write(self.source)
        )
        return self.spec.writes and self.spec.cache.flush_on is None and unseen

    @cached_property
    def source_key(self) -> str:
        address = self.connector.own_address(self.spec)
        return self.spec.execution.source or (addresses.origin(address) if address else "")

    @cached_property
    def environments(self) -> Mapping[str, kinds.Environment]:
        """Where the tool exists. An address of its own outside the source has no counterpart beyond production."""
        if self.source is None:
            return {kinds.PRODUCTION: kinds.Environment("")}
        production = {kinds.PRODUCTION: kinds.Environment(self.source.url)}
        address = self.connector.own_address(self.spec)
        if address and not address.startswith(addresses.join(self.source.url, "")):
            return production
        return production | self.source.environments

    def address_slots(self, environment: str) -> list[str]:
        """The identity templates that the gateway fills in its address."""
        in_url = filter(templates.is_slot, templates.slots_in(self.environments[environment].url))
        return sorted({*in_url, *self._endpoint_slots})

    @cached_property
    def _endpoint_slots(self) -> frozenset[str]:
        return self.connector.argument_rules(self.spec).reserved

    def uses_file_credential(self, environment: str) -> bool:
        """Also true when the tool's own credential overrides a source's file credential."""
        source_auth = self.source and (self.environments[environment].security or self.source.security)
        credentials = [Credential.of(auth) for auth in (self.spec.security, source_auth) if auth]
        credentials += [binding.credential for binding in self.bindings]
        return any(credential and credential.from_file for credential in credentials)


async def find_tool(state: ControlState, reference: str) -> Tool | None:
    """The tool that `name` or `name@version` means."""
    tool: Tool | None = state.memo.get(("tool", reference))
    if tool is not None or not TOOL_REFERENCE.fullmatch(reference):
        return tool
    name, _, version = reference.partition("@")
    # One object under both names, so that it is loaded once and has one grant for each caller.
    if version and (serving := await find_tool(state, name)) and serving.version == version:
        return serving
    return (
        await state.load(("tool", reference), partial(_load, reference)) if name in await _tool_names(state) else None
    )


async def _tool_names(state: ControlState) -> frozenset[str]:
    """So that an invented name costs no query."""

    def load(read: set[str]) -> frozenset[str]:
        read.add(topics.CATALOG)
        return frozenset(ToolRow.objects.values_list("name", flat=True))

    names: frozenset[str] | None = state.memo.get("tool names")
    return await state.load_once("tool names", load) if names is None else names


def _load(reference: str, read: set[str]) -> Tool | None:
    name, _, version = reference.partition("@")
    read.add(kinds.address("MCPTool", name))
    row = ToolRow.objects.filter(name=name, **({"version": version} if version else {"serving": True})).first()
    if row is None:
        return None
    source = None
    if source_name := row.manifest.spec.execution.source:
        read.add(kinds.address("Source", source_name))
        source = Source.objects.filter(name=source_name).first()
        if source is None:
            return None
    read.add(topics.links_to(row.address))
    bindings = []
    for binding in PluginBinding.objects.filter(links__target=row.address).order_by("name"):
        wanted = binding.manifest.spec.plugin_ref
        read |= {binding.address, kinds.address("Plugin", wanted.name, wanted.version)}
        plugin = Plugin.objects.filter(name=wanted.name, version=wanted.version).first()
        if plugin is None:
            return None
        bindings.append(
            Binding(binding.manifest.spec, plugin.manifest.spec, f"{binding.revision_id}+{plugin.revision_id}")
        )
    return Tool.of(row, source, tuple(sorted(bindings, key=lambda each: each.spec.priority)))
