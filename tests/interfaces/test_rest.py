import json

import jsonschema_rs
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.gateway import Client
from tests.support.manifests import CACHED, tool, unique

INVOKE = "/api/tools/invoke"
GUARDED = [
    "/api/tools",
    INVOKE,
    "/mcp",
    "/api/cache/stats",
    "/api/cache/flush?all=true",
    "/api/audit",
    "/api/auth/tokens",
]
GUARDED += ["/apis/erpbridge.io/v1/tools", "/metrics", "/api/openapi.json", "/api/nothing"]


@pytest.fixture
def name(gateway, upstream):
    name, schema = unique("tool"), {"properties": {"page": {"type": "integer"}}}
    gateway.apply(tool(name, {"endpoint": upstream.url}, cache=CACHED, inputSchema=schema))
    return name


@pytest.mark.parametrize("path", GUARDED)
def test_no_route_but_health_is_open_without_a_token(memory_gateway, path):
    for method in ("GET", "POST"):
        for headers in (
            {},
            {"Authorization": "Bearer wrong"},
            {"Authorization": "Basic YTpi"},
            {"Cookie": "sessionid=a"},
        ):
            response = memory_gateway.request(method, path, headers=headers)
            assert (response.status, response.json["error"]) == (401, "AUTHENTICATION_FAILED")


def test_scopes_open_their_own_routes(memory_gateway):
    def statuses(*scopes):
        token = memory_gateway.token(unique("user"), scopes=scopes)["token"]
        return [
            memory_gateway.request("GET", path, token=token).status for path in ("/api/tools", "/metrics", "/api/audit")
        ]

    assert [statuses(), statuses("metrics"), statuses("admin")] == [[200, 403, 403], [403, 200, 403], [200, 200, 200]]


@pytest.mark.parametrize("path", ["/healthz", "/mcp/health", "/readyz", "/api/tools", "/api/cache/stats", "/metrics"])
def test_a_trailing_slash_makes_no_difference(memory_gateway, path):
    assert [memory_gateway.admin("GET", each).status for each in (path, path + "/")] == [200, 200]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "not valid JSON"),
        (b"\xff", 400, "not valid JSON"),
        (b"[]", 400, "object"),
        (b'{"arguments": {}}', 400, "name"),
        (b'{"name": "a", "argumnets": {}}', 400, "argumnets"),
        (b'{"name": "a", "timeoutMs": 0}', 400, "timeoutMs"),
        (b'{"name": "a", "arguments": {"n": 1e99999999999999999999999}}', 400, "out of range"),
        (b'{"name": "a", "arguments": {"a": %b}}' % (b"[" * 64 + b"]" * 64), 400, "64 levels"),
        (b"[" * 500_000, 400, "64 levels"),
        (b" " * (2**20 + 1), 413, "1,048,576"),
        (b'{"name": "a\\u0000b"}', 404, "no such tool"),
    ],
    ids=range(11),
)
def test_a_bad_body_gets_a_clear_refusal_and_an_audit_record(gateway, body, status, words):
    # One that is too large is refused by its length, so sending it would race with the connection's closing.
    sent, length = None if status == 413 else body, {"Content-Length": str(len(body))}
    response = gateway.request("POST", INVOKE, sent, gateway.installation.admin_token, length)
    assert (response.status, set(response.json)) == (status, {"error", "message", "suggestion", "code"})
    assert words in response.json["message"]
    record = gateway.audit(response.headers["X-Request-Id"])
    assert (record["outcome"], record["status"], record["error"]) == ("refused", status, response.json["error"])


def test_a_chunked_body_is_read_and_bounded_like_any_other(gateway, name):
    body = json.dumps({"name": name}).encode()
    assert gateway.admin("POST", INVOKE, iter([body[:5], body[5:]])).status == 200
    assert gateway.admin("POST", INVOKE, iter([body, b" " * 2**20])).status == 413


def test_bad_arguments_are_named_and_not_sent(gateway, upstream, name, interface):
    answer = gateway.user().on(interface=interface).call(name, {"page": "two"})
    assert (answer.error, "arguments.page" in answer.message, upstream.calls) == ("VALIDATION_FAILED", True, [])


