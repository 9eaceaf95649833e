"""Who shares an entry."""

from tools.connectors import connector_for
from tools.identity.callers import Caller
from tools.manifests.kinds import Scope, ToolSpec
from tools.values import jsonvalue

AUDIENCES: dict[Scope, str] = {
    "shared": "every caller who may use the tool",
    "role": "callers who act in the same role (a caller with no role shares with nobody)",
    "group": "callers who are in exactly the same groups (a caller with no group shares with nobody)",
    "principal": "only the principal who made the call",
}


def scope_of(tool: ToolSpec) -> Scope:
    if tool.cache.scope:
        return tool.cache.scope
    if connector_for(tool.execution.type).keeps_sessions:
        # We cannot see what an upstream server remembers about each of its clients.
        return "principal"
    return "shared" if tool.cache.is_read_only else "role"


def subject_of(scope: Scope, caller: Caller, role: str | None) -> str:
    """The prefixes keep a role apart from a principal of the same name."""
    if scope == "shared":
        return ""
    if scope == "role" and role is not None:
        return f"role:{role}"
    if scope == "group" and caller.groups:
        return f"groups:{jsonvalue.as_text(caller.groups)}"
    # A JWT's rights change with no edit of ours, and so with no new policy version.
    return f"principal:{caller.principal}#{caller.rights[:12]}"
