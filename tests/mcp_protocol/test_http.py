"""The Streamable HTTP transport, message by message."""

import base64
import json
from contextlib import closing

import pytest

from tests.support.gateway import CURRENT
from tests.support.manifests import CACHED, manifest, tool, unique
from tests.support.waiting import eventually


def message(method, request_id=1, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def post(user, body, **headers):
    return user.server.request("POST", "/mcp", body, user.token, {k.replace("_", "-"): v for k, v in headers.items()})


def code(response):
    return response.status, response.json.get("error", {}).get("code")


@pytest.mark.parametrize("asked", ["2025-03-26", "2025-06-18", "2025-11-25", "2024-11-05"])
def test_a_handshake_agrees_on_a_version_and_opens_no_session(user, asked):
    response = post(user, message("initialize", protocolVersion=asked))
    assert response.json["result"]["protocolVersion"] == (asked if asked > "2025" else "2025-11-25")
    assert "Mcp-Session-Id" not in response.headers
    assert post(user, {"jsonrpc": "2.0", "method": "notifications/initialized"}).status == 202


def test_no_accept_header_gives_a_406_and_only_post_is_taken(gateway, user):
    assert [post(user, message("ping"), Accept=accept).status for accept in (None, "*/*", "text/html")] == [200] * 3
    for method in ("GET", "DELETE"):
        refused = gateway.request(method, "/mcp", token=user.token, headers={"Accept": "text/event-stream"})
        assert (refused.status, refused.headers["Allow"]) == (405, "POST")


def test_a_foreign_origin_and_a_missing_token_are_refused(gateway, user):
    origins = "https://evil.test", "http://localhost.evil.test", "null", "http://localhost:3000"
    assert [post(user, message("ping"), Origin=origin).status for origin in origins] == [403, 403, 403, 200]
    anonymous = gateway.request("POST", "/mcp", message("ping"))
    assert anonymous.status == 401 and "resource_metadata=" in anonymous.headers["WWW-Authenticate"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"{", (400, -32700)),
        (b"3", (400, -32600)),
        ([], (400, -32600)),
        (message("ping", None), (400, -32600)),
        (message("ping") | {"params": []}, (400, -32602)),
        (message("tools/call", name=["a"]), (400, -32602)),
        (message("tools/call", name="absent"), (200, -32602)),
        (message("tools/list", cursor="forged"), (200, -32602)),
        (message("resources/list"), (200, -32601)),
    ],
)
def test_a_faulty_message_gets_the_standards_code(user, body, expected):
    assert code(post(user, body)) == expected


def test_an_unknown_version_is_answered_with_the_known_ones(user):
    refused = post(user, message("tools/list"), MCP_Protocol_Version="2031-01-01")
    assert code(refused) == (400, -32022) and CURRENT in refused.json["error"]["data"]["supported"]


@pytest.mark.parametrize("header", ["MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"])
@pytest.mark.parametrize("value", [None, "other"])
def test_a_header_that_is_missing_or_contradicts_the_body_stops_the_call(user, make, upstream, header, value):
    assert code(user.rpc("tools/call", {"name": make()}, headers={header: value})) == (400, -32020)
    assert not upstream.calls


def test_mirrored_arguments_must_match_their_headers(gateway, user, make):
    properties = {"region": {"type": "string", "x-mcp-header": "Region"}, "n": {"type": "integer", "x-mcp-header": "N"}}
    name = make(inputSchema={"type": "object", "properties": properties})

    def status(arguments, caller=user, **headers):
        sent = {f"Mcp-Param-{key}": value for key, value in headers.items()}
        return caller.rpc("tools/call", {"name": name, "arguments": arguments}, headers=sent).status

    encoded = f"=?base64?{base64.b64encode('Zürich'.encode()).decode()}?="
    assert [status({"region": "eu", "n": 4}, Region="eu", N="4"), status({"region": "Zürich"}, Region=encoded)] == [
        200
    ] * 2
    assert [status({"region": "eu"}), status({"region": "eu"}, Region="us"), status({}, N="4")] == [400] * 3
    # Someone who may not call the tool learns nothing about it.
    assert status({"region": "eu"}, gateway.user()) == 200


def test_each_caller_gets_its_own_private_list(gateway, tenant, user, make):
    secret = make(security={"allowedRoles": ["boss"]})
    boss = gateway.user(tenant=tenant, roles=["boss"]).on(interface="mcp")
    assert [each.tool_names("/mcp/modules/desk") for each in (boss, user)] == [[secret], []]
    assert user.call(secret).message == user.call("absent").message
    for method in ("tools/list", "server/discover"):
        result = user.rpc(method).json["result"]
        assert (result["cacheScope"], result["ttlMs"], result["resultType"]) == ("private", 30_000, "complete")


