"""A FastMCP server behind the gateway."""

import json
from decimal import Decimal

import pytest

from tests.conftest import UPSTREAM_SECRET
from tests.support.manifests import CACHED, SHARED, manifest, tool, unique
from tests.support.mcp_upstream import BLOCKS, McpUpstream
from tests.support.redaction import RULES, staff_record
from tests.support.servers import free_port
from tests.support.waiting import at_once, eventually, in_background
from tools.connectors.mcp import wire
from tools.connectors.mcp.sessions import Sessions
from tools.errors import Overloaded
from tools.values.subschemas import without_defaults

STYLES = pytest.mark.parametrize("style", ["current", "handshake"])
READ = {"readOnlyHint": True}


@pytest.fixture
def gateway(memory_gateway):
    return memory_gateway


def add_source(gateway, url, **spec):
    name = unique("source")
    gateway.apply(manifest("Source", name, type="mcp", url=url, identity={"headers": {"X-Tenant": "{tenant}"}}, **spec))
    return name


def add_tool(gateway, source, upstream_name, execution=None, annotations=READ, **spec):
    name, own = unique("tool"), {"type": "mcp", "source": source, "tool": upstream_name, **(execution or {})}
    gateway.apply(tool(name, own, annotations=annotations, **spec))
    return name


@pytest.fixture
def make(gateway, fastmcp):
    def make_tool(upstream_name, style="current", **spec):
        return add_tool(gateway, add_source(gateway, fastmcp.url(style)), upstream_name, **spec)

    return make_tool


@pytest.fixture
def scripted(gateway, upstream):
    """A tool whose server answers each call with what a function gives: (status, headers, members or bytes)."""

    def make_tool(answer, **spec):
        def route(seen):
            found = {"supportedVersions": ["2026-07-28"], "capabilities": {}, "ttlMs": 0, "cacheScope": "private"}
            is_call = seen.json["method"] == "tools/call"
            status, headers, body = (
                answer(seen) if is_call else (200, {}, {"result": found | {"resultType": "complete"}})
            )
            return status, headers, {"jsonrpc": "2.0", "id": seen.json["id"], **body} if type(body) is dict else body

        upstream.answer("/mcp", route)
        return add_tool(gateway, add_source(gateway, f"{upstream.url}/mcp"), "any", **spec)

    return make_tool


def calls_of(upstream):
    return [seen for seen in upstream.seen("/mcp") if seen.json["method"] == "tools/call"]


def complete(**members):
    return {"result": {"resultType": "complete", "content": [], **members}}


@STYLES
def test_an_imported_server_is_cached_for_each_principal_and_flushed_by_its_writes(gateway, fastmcp, style):
    source, prefix = add_source(gateway, fastmcp.url(style)), unique("p") + "_"
    options = "--source", source, "--module", "shop", "--prefix", prefix, "--ttl", "60"
    printed = gateway.installation.json("import", "mcp", *options)
    specs = {each["spec"]["execution"]["tool"]: each["spec"] for each in printed}
    assert len(specs) == 7
    assert specs["orders"]["cache"] == {"enabled": True, "ttlSeconds": 60, "scope": "principal"}
    assert "cache" not in specs["add_to_basket"]
    gateway.installation.apply(*printed)

    alice, bob = (gateway.user(roles=["shop"]).on(interface="mcp") for _ in "ab")
    assert [user.call(f"{prefix}orders").outcome for user in (alice, alice, bob)] == ["miss", "hit", "miss"]
    assert alice.call(f"{prefix}add_to_basket", {"item": "pump"}).provenance["reason"] == "write"
    assert alice.call(f"{prefix}orders").outcome == "miss"
    assert alice.on(interface="rest").call(f"{prefix}in_region", {"region": "eu"}).result["structuredContent"] == {
        "header": "eu"
    }


