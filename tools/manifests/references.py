"""How manifests name each other, and the rules that span two of them."""

from collections.abc import Mapping
from typing import Any

from tools.connectors import connector_for
from tools.identity.callers import RESERVED_PREFIXES
from tools.manifests import kinds
from tools.manifests.kinds import address
from tools.manifests.parsing import FieldError


def references(manifest: kinds.Manifest) -> dict[str, str]:
    """The address of each resource that `manifest` names, and the field that names it."""
    match manifest:
        case kinds.Group(spec=spec):
            return {address("Tenant", spec.tenant): "spec.tenant"}
        case kinds.Principal(spec=principal):
            groups = {address("Group", group): "spec.groups" for group in principal.groups}
            return {address("Tenant", principal.tenant): "spec.tenant", **groups}
        case kinds.Approval(spec=approval):
            return {
                address("Principal", approval.principal): "spec.principal",
                address("MCPTool", approval.tool): "spec.tool",
            }
        case kinds.IdentityProvider(spec=provider):
            return {address("Tenant", tenant): "spec.tenants" for tenant in provider.tenants}
        case kinds.MCPTool(spec=tool) if tool.execution.source:
            return {address("Source", tool.execution.source): "spec.execution.source"}
        case kinds.PluginBinding(spec=binding):
            return {
                address("Plugin", binding.plugin_ref.name, binding.plugin_ref.version): "spec.pluginRef",
                address("MCPTool", binding.tool_ref.name, binding.tool_ref.version): "spec.toolRef",
            }
    return {}


def check_references(manifest: kinds.Manifest, world: Mapping[str, Any]) -> None:
    """`world` maps addresses to manifests; a tool is also under its bare name."""
    for target, path in references(manifest).items():
        if target not in world and not is_implicit(target):
            raise FieldError(path, f"{target} does not exist.")
    match manifest:
        case kinds.Principal(spec=principal):
            for group in principal.groups:
                if world[address("Group", group)].spec.tenant != principal.tenant:
                    raise FieldError("spec.groups", f"the group {group} belongs to another tenant.")
        case kinds.IdentityProvider(spec=provider):
            for other in world.values():
                rival = isinstance(other, kinds.IdentityProvider) and other.name != manifest.name
                if rival and (other.spec.issuer, other.spec.audience) == (provider.issuer, provider.audience):
                    raise FieldError("spec.issuer", f"{other.address} has the same issuer and audience.")
        case kinds.MCPTool(spec=tool) if tool.execution.source:
            source = world[address("Source", tool.execution.source)].spec
            if source.type != tool.execution.type:
                raise FieldError("spec.execution.type", f"must be {source.type}, like {tool.execution.source}.")
            connector_for(source.type).check_pair(tool, source)
        case kinds.PluginBinding(spec=binding) if binding.phase == "raw_response":
            bound = world[address("MCPTool", binding.tool_ref.name, binding.tool_ref.version)].spec.execution
            if not connector_for(bound.type).runs_raw_plugins:
                raise FieldError("spec.phase", f"raw_response does not apply to execution.type {bound.type}.")


def is_implicit(target: str) -> bool:
    """The default tenant, and principals that an identity provider vouches for, need no manifest."""
    kind, _, name = target.partition("/")
    return target == address("Tenant", kinds.DEFAULT_TENANT) or (
        kind == "Principal" and name.startswith(RESERVED_PREFIXES)
    )
