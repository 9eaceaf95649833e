"""Calls one MCP server."""

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tools.access.context import ExecutionContext
from tools.connectors.base import Call, Finding, SourceClient, SourceResult
from tools.errors import GatewayError
from tools.manifests.kinds import SourceSpec

if TYPE_CHECKING:
    from tools.connectors.mcp.calls import Server

INSPECT_SECONDS = 15


class McpSourceClient(SourceClient):
    def __init__(self) -> None:
        self._server: Server | None = None

    async def run(self, call: Call) -> SourceResult:
        return await (await self._opened()).call_tool(call)

    async def list_tools(self, context: ExecutionContext, seconds: float) -> tuple[str, list[dict[str, Any]]]:
        """The protocol version agreed on, and every tool."""
        return await (await self._opened()).list_tools(context, seconds)

    async def inspect(self, name: str, source: SourceSpec, context: ExecutionContext) -> list[Finding]:
        try:
            version, tools = await self.list_tools(context, INSPECT_SECONDS)
        except GatewayError as error:
            return [Finding("error", "connection", error.message)]
        return [Finding("ok", "connection", f"It speaks MCP {version}, and lists {len(tools)} tools.")]

    async def close(self) -> None:
        if self._server:
            await self._server.close()

    async def _opened(self) -> "Server":
        if self._server is None:
            # The SDK takes about a second to import, for which the event loop must not stop.
            calls = await asyncio.to_thread(import_module, "tools.connectors.mcp.calls")
            self._server = self._server or calls.Server()
        return self._server