@STYLES
def test_equal_calls_are_coalesced_within_a_tenant_and_never_across_two(gateway, fastmcp, make, style):
    name, label = make("orders", style, cache=SHARED), unique("label")
    tenants = [gateway.tenant(), gateway.tenant()]
    users = [gateway.user(tenant=tenant).on(interface="mcp") for tenant in tenants for _ in range(3)]
    params = {"name": name, "arguments": {"label": label, "hold": True}}
    # A call's headers arrive once it has waited for a while, so all six are then in flight.
    opened = at_once([lambda u=user: u.rpc("tools/call", params, send=gateway.send).getresponse() for user in users])
    streams = [each.result() for each in opened]
    fastmcp.release(label)
    results = [json.loads(stream.read().partition(b"data: ")[2])["result"] for stream in streams]
    assert [each["structuredContent"]["tenant"] for each in results] == [tenants[0]] * 3 + [tenants[1]] * 3
    outcomes = sorted(each["_meta"]["toolplane/provenance"]["outcome"] for each in results)
    assert (outcomes, fastmcp.count(label)) == (["coalesced"] * 4 + ["miss"] * 2, 2)


def test_the_scope_is_the_principal_unless_the_manifest_names_another(gateway, make):
    name = make("orders", cache=CACHED | {"isReadOnly": True})
    assert gateway.user().call(name).provenance["scope"] == "principal"


def test_users_share_no_state_and_a_restart_needs_nobody(gateway):
    with McpUpstream() as server:
        name = add_tool(gateway, add_source(gateway, server.url("handshake")), "add_to_basket", annotations={})
        alice, bob = (gateway.user().on(interface="mcp") for _ in "ab")
        baskets = [
            user.call(name, {"item": item}).result["result"]
            for user, item in zip((alice, bob) * 2, "abcd", strict=True)
        ]
        assert baskets == [["a"], ["b"], ["a", "c"], ["b", "d"]]
        server.stop()
        assert bob.call(name, {"item": "lost"}).error == "UPSTREAM_UNREACHABLE"
        server.start()
        assert [alice.call(name, {"item": "e"}).result, bob.call(name, {"item": "f"}).result] == [
            {"result": ["e"]},
            {"result": ["f"]},
        ]


def test_a_principal_whose_rights_change_gets_a_new_session(gateway, make):
    name, user = make("add_to_basket", "handshake"), gateway.user(roles=["a"]).on(interface="mcp")
    assert [user.call(name, {"item": item}).result["result"] for item in "ab"] == [["a"], ["a", "b"]]
    gateway.apply(manifest("Principal", user.name, roles=["b"]))
    assert user.call(name, {"item": "c"}).result["result"] == ["c"]


@pytest.mark.parametrize(("ended", "status", "sent"), [(False, 200, 1), (True, 405, 0)])
def test_a_stream_is_resumed_only_while_its_call_is_awaited(loop, upstream, ended, status, sent):
    async def resume():
        wire.operation.set(wire.Operation(ended=ended))
        async with wire.new_connections() as connections:
            return await wire.new_client(connections, dict).get(upstream.url, headers={"Last-Event-ID": "7"})

    assert (loop.run(resume()).status_code, len(upstream.calls)) == (status, sent)


def test_one_principal_has_a_session_for_each_context(gateway, fastmcp):
    source = unique("source")
    identity = {"headers": {"X-Role": "{role}"}}
    gateway.apply(manifest("Source", source, type="mcp", url=fastmcp.url("handshake"), identity=identity))
    name, user = add_tool(gateway, source, "add_to_basket"), gateway.user(roles=["a", "b"]).on(interface="mcp")
    baskets = [user.call(name, {"item": role}, {"X-ERPBridge-Role": role}).result["result"] for role in "aba"]
    assert baskets == [["a"], ["b"], ["a", "a"]]


