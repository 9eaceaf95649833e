"""The official clients, in both protocol styles."""

import asyncio
import json

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from tests.mcp_protocol.node import FOLDER, node
from tests.support.gateway import BIN, CURRENT
from tests.support.manifests import CACHED


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize(("mode", "version"), [("auto", CURRENT), ("legacy", "2025-11-25")])
def test_the_python_client_lists_and_calls(gateway, user, make, upstream, transport, mode, version):
    upstream.answer("/rows", [1, 2])
    name, rows = make(cache=CACHED, outputSchema={"type": "object"}), make("/rows", outputSchema={"type": "array"})
    environment = gateway.installation.environment | {"TOOLPLANE_TOKEN": user.token}

    async def visit():
        async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {user.token}"}, trust_env=False) as http:
            if transport == "http":
                streams = streamable_http_client(f"{gateway.url}/mcp/modules/desk", http_client=http)
            else:
                streams = stdio_client(
                    StdioServerParameters(
                        command=str(BIN / "toolplane"), args=["stdio", "--module", "desk"], env=environment
                    )
                )
            async with Client(streams, mode=mode) as client:
                assert client.protocol_version == version
                assert {name, rows} == {each.name for each in (await client.list_tools()).tools}
                return [await client.call_tool(each, {"a": 1}) for each in (name, name, rows)]

    miss, hit, listed = asyncio.run(visit())
    assert [each.meta["toolplane/provenance"]["outcome"] for each in (miss, hit)] == ["miss", "hit"]
    assert (hit.structured_content["target"], listed.content[0].text) == ("/read?a=1", "[1,2]")


@pytest.mark.parametrize(
    ("flavour", "version"), [("current", CURRENT), ("default", "2025-11-25"), ("sdk-1", "2025-11-25")]
)
def test_the_typescript_client_lists_and_calls(gateway, user, make, flavour, version):
    name = make(cache=CACHED)
    done = node(FOLDER / "client.mjs", flavour, f"{gateway.url}/mcp/modules/desk", user.token, name)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert (seen["version"], seen["names"]) == (version, [name])
    assert [each["_meta"]["toolplane/provenance"]["outcome"] for each in seen["results"]] == ["miss", "hit"]
    assert seen["results"][1]["structuredContent"]["target"] == "/read?a=1"
