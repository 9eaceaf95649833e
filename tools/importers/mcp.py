"""Proposes a manifest for each tool that an MCP server lists."""

from typing import Any

from tools.access import source_context
from tools.connectors.mcp import calls
from tools.errors import NotFound
from tools.importers.drafts import TTL_SECONDS, Destination, Draft, Unsupported, present

LIST_SECONDS = 60
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


def import_mcp(destination: Destination) -> Draft:
    if not (destination.stored_source or destination.url):
        raise NotFound(f"Source/{destination.source} does not exist.", "Apply it first, or give --url.")
    security = destination.credential_ref and {"authType": "bearer", "credentialRef": destination.credential_ref}
    draft = Draft(destination, {"type": "mcp", "url": destination.url, "security": security})
    listed = {tool["name"]: tool for tool in calls.list_tools(source_context(draft.source), LIST_SECONDS)[1]}
    names = draft.name_tools({name: name for name in listed})
    for name, tool in listed.items():
        try:
            draft.add_tool(names[name], _spec(tool, destination.source))
        except Unsupported as reason:
            draft.skipped.append((name, str(reason)))

    # A server does not say which reads a write affects, so each write flushes them all.
    reads = [name for name, manifest in draft.tools.items() if "cache" in manifest["spec"]]
    if reads:
        for manifest in draft.tools.values():
            manifest["spec"].setdefault("cache", {"flushOn": reads})
    return draft


def _spec(tool: dict[str, Any], source: str) -> dict[str, Any]:
    given = tool.get("annotations") or {}
    hints = {hint: given[hint] for hint in _HINTS if isinstance(given.get(hint), bool)}
    return {
        "description": tool.get("description"),
        "annotations": present({"title": tool.get("title") or given.get("title")}) | hints,
        "inputSchema": tool["inputSchema"],
        "outputSchema": tool.get("outputSchema"),
        "execution": {"type": "mcp", "source": source, "tool": tool["name"]},
        "cache": hints.get("readOnlyHint") and {"enabled": True, "ttlSeconds": TTL_SECONDS, "scope": "principal"},
    }