@STYLES
def test_every_content_type_passes_through_on_a_miss_and_a_hit(gateway, make, style):
    name, user = make("blocks", style, cache=CACHED), gateway.user().on(interface="mcp")
    answers = [user.call(name, {"kinds": list(BLOCKS)}) for _ in range(2)]
    assert [each.outcome for each in answers] == ["miss", "hit"]
    assert all(each.response.json["result"]["content"] == list(BLOCKS.values()) for each in answers)


def test_an_error_result_reaches_the_caller_and_is_not_stored(gateway, make):
    name, user, arguments = make("fails_once", cache=CACHED), gateway.user().on(interface="mcp"), {"label": unique("l")}
    failed = user.call(name, arguments).response.json["result"]
    assert (failed["isError"], failed["content"][0]["text"]) == (True, "The ledger is locked.")
    assert [user.call(name, arguments).outcome for _ in range(2)] == ["miss", "hit"]


def test_a_request_for_input_is_an_error_and_is_not_stored(gateway, upstream, scripted):
    question = {
        "method": "elicitation/create",
        "params": {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}},
    }
    asks = {"result": {"resultType": "input_required", "inputRequests": {"q": question}}}
    name, user = scripted(lambda seen: (200, {}, asks), cache=CACHED), gateway.user()
    assert [user.call(name).error for _ in range(2)] == ["INPUT_REQUIRED"] * 2
    assert len(calls_of(upstream)) == 2


def test_a_server_that_asks_only_to_be_called_again_is_called_with_its_state(gateway, scripted):
    def answer(seen):
        state, again = seen.json["params"].get("requestState"), {"resultType": "input_required", "requestState": "s1"}
        return 200, {}, complete(structuredContent={"state": state}) if state else {"result": again}

    assert gateway.user().call(scripted(answer)).result["structuredContent"] == {"state": "s1"}


def test_numbers_keep_their_digits_or_the_call_is_refused(gateway, make):
    name, user = make("echo"), gateway.user()
    value = {"big": 10**25 + 1, "price": 19.99, "nothing": None, "text": "1.5"}
    assert user.call(name, {"value": value}).result["structuredContent"] == value | {"price": Decimal("19.99")}
    body = b'{"name": "%b", "arguments": {"value": {"x": 0.12345678901234567890123}}}' % name.encode()
    assert "more digits" in gateway.request("POST", "/api/tools/invoke", body, user.token).json["message"]


@pytest.mark.parametrize(
    ("upstream_name", "arguments"),
    [
        ("echo", {"value": {"staff": [{"name": "Ann", "salary": 91234}]}}),
        ("echo_text", {"text": '{"name": "Ann", "salary": 91234}'}),
    ],
)
def test_every_copy_of_a_field_is_redacted(gateway, make, upstream_name, arguments, interface):
    name = make(upstream_name, security={"redact": [{"field": "salary"}]})
    answer = gateway.user().on(interface=interface).call(name, arguments)
    assert answer.provenance["evidence"]["redacted"] == ["salary"]
    assert b"91234," not in answer.response.body.replace(b"}", b",") and answer.response.body.count(b"Ann") == 2


def test_a_field_is_redacted_in_any_case_and_shape_or_the_call_fails(gateway, make, interface):
    name, user = make("echo", security=RULES), gateway.user().on(interface=interface)
    answer = user.call(name, {"value": staff_record("marker")})
    assert answer.provenance["evidence"]["redacted"] == ["ssn", "staff.salary"]
    assert b"marker" not in answer.response.body and answer.response.body.count(b"are private") == 2
    assert "must be redacted" in user.call(name, {"value": {"export": "id,ssn\n1,marker"}}).message


def test_text_of_another_shape_than_the_structure_is_replaced(gateway, scripted):
    result = complete(content=[{"type": "text", "text": "[7, 8]"}], structuredContent={"salary": [7, 8]})
    name = scripted(lambda seen: (200, {}, result), security={"redact": [{"field": "salary"}]})
    assert gateway.user().call(name).result["content"] == [{"type": "text", "text": '{"salary":"[redacted]"}'}]


