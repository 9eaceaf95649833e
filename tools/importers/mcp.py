"""Proposes a manifest for each tool that an MCP server lists."""

import asyncio
from typing import Any

from tools.access.context import ExecutionContext
from tools.access.grants import source_context
from tools.connectors.mcp.client import McpSourceClient
from tools.errors import NotFound
from tools.importers.drafts import Destination, Draft, Unsupported, present
from tools.importers.policy import Policy
from tools.values.subschemas import without_defaults

LIST_SECONDS = 60
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


def import_mcp(destination: Destination, policy: Policy) -> Draft:
    if not (destination.stored_source or destination.url):
        raise NotFound(f"Source/{destination.source} does not exist.", "Apply it first, or give --url.")
    security = destination.credential_ref and {"authType": "bearer", "credentialRef": destination.credential_ref}
    draft = Draft(destination, policy, {"type": "mcp", "url": destination.url, "security": security})
    listed = {tool["name"]: tool for tool in asyncio.run(_list_tools(source_context(draft.source)))}
    names = draft.name_tools({name: name for name in listed})
    for name, tool in listed.items():
        annotations = _annotations(tool)
        if "readOnlyHint" not in annotations and draft.is_marked_as_read(names[name], name):
            annotations["readOnlyHint"] = True
        reads = annotations.get("readOnlyHint")
        if policy.read_only and not reads:
            continue
        spec = {
            "description": tool.get("description"),
            "annotations": annotations,
            "inputSchema": without_defaults(tool["inputSchema"]),
            "outputSchema": without_defaults(tool.get("outputSchema")),
            "execution": {"type": "mcp", "source": destination.source, "tool": name},
            "cache": reads and policy.cache("principal"),
        }
        try:
            draft.add_tool(names[name], spec)
        except Unsupported as reason:
            draft.skipped.append((name, str(reason)))
    draft.notes += [f"--read {each} matches no tool that lacks a readOnlyHint." for each in draft.unused_patterns]
    return draft


def _annotations(tool: dict[str, Any]) -> dict[str, Any]:
    given = tool.get("annotations") or {}
    hints = {hint: given[hint] for hint in _HINTS if isinstance(given.get(hint), bool)}
    return present({"title": tool.get("title") or given.get("title")}) | hints


async def _list_tools(context: ExecutionContext) -> list[dict[str, Any]]:
    client = McpSourceClient()
    try:
        return (await client.list_tools(context, LIST_SECONDS))[1]
    finally:
        await client.close()