def test_a_foreign_origin_and_a_wrong_method_are_refused(memory_gateway):
    user = memory_gateway.user()
    origins = ["https://evil.example", "null", "http://localhost.evil.example", "http://localhost:5173"]
    statuses = [
        memory_gateway.request("GET", "/api/tools", None, user.token, {"Origin": each}).status for each in origins
    ]
    assert statuses == [403, 403, 403, 200]
    response = memory_gateway.request("PUT", INVOKE, {}, user.token)
    assert (response.status, response.headers["Allow"]) == (405, "POST")


def test_a_version_can_be_named_and_the_first_one_serves(gateway, upstream):
    name, user = unique("tool"), gateway.user()
    gateway.apply(
        *(tool(name, {"endpoint": f"{upstream.url}/{each}"}, version=each, cache=CACHED) for each in ("1.0.0", "2.0.0"))
    )
    assert [user.call(each).result["target"] for each in (name, f"{name}@2.0.0")] == ["/1.0.0", "/2.0.0"]
    assert [user.call(f"{name}@{version}").outcome for version in ("1.0.0", "3")] == ["hit", "RESOURCE_NOT_FOUND"]


def test_a_token_is_shown_once_listed_without_its_secret_and_revoked(gateway, name):
    issued = gateway.token(unique("user"), roles=["hr"], scopes=["mcp"])
    user = Client(gateway, issued["token"])
    listing = gateway.admin("GET", "/api/auth/tokens")
    assert (issued["id"].encode() in listing.body, issued["token"].encode() in listing.body) == (True, False)
    assert user.call(name).error is None
    assert [
        gateway.admin("DELETE", f"/api/auth/tokens/{each}").status for each in (issued["id"], issued["id"], "x")
    ] == [204, 204, 404]
    assert user.call(name).response.status == 401


def test_a_refused_token_request_leaves_no_principal_behind(gateway):
    principal = unique("user")
    assert gateway.admin("POST", "/api/auth/tokens", {"name": principal, "scopes": ["root"]}).status == 400
    assert gateway.admin("GET", f"/apis/erpbridge.io/v1/principals?name={principal}").json == []


def test_audit_records_are_filtered_paged_and_keep_the_keys_parts(gateway, name):
    user = gateway.user(roles=["clerk"])
    miss, *hits = (user.call(name, {"page": 1}) for _ in range(4))
    first = gateway.admin("GET", f"/api/audit?tool={name}&outcome=hit&limit=2").json
    rest = gateway.admin("GET", f"/api/audit?tool={name}&outcome=hit&cursor={first['nextCursor']}").json
    assert [record["requestId"] for record in first["records"] + rest["records"]] == [hit.id for hit in reversed(hits)]
    record = gateway.audit(hits[0].id)
    assert (record["principal"], record["via"], record["originRequestId"]) == (
        user.name,
        f"token:{user.token_id}",
        miss.id,
    )
    assert (record["fingerprint"]["subject"], record["evidence"]["filters"]) == ("role:clerk", ["page"])
    assert gateway.records(f"tool={name}&since=2999-01-01") == []
    assert [gateway.admin("GET", f"/api/audit{each}").status for each in ("?since=soon", "?tool=%00", "/unknown")] == [
        400,
        400,
        404,
    ]


def test_metrics_count_the_calls_of_all_workers(install, redis_server, upstream):
    server = install(REDIS_URL=redis_server.url).serve(workers=2)
    server.apply(tool("read", {"endpoint": upstream.url}, cache=CACHED))
    user = server.user()
    for _ in range(41):
        user.call("read")
    user.call("invented-name")
    for _ in range(4):
        text = server.admin("GET", "/metrics").body.decode()
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        hits = {sample.name: sample.value for sample in samples if sample.labels.get("outcome") == "hit"}
        for series in ("calls_total", "tool_calls_total", "call_duration_seconds_count"):
            assert hits[f"toolplane_{series}"] == 40
        assert "invented-name" not in text


def test_the_openapi_description_fits_real_replies(gateway, name):
    description = gateway.admin("GET", "/api/openapi.json").json
    replies = {
        (path, "get"): gateway.admin("GET", path) for path, item in description["paths"].items() if "get" in item
    }
    replies[INVOKE, "post"] = gateway.admin("POST", INVOKE, {"name": name})
    del replies["/metrics", "get"]
    for (path, method), response in replies.items():
        responses = description["paths"][path][method]["responses"]
        schema = responses.get(str(response.status), responses["default"])["content"]["application/json"]["schema"]
        jsonschema_rs.validate(schema | {"components": description["components"]}, response.json)
    assert sum(response.status == 200 for response in replies.values()) >= 16
