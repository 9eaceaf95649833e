"""Input nested beyond any stack, wherever a parser meets it. A worker that crashed would be silently replaced."""

import base64
import json

import pytest

from tests.support.manifests import tool, unique

DEEP = {"arrays": b"[" * 400_000, "objects": b'{"a":' * 150_000}
MANIFESTS = "/apis/erpbridge.io/v1/tools"
shapes = pytest.mark.parametrize("deep", DEEP.values(), ids=DEEP)


@shapes
@pytest.mark.parametrize("path", ["/mcp", "/api/tools/invoke", "/api/auth/tokens", MANIFESTS])
def test_a_deep_body_is_refused(memory_gateway, path, deep):
    response = memory_gateway.admin("POST", path, deep)
    assert (response.status, b"nest" in response.body) == (400, True)


@shapes
@pytest.mark.parametrize("part", [0, 1], ids=["header", "claims"])
def test_a_deep_jwt_is_refused(memory_gateway, part, deep):
    parts = [json.dumps({"alg": "RS256"}).encode(), b"{}", b"signature"]
    parts[part] = deep[:12_000]
    token = b".".join(base64.urlsafe_b64encode(each).rstrip(b"=") for each in parts).decode()
    assert memory_gateway.request("GET", "/api/tools", token=token).status == 401


@shapes
def test_deep_text_for_a_structured_argument_is_refused(memory_gateway, upstream, deep):
    name, schema = unique("tool"), {"properties": {"filter": {"type": "object"}}}
    memory_gateway.apply(tool(name, {"endpoint": upstream.url}, inputSchema=schema))
    answer = memory_gateway.user().call(name, {"filter": deep[:500_000].decode()})
    assert (answer.error, upstream.calls) == ("VALIDATION_FAILED", [])


@shapes
def test_a_deep_reply_is_an_error(memory_gateway, upstream, deep):
    name = unique("tool")
    upstream.answer("/deep", lambda seen: (200, {"Content-Type": "application/json"}, deep))
    memory_gateway.apply(tool(name, {"endpoint": upstream.url + "/deep"}))
    assert "nested more than 256" in memory_gateway.user().call(name).message
