"""May this caller call this tool, as which role, and in what context?"""

import time
from functools import lru_cache

from django.conf import settings
from msgspec import Struct
from msgspec.structs import replace

from tools.access.context import ExecutionContext
from tools.catalog.registry import Tool, find_tool
from tools.control.state import ControlState
from tools.credentials import Credential
from tools.errors import AuthorizationDenied, ToolNotFound
from tools.identity.callers import Caller, Login
from tools.identity.templates import fill_address, render, render_segment
from tools.manifests import kinds


class Grant(Struct, frozen=True, eq=False, gc=False):
    caller: Caller
    tool: Tool
    role: str | None
    context: ExecutionContext
    region: str
    credential_version: str
    # Calls with the same one share the limits on running and waiting.
    source_key: str

    @property
    def view(self) -> tuple[object, ...]:
        """What decides which data the caller may see. A result made under one view is not given under another."""
        context = self.context
        identity = context.headers, context.database_role, context.settings, context.slots
        return self.caller.tenant, identity, context.redactions


async def authorize(state: ControlState, login: Login, caller: Caller, name: str, role: str | None) -> Grant:
    """`caller` is what `login` resolved to under the current read window."""
    # Before the tool is looked up, so that the refusal says nothing about it.
    if role is not None and role not in caller.roles:
        raise AuthorizationDenied("The caller does not hold the role that the request names.")
    tool = await find_tool(state, name)
    if tool is not None and tool.needs_fresh_decision:
        await state.sync(0)
        caller, tool = await login.caller(state, fresh=True), await find_tool(state, name)
    if tool is None or (tool.spec.security.requires_approval and not is_approved(caller, tool.name)):
        raise ToolNotFound
    return _grant(caller, tool, role)


def is_approved(caller: Caller, tool_name: str) -> bool:
    return caller.approvals.get(tool_name, 0) > time.time()


def may_call(caller: Caller, tool: Tool) -> bool:
    approved = not tool.spec.security.requires_approval or is_approved(caller, tool.name)
    return approved and is_open_to(tool, caller.tenant, caller.environment, caller.roles)


def is_open_to(tool: Tool, tenant: str, environment: str, roles: tuple[str, ...]) -> bool:
    """Every rule but approval, which also depends on the time."""
    security = tool.spec.security
    return (
        not tool.spec.disabled
        and environment in tool.environments
        and (not security.tenants or tenant in security.tenants)
        and (not security.allowed_roles or any(role in security.allowed_roles for role in roles))
    )


def source_context(source: kinds.SourceSpec, environment: str = kinds.PRODUCTION) -> ExecutionContext:
    """For the gateway's own calls to a source, made for no caller: checks and imports."""
    place = source.environments.get(environment, kinds.Environment(source.url))
    return ExecutionContext(place.url, Credential.of(place.security or source.security))


@lru_cache(maxsize=settings.MAX_REMEMBERED_GRANTS)
def _grant(caller: Caller, tool: Tool, named_role: str | None) -> Grant:
    roles = caller.roles if named_role is None else (named_role,) * (named_role in caller.roles)
    if not is_open_to(tool, caller.tenant, caller.environment, roles):
        raise ToolNotFound
    security = tool.spec.security
    role = next((role for role in roles if not security.allowed_roles or role in security.allowed_roles), None)
    source = tool.source or kinds.SourceSpec("")
    place = tool.environments[caller.environment]
    source_auth = place.security or source.security
    identity = source.identity
    outline = ExecutionContext(
        target=place.url if tool.source else settings.ERP_BASE_URL or "",
        credential=Credential.of(security if security.credential_ref or security.auth_type == "none" else source_auth),
        headers=tuple(sorted(identity.headers.items())),
        database_role=identity.role,
        settings=tuple(sorted(identity.settings.items())),
        redactions=tuple(sorted({rule.field for rule in security.redact if role not in rule.except_roles})),
        slots=tuple((slot, "") for slot in tool.address_slots(caller.environment)),
    )
    context = _filled_in(outline, caller, role)
    held = [each.version for each in (context.credential, *(binding.credential for binding in tool.bindings)) if each]
    versions = "/".join(filter(None, [source_auth.credential_version, security.credential_version, *held]))
    return Grant(
        caller,
        tool,
        role,
        context,
        place.region or source.region or "",
        versions,
        f"{tool.source_key}/{caller.environment}",
    )


@lru_cache(maxsize=8192)
def _filled_in(outline: ExecutionContext, caller: Caller, role: str | None) -> ExecutionContext:
    """Renders the identity templates. A caller's grants for the tools of one source mostly share the result."""
    slots = {slot: render_segment(slot, caller, role) for slot, _ in outline.slots}
    return replace(
        outline,
        target=fill_address(outline.target, slots),
        slots=tuple(slots.items()),
        headers=tuple((name, render(template, caller, role)) for name, template in outline.headers),
        database_role=outline.database_role and render(outline.database_role, caller, role),
        settings=tuple((name, render(template, caller, role)) for name, template in outline.settings),
    )