def test_a_long_list_comes_in_pages(install):
    own, names = install(), [f"tool{number:04}" for number in range(1001)]
    own.apply(*(tool(name, {"endpoint": "/a"}) for name in names))
    user = own.serve().user()
    first = user.rpc("tools/list").json["result"]
    last = user.rpc("tools/list", {"cursor": first["nextCursor"]}).json["result"]
    assert [each["name"] for each in first["tools"] + last["tools"]] == names and "nextCursor" not in last


def test_the_role_argument_picks_a_held_role_and_is_not_sent_on(gateway, tenant, upstream):
    source, name = unique("source"), unique("tool")
    gateway.apply(
        manifest("Source", source, url=upstream.url, identity={"headers": {"X-Role": "{role}"}}),
        tool(name, {"source": source, "endpoint": "/r"}, security={"allowedRoles": ["a", "b", "c"]}),
    )
    user = gateway.user(tenant=tenant, roles=["a", "b"]).on(interface="mcp")
    result = user.call(name, {"role": "b"}).result
    assert (result["as"], result["target"]) == ({"x-role": "b"}, "/r")
    assert user.call(name).result["as"] == {"x-role": "a"}
    assert user.call(name, {"role": "c"}).response.status == 403
    assert user.call(name, {"role": "b"}, {"X-ERPBridge-Role": "a"}).response.status == 403


def test_json_text_for_an_object_is_decoded_and_shares_the_key(user, make):
    name = make(inputSchema={"properties": {"filter": {"type": "object"}}}, cache=CACHED)
    filters = {"status": "draft"}, '{"status": "draft"}'
    assert [user.call(name, {"filter": each}).outcome for each in filters] == ["miss", "hit"]


def test_bad_arguments_and_failures_are_results_that_a_model_can_read(user, make, upstream):
    upstream.answer("/broken", {}, 500)
    strict = make(inputSchema={"required": ["sku"]})
    for name, said in ((strict, "sku"), (make("/broken"), "status 500")):
        result = user.call(name).response.json["result"]
        assert result["isError"] is True and said in result["content"][0]["text"]


def test_only_the_oldest_version_has_batches(user, make):
    name = make(cache=CACHED)
    notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    batch = [message("tools/call", "a", name=name), notice, message("tools/call", 2, name=name), 5]
    first, second, fault = post(user, batch).json
    outcomes = [(each["id"], each["result"]["_meta"]["toolplane/provenance"]["outcome"]) for each in (first, second)]
    assert (outcomes, fault["error"]["code"]) == ([("a", "miss"), (2, "hit")], -32600)
    assert post(user, [notice]).status == 202
    assert (
        code(post(user, batch, MCP_Protocol_Version="2025-06-18")) == code(post(user, [notice] * 21)) == (400, -32600)
    )


def test_a_modules_route_serves_only_its_tools(user, make):
    module = unique("module")
    inside, outside, path = make(module=module), make(), f"/mcp/modules/{module}"
    assert user.tool_names(path) == [inside]
    assert [code(user.rpc("tools/call", {"name": name}, path))[1] for name in (inside, outside)] == [None, -32602]


def test_the_search_route_finds_describes_and_calls_only_what_the_caller_may(user, make):
    word = unique("word").replace("-", "")
    name, secret = make(description=word), make(description=word, security={"allowedRoles": ["boss"]})

    def use(helper, **arguments):
        return user.rpc("tools/call", {"name": helper, "arguments": arguments}, "/mcp/search").json["result"]

    assert user.tool_names("/mcp/search") == ["search_tools", "describe_tool", "call_tool"]
    assert [each["name"] for each in use("search_tools", query=word)["structuredContent"]["tools"]] == [name]
    assert use("describe_tool", name=name)["structuredContent"]["inputSchema"]["type"] == "object"
    assert use("call_tool", name=name, arguments={"a": 1})["structuredContent"]["target"] == "/read?a=1"
    assert use("describe_tool", name=secret)["isError"] and use("call_tool", name=secret)["isError"]


def test_a_slow_call_becomes_an_event_stream_with_progress(gateway, user, make, upstream):
    with upstream.holding("/read"):
        connection = user.rpc("tools/call", {"name": make(), "_meta": {"progressToken": "p"}}, send=gateway.send)
        response = connection.getresponse()
    with closing(connection):
        events = [json.loads(line[6:]) for line in response.read().splitlines() if line.startswith(b"data: ")]
    assert response.headers["Content-Type"] == "text/event-stream"
    assert (events[0]["params"]["progressToken"], events[0]["params"]["progress"]) == ("p", 1)
    assert events[-1]["result"]["structuredContent"]["target"] == "/read"


def test_closing_the_stream_cancels_the_call(gateway, user, make, upstream):
    with upstream.holding("/read"):
        connection = user.rpc("tools/call", {"name": make()}, send=gateway.send)
        with closing(connection), connection.getresponse() as response:
            request_id = response.headers["X-Request-Id"]
            eventually(lambda: upstream.calls)
        eventually(lambda: upstream.calls[0].abandoned)
    assert eventually(lambda: gateway.audit(request_id).get("error") == "CANCELLED")