def test_content_that_cannot_be_redacted_is_an_error(gateway, make):
    name, user = make("blocks", security={"redact": [{"field": "salary"}]}), gateway.user()
    assert all("must be redacted" in user.call(name, {"kinds": [kind]}).message for kind in BLOCKS)


def test_the_output_schema_describes_the_structured_content(gateway, make):
    name, user = make("echo", outputSchema={"type": "object", "required": ["id"]}), gateway.user()
    assert [user.call(name, {"value": value}).error for value in ({"id": 1}, {"x": 1})] == [None, "UPSTREAM_ERROR"]


def test_an_older_client_gets_no_structured_content_that_is_not_an_object(gateway, scripted):
    result = complete(content=[{"type": "text", "text": "[1]"}], structuredContent=[1])
    name, user = scripted(lambda seen: (200, {}, result)), gateway.user()
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name}}
    older = gateway.request("POST", "/mcp", message, user.token).json["result"]
    assert "structuredContent" not in older and older["content"][0]["text"] == "[1]"
    assert user.on(interface="mcp").call(name).result == [1]


def test_the_source_gets_the_trace_and_its_own_credential_which_no_caller_sees(gateway, fastmcp):
    source = add_source(gateway, fastmcp.url(), security={"authType": "bearer", "credentialRef": "UPSTREAM_SECRET"})
    answer = gateway.user().on(interface="mcp").call(add_tool(gateway, source, "orders"))
    assert answer.result["headers"]["authorization"] == "Bearer [redacted]"
    assert answer.provenance["evidence"]["traceId"] in answer.result["headers"]["traceparent"]


def test_an_identity_beyond_ascii_is_sent_as_utf_8(gateway, fastmcp):
    source, identity = unique("source"), {"headers": {"X-Site": "{attributes.site}"}}
    gateway.apply(manifest("Source", source, type="mcp", url=fastmcp.url("handshake"), identity=identity))
    answer = gateway.user(attributes={"site": "Łódź"}).on(interface="mcp").call(add_tool(gateway, source, "orders"))
    assert answer.result["headers"]["x-site"].encode("latin-1").decode() == "Łódź"


def test_an_error_that_repeats_the_credential_is_not_passed_on(gateway, scripted, interface):
    def answer(seen):
        said = f"Refused: {seen.headers['authorization']}"
        failed = complete(isError=True, content=[{"type": "text", "text": said}])
        return 200, {}, failed if seen.json["params"]["arguments"] else {"error": {"code": -32602, "message": said}}

    name = scripted(answer, security={"authType": "bearer", "credentialRef": "UPSTREAM_SECRET"})
    answers = [gateway.user().on(interface=interface).call(name, arguments) for arguments in ({"a": 1}, {})]
    assert [each.error for each in answers] == ["TOOL_ERROR", "VALIDATION_FAILED"]
    assert not any(UPSTREAM_SECRET.encode() in each.response.body for each in answers)


def test_a_file_credential_is_read_before_each_call(gateway, fastmcp):
    security = {"authType": "bearer", "credentialRef": "MCP_FILE", "credentialSource": "file"}
    name = add_tool(gateway, add_source(gateway, fastmcp.url("handshake"), security=security), "orders")
    user = gateway.user().on(interface="mcp")
    for secret in ("first", "second"):
        (gateway.installation.folder / "credentials" / "MCP_FILE").write_text(secret)
        assert user.call(name).result["headers"]["authorization"] == f"Bearer {secret}"


def test_a_cookie_stays_with_the_principal_it_was_set_for(gateway, upstream, scripted):
    name = scripted(lambda seen: (200, {"Set-Cookie": "who=first"}, complete()))
    assert [gateway.user().call(name).error for _ in range(2)] == [None, None]
    assert [seen.headers.get("cookie") for seen in calls_of(upstream)] == [None, None]


