"""The official conformance suite, through a loopback proxy that adds the token."""

import json
import re
import threading
import time
from contextlib import closing
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.mcp_protocol.node import CONFORMANCE, node
from tests.support.manifests import manifest, tool
from tests.support.mcp_upstream import BLOCKS, McpUpstream
from tests.support.upstream import Upstream

DOCS = Path(__file__).parents[2] / "docs/mcp.md"
CONTENT = {
    "test_simple_text": ["text"],
    "test_image_content": ["image"],
    "test_audio_content": ["audio"],
    "test_embedded_resource": ["resource"],
    "test_multiple_content_types": list(BLOCKS),
}
RICH_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": {"type": "string"}}}},
    "properties": {"name": {"type": "string"}, "address": {"$ref": "#/$defs/address"}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


class Proxy(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        user, headers = self.server.user, {name.title(): value for name, value in self.headers.items()}
        with closing(user.server.send(self.command, "/mcp/modules/suite", body, user.token, headers)) as connection:
            response = connection.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            while chunk := response.read1():
                self.wfile.write(chunk)

    do_GET = do_DELETE = do_POST


def suite_tools(mcp_url, http_url):
    def make(name, execution, **spec):
        return tool(name, execution, module="suite", description="For the conformance suite.", **spec)

    yield manifest("Source", "suite", type="mcp", url=mcp_url)
    for name, kinds in CONTENT.items():
        schema = {"properties": {"kinds": {"type": "array", "default": kinds}}}
        yield make(name, {"type": "mcp", "source": "suite", "tool": "blocks"}, inputSchema=schema)
    for name in ("test_error_handling", "test_tool_with_progress", "test_logging_tool", "test_streaming_elicitation"):
        yield make(name, {"endpoint": f"{http_url}/{name}"})
    mirrored = {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    yield make("test_custom_headers", {"endpoint": http_url}, inputSchema=mirrored)
    yield make("json_schema_2020_12_tool", {"endpoint": http_url}, inputSchema=RICH_SCHEMA)


@pytest.fixture(scope="module")
def proxy_url(memory_gateway):
    with McpUpstream() as fastmcp, Upstream() as upstream, ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        upstream.answer("/test_error_handling", {}, 500)
        # The suite wants three reports of progress, and the gateway gives one a second.
        upstream.answer("/test_tool_with_progress", lambda seen: time.sleep(6) or (200, {}, {}))
        memory_gateway.apply(*suite_tools(fastmcp.url(), upstream.url))
        proxy.user = memory_gateway.user()
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}/mcp"
        proxy.shutdown()


def not_applicable():
    """The first column of the table in the docs, so that the two cannot differ."""
    rows = DOCS.read_text().partition("## Conformance")[2].splitlines()
    return [name for row in rows if row.startswith("| `") for name in re.findall("`(.+?)`", row.split("|")[1])]


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
def test_every_scenario_that_applies_passes(proxy_url, tmp_path, version):
    options = "--url", proxy_url, "--suite", "all", "--spec-version", version, "-o", tmp_path
    done = node(CONFORMANCE, "server", *options, cwd=tmp_path)
    checks = {
        f"{re.fullmatch(r'server-(.+)-20..-..-..T.*', file.parent.name)[1]}:{check['id']}": check
        for file in tmp_path.glob("*/checks.json")
        for check in sorted(json.loads(file.read_text()), key=lambda check: check["status"] == "FAILURE")
    }
    assert checks["tools-call-image:tools-call-image"]["status"] == "SUCCESS", done.stdout + done.stderr
    excused = not_applicable()
    failed = {
        name: check.get("errorMessage")
        for name, check in checks.items()
        if check["status"] == "FAILURE"
        and not any(fnmatchcase(name, each) or fnmatchcase(name, f"{each}:*") for each in excused)
    }
    assert failed == {}
