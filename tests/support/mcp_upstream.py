"""A FastMCP server that knows nothing of the gateway, in a process of its own."""

import asyncio
import base64
import json
import subprocess
import sys
import urllib.request
from collections import Counter, defaultdict
from typing import Annotated

from tests.support.servers import free_port, is_listening
from tests.support.waiting import eventually

DATA = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
BLOCKS = {
    "text": {"type": "text", "text": "Plain words.", "annotations": {"audience": ["user"]}},
    "image": {"type": "image", "data": DATA, "mimeType": "image/png"},
    "audio": {"type": "audio", "data": DATA, "mimeType": "audio/wav"},
    "link": {"type": "resource_link", "uri": "test://report", "name": "report"},
    "resource": {"type": "resource", "resource": {"uri": "test://note", "mimeType": "text/plain", "text": "A note."}},
    "blob": {"type": "resource", "resource": {"uri": "test://file", "blob": DATA}},
}


class McpUpstream:
    """`/mcp` speaks both protocol styles. `/handshake` speaks only the older one, with sessions."""

    def __init__(self):
        self.port = free_port()
        self.start()

    def url(self, style="current"):
        return f"http://127.0.0.1:{self.port}/{'mcp' if style == 'current' else style}"

    def start(self):
        self.process = subprocess.Popen([sys.executable, "-m", __name__, str(self.port)], stderr=subprocess.DEVNULL)
        eventually(lambda: is_listening(self.port) or self.process.poll() is not None, 90)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def count(self, event):
        return self._control(f"count/{event}")

    def release(self, label):
        self._control(f"release/{label}")

    def _control(self, path):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url(path)) as reply:
            return json.load(reply)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


def _build(counts, gates):
    from fastmcp import FastMCP
    from fastmcp.exceptions import ToolError
    from fastmcp.server.dependencies import get_http_request
    from fastmcp.tools import ToolResult
    from mcp_types import ContentBlock
    from pydantic import Field, TypeAdapter

    server = FastMCP("sample", list_page_size=4)
    reads = server.tool(annotations={"readOnlyHint": True})
    baskets = defaultdict(list)

    @reads
    async def orders(label: str = "", hold: bool = False) -> dict:
        """List the tenant's orders."""
        counts[label] += 1
        serial, headers = counts[label], get_http_request().headers
        try:
            if hold:
                await gates[label].wait()
        except asyncio.CancelledError:
            counts[f"cancelled-{label}"] += 1
            raise
        return {"tenant": headers.get("x-tenant"), "serial": serial, "headers": dict(headers)}

    @server.tool
    def add_to_basket(item: str) -> list[str]:
        basket = baskets[get_http_request().headers.get("mcp-session-id")]
        basket.append(item)
        return basket

    @reads
    def fails_once(label: str) -> dict:
        counts[label] += 1
        if counts[label] == 1:
            raise ToolError("The ledger is locked.")
        return {"done": True}

    @reads
    def blocks(kinds: list[str]) -> ToolResult:
        return ToolResult(content=[TypeAdapter(ContentBlock).validate_python(BLOCKS[kind]) for kind in kinds])

    @reads
    def echo(value: dict) -> dict:
        return value

    @reads
    def echo_text(text: str) -> str:
        return text

    @reads
    def in_region(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> dict:
        return {"header": get_http_request().headers.get("mcp-param-region")}

    return server.http_app()


def _serve(port):
    import uvicorn
    from starlette.responses import JSONResponse

    counts, gates = Counter(), defaultdict(asyncio.Event)
    inner = _build(counts, gates)

    async def application(scope, receive, send):
        action, _, name = scope.get("path", "")[1:].partition("/")
        if action == "release":
            gates[name].set()
        if action in ("count", "release"):
            return await JSONResponse(counts[name])(scope, receive, send)
        if action == "handshake":
            headers = dict(scope["headers"])
            if headers.get(b"mcp-protocol-version", b"") >= b"2026":
                return await JSONResponse({}, 400)(scope, receive, send)
            counts[f"{scope['method']}-{headers.get(b'x-tenant', b'').decode()}"] += 1
            scope = scope | {"path": "/mcp", "raw_path": b"/mcp"}
        await inner(scope, receive, send)

    uvicorn.run(application, host="127.0.0.1", port=port, log_level="critical")


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