def test_a_redirect_is_not_followed(gateway, upstream, scripted):
    answer = gateway.user().call(scripted(lambda seen: (307, {"Location": "/elsewhere"}, b"")))
    assert "Redirects are not followed" in answer.message and not upstream.seen("/elsewhere")


@pytest.mark.parametrize("status", [503, None])
@pytest.mark.parametrize(("annotations", "sent"), [(READ, 2), ({}, 1)])
def test_only_a_read_is_sent_again(gateway, upstream, scripted, status, annotations, sent):
    answer = gateway.user().call(scripted(lambda seen: (status, {}, b""), annotations=annotations))
    assert (answer.error, len(calls_of(upstream))) == ("UPSTREAM_UNREACHABLE", sent)


@STYLES
def test_a_reply_beyond_the_limit_is_refused_and_the_session_lives_on(gateway, make, style):
    name, user = make("echo_text", style, execution={"maxBytes": 2000}), gateway.user()
    assert "larger than 2,000 bytes" in user.call(name, {"text": "x" * 5000}).message
    assert user.call(name, {"text": "x"}).error is None


def test_a_malformed_reply_is_an_error_that_neither_the_caller_nor_the_log_quotes(gateway, scripted):
    bodies = [b'{"marker-payload', {"result": {"content": "marker-payload"}}]
    name, user = scripted(lambda seen: (200, {}, bodies.pop())), gateway.user()
    answers = [user.call(name, {"a": "marker-payload"}) for _ in range(2)]
    assert [each.error for each in answers] == ["UPSTREAM_ERROR"] * 2
    assert "marker-payload" not in gateway.installation.logs() + "".join(each.message for each in answers)


def test_a_servers_words_about_bad_arguments_reach_the_caller(gateway, scripted):
    answer = gateway.user().call(
        scripted(lambda seen: (400, {}, {"error": {"code": -32602, "message": "No such sku"}}))
    )
    assert answer.error == "VALIDATION_FAILED" and "No such sku" in answer.message


@STYLES
def test_a_call_that_runs_out_of_time_is_cancelled_at_the_source(gateway, fastmcp, make, style):
    name, user, label = make("orders", style), gateway.user(), unique("label")
    assert user.call(name).error is None
    waiting = in_background(user.call, name, {"label": label, "hold": True}, timeoutMs=2000)
    assert waiting.result().response.status == 504
    assert eventually(lambda: fastmcp.count(f"cancelled-{label}")) == 1
    assert user.call(name).error is None


def test_sessions_are_bounded_in_number_and_in_idle_life(loop, fastmcp):
    tenant = unique("tenant")

    async def visit(sessions, *keys):
        if keys:
            async with sessions.use(keys[0], fastmcp.url("handshake"), {"X-Tenant": tenant}):
                await visit(sessions, *keys[1:])

    few = Sessions(limit=1)
    for key in "aab":
        loop.run(visit(few, key))
    loop.until(lambda: fastmcp.count(f"DELETE-{tenant}"))
    assert fastmcp.count(f"DELETE-{tenant}") == 1
    with pytest.raises(Overloaded):
        loop.run(visit(few, "b", "c"))
    loop.run(visit(Sessions(idle_seconds=0.05), "a"))
    loop.until(lambda: fastmcp.count(f"DELETE-{tenant}") == 2)
    loop.run(few.close())
    assert fastmcp.count(f"DELETE-{tenant}") == 3


def test_source_check_and_import_say_what_they_found(gateway, fastmcp):
    run = gateway.installation.run
    assert (
        "2025-11-25, and lists 7 tools" in run("source", "check", add_source(gateway, fastmcp.url("handshake"))).stdout
    )
    options = "import", "mcp", "--source", unique("source"), "--module", "m"
    assert "give --url" in run(*options, check=False).stderr
    assert "cannot be reached" in run(*options, "--url", f"http://127.0.0.1:{free_port()}/mcp", check=False).stderr


ROW = '{"name": "Ann", "salary": 77777}'


@pytest.mark.parametrize(
    ("members", "error"),
    [
        ({"content": [{"type": "text", "text": ROW}], "structuredContent": {"result": [ROW]}}, None),
        ({"content": [], "structuredContent": {"result": ROW}}, None),
        ({"content": [{"type": "text", "text": ROW, "resource": {"text": ROW}}]}, None),
        (
            {"content": [{"type": "text", "text": ROW}], "structuredContent": {"rows": [["Ann", 77777]]}},
            "UPSTREAM_ERROR",
        ),
        ({"content": [{"type": "image", "data": "77777777", "mimeType": "a/b", "text": "{}"}]}, "UPSTREAM_ERROR"),
    ],
)
def test_no_copy_of_a_redacted_value_slips_through_in_another_shape(gateway, scripted, members, error):
    name = scripted(lambda seen: (200, {}, complete(**members)), security={"redact": [{"field": "salary"}]})
    answer = gateway.user().call(name)
    assert (answer.error, "77777" in f"{answer.result} {answer.message}") == (error, False)


@pytest.mark.parametrize(
    "reply",
    [
        (403, {}, b'{"message": "only 3 left"}'),
        (417, {"Content-Type": "text/plain"}, b"only 3 left"),
        (200, {}, {"error": {"code": 4001, "message": "only 3 left"}}),
        (200, {}, complete(structuredContent={"fault": "only 3 left"})),
    ],
)
def test_a_servers_refusal_gives_its_reason(gateway, scripted, interface, reply):
    answer = gateway.user().on(interface=interface).call(scripted(lambda seen: reply, execution={"errorPath": "fault"}))
    assert (answer.error, "only 3 left" in answer.message) == ("UPSTREAM_REFUSED", True)


@pytest.mark.parametrize(
    "result", [{"structuredContent": {"error": "busy"}}, {"content": [{"type": "text", "text": '{"errors": [1]}'}]}]
)
def test_an_error_that_is_not_marked_as_one_is_returned_and_not_stored(gateway, scripted, result):
    name, user = scripted(lambda seen: (200, {}, complete(**result)), cache=CACHED), gateway.user()
    assert [(each.outcome, each.provenance["reason"]) for each in (user.call(name), user.call(name))] == [
        ("bypass", "error_in_reply")
    ] * 2


def test_a_server_gets_what_the_caller_sent_and_only_top_level_defaults(gateway, upstream, scripted, interface):
    patch = {"type": "object", "properties": {"email": {}, "hold": {"default": False}}}
    schema = {"properties": {"patch": patch, "notify": {"default": True}}}
    name, sent = scripted(lambda seen: (200, {}, complete()), inputSchema=schema), {"patch": {"email": "a"}, "extra": 1}
    assert gateway.user().on(interface=interface).call(name, sent).error is None
    assert calls_of(upstream)[0].json["params"]["arguments"] == sent | {"notify": True}


def test_an_import_states_defaults_in_words_at_any_depth():
    def schema(limit, hold):
        patch = {"anyOf": [{"properties": {"hold": hold, "default": {"const": {"default": 1}}}}]}
        return {"properties": {"limit": limit, "patch": {"$ref": "#/$defs/patch"}}, "$defs": {"patch": patch}}

    listed = schema({"description": "Rows.", "default": 10}, {"default": False})
    assert without_defaults(listed) == schema({"description": "Rows. Default: 10."}, {"description": "Default: false."})


def test_the_gateway_fills_the_tenant_in_a_servers_address(gateway, upstream):
    name = add_tool(gateway, add_source(gateway, upstream.url + "/{tenant}/mcp"), "any")
    gateway.user().call(name, {"tenant": "other"})
    assert {seen.target for seen in upstream.calls} == {"/default/mcp"}
