import gzip
import json
from decimal import Decimal
from urllib.parse import parse_qsl, unquote

import pytest

from tests.conftest import UPSTREAM_SECRET
from tests.support.manifests import CACHED, manifest, tool, unique
from tests.support.servers import free_port
from tests.support.upstream import echo
from tests.support.waiting import at_once, eventually

BEARER = {"authType": "bearer", "credentialRef": "UPSTREAM_SECRET"}


@pytest.fixture(scope="module")
def user(memory_gateway):
    return memory_gateway.user()


@pytest.fixture
def make(memory_gateway, upstream, user):
    """Gives a function that calls the new tool."""

    def make_tool(endpoint="/x", spec=None, **execution):
        name = unique("tool")
        url = upstream.url + endpoint if endpoint.startswith("/") else endpoint
        memory_gateway.apply(tool(name, {"endpoint": url, **execution}, **(spec or {})))
        return lambda arguments=None, **options: user.call(name, arguments, **options)

    return make_tool


def test_arguments_go_to_their_slot_else_the_query_or_the_body(make, upstream):
    make("/items/{item_id}?fixed=1", mapping={"id": "item_id", "size": "limit"})(
        {"id": 7, "size": 5, "tag": ["a", "b"]}
    )
    assert upstream.calls[0].target == "/items/7?fixed=1&limit=5&tag=a&tag=b"
    locations = {"trace": "header", "dry": "query"}
    call = make("/items/{id}", method="POST", parameterLocations=locations, mapping={"trace": "X-Note"})
    call({"id": "a", "trace": "t", "dry": True, "name": None, "n": 2})
    sent = upstream.calls[1]
    assert (sent.target, sent.headers["x-note"], sent.json) == ("/items/a?dry=true", "t", {"n": 2, "name": None})


def test_one_argument_can_be_the_whole_body(make, upstream):
    call = make(method="PUT", bodyArgument="rows")
    call({"rows": [1, {"a": 2}]})
    assert upstream.calls[0].json == [1, {"a": 2}]
    assert call({"rows": [], "stray": 1}).error == "VALIDATION_FAILED"


@pytest.mark.parametrize("value", ["../../admin", "a?x=1", "a#b", "50%", "%2e%2e", "a b/é\\"])
def test_a_path_argument_is_one_encoded_segment(make, upstream, value):
    make("/items/{id}/detail")({"id": value})
    _, items, segment, detail = upstream.calls[0].target.split("/")
    assert (items, unquote(segment), detail) == ("items", value, "detail")
    assert not set(segment) & set("?# \\")


@pytest.mark.parametrize("arguments", [{"id": "."}, {"id": ".."}, {"id": ""}, {"id": None}, {}])
def test_a_path_argument_cannot_remove_a_segment(make, upstream, arguments):
    answer = make("/items/{id}")(arguments)
    assert (answer.error, "arguments.id" in answer.message, upstream.calls) == ("VALIDATION_FAILED", True, [])


@pytest.mark.parametrize("arguments", [{"company": "other"}, {"Company[]": "other"}, {"page_size": 10**6}])
def test_an_argument_cannot_take_another_parameters_place(make, upstream, arguments):
    schema = {"properties": {"size": {"type": "integer", "maximum": 50}}, "additionalProperties": True}
    call = make("/x?company=acme", {"inputSchema": schema}, mapping={"size": "page_size"})
    assert (call(arguments).error, upstream.calls) == ("VALIDATION_FAILED", [])


def test_an_undeclared_body_field_cannot_shadow_a_checked_one(make, upstream):
    call = make(
        spec={"inputSchema": {"properties": {"maxAmount": {"maximum": 10}}, "additionalProperties": True}},
        method="POST",
    )
    assert (call({"maxAmount": 1, "maxamount": 999}).error, upstream.calls) == ("VALIDATION_FAILED", [])


def test_query_text_stays_text(make, upstream):
    make()({"q": "a&b=c #+ü"})
    assert parse_qsl(upstream.calls[0].target.partition("?")[2]) == [("q", "a&b=c #+ü")]


@pytest.mark.parametrize("header", ["Authorization", "host", "Cookie", "X-Tenant", "x_tenant", "X-Key"])
def test_no_argument_can_be_declared_as_a_guarded_header(memory_gateway, upstream, header):
    source = unique("source")
    security = {"authType": "api-key", "authHeader": "X-Key", "credentialRef": "UPSTREAM_SECRET"}
    identity = {"headers": {"X-Tenant": "{tenant}"}}
    memory_gateway.apply(manifest("Source", source, url=upstream.url, identity=identity, security=security))
    execution = {"source": source, "endpoint": "/x", "mapping": {"a": header}, "parameterLocations": {"a": "header"}}
    response = memory_gateway.post(tool(unique("tool"), execution))
    assert (response.status, "parameterLocations.a" in response.json["message"]) == (400, True)


def test_a_header_argument_cannot_hold_a_line_break(make, upstream):
    answer = make(parameterLocations={"note": "header"})({"note": "a\r\nX-Tenant: other"})
    assert (answer.error, upstream.calls) == ("VALIDATION_FAILED", [])


def test_neither_cookies_nor_the_callers_token_reach_the_source(make, upstream, user):
    upstream.answer("/x", {}, headers={"Set-Cookie": "session=a"})
    call = make()
    call(), call(headers={"Cookie": "mine=1"})
    assert not {"cookie", "authorization"} & set(upstream.calls[1].headers)
    assert user.token not in str(upstream.calls)


@pytest.mark.parametrize(
    ("security", "header", "value"),
    [
        ({"authType": "bearer"}, "authorization", f"Bearer {UPSTREAM_SECRET}"),
        ({"authType": "basic"}, "authorization", f"Basic {UPSTREAM_SECRET}"),
        ({"authType": "api-key"}, "authorization", UPSTREAM_SECRET),
        ({"authType": "api-key", "authHeader": "X-Key"}, "x-key", UPSTREAM_SECRET),
    ],
)
def test_an_environment_credential_is_presented_by_its_type(make, upstream, security, header, value):
    call = make(spec={"security": security | {"credentialRef": "UPSTREAM_SECRET"}, "cache": CACHED})
    assert [call().outcome, call().outcome, upstream.calls[0].headers[header]] == ["miss", "hit", value]


def test_a_missing_credential_fails_before_any_connection(make, upstream):
    answer = make(spec={"security": BEARER | {"credentialRef": "NOT_SET"}})()
    assert (answer.error, "NOT_SET" in answer.message, upstream.calls) == ("TOOL_MISCONFIGURED", True, [])


def test_plain_http_takes_a_credential_only_to_loopback_or_a_listed_host():
    from django.test import override_settings

    from tools.errors import Misconfigured
    from tools.http.addresses import check_private_transport

    with override_settings(INSECURE_AUTH_ALLOWED_HOSTS=["erp.example:8080"]):
        for url in ("https://erp.example/x", "http://127.0.0.1:1/x", "http://[::1]/", "http://erp.example:8080/x"):
            assert check_private_transport(url) is None
        for url in ("http://erp.example/x", "http://127.0.0.1.example/", "http://localhost.example/"):
            with pytest.raises(Misconfigured, match="TLS"):
                check_private_transport(url)


@pytest.mark.parametrize(
    ("content_type", "body", "result"),
    [
        ("application/json", b'\xef\xbb\xbf{"a": "\xc3\xa9"}', {"a": "é"}),
        ("application/json; charset=ISO-8859-1", b'{"a": "\xe9"}', {"a": "é"}),
        ("application/json; charset=utf-16", '["é"]'.encode("utf-16"), ["é"]),
        ('application/problem+json; charset="no-such-set"', b"[1]", [1]),
        ("text/csv; charset=windows-1252", b"a,\x80", "a,€"),
        ("text/plain", b"123", "123"),
        ("application/xml", b"<a/>", "<a/>"),
        ("application/json", b"null", None),
        (None, b'{"a": 1}', {"a": 1}),
        ("image/png", b"\x89PNG", {"contentType": "image/png", "encoding": "base64", "value": "iVBORw=="}),
    ],
)
def test_any_ordinary_reply_is_read_rightly_and_the_hit_equals_it(make, upstream, user, content_type, body, result):
    upstream.answer("/x", body, headers={"Content-Type": content_type})
    call = make(spec={"cache": CACHED})
    assert [(answer.outcome, answer.result) for answer in (call(), call())] == [("miss", result), ("hit", result)]


@pytest.mark.parametrize(("content_type", "result"), [("text/plain", ""), ("application/json", None)])
def test_an_empty_reply_is_read_by_its_type(make, upstream, content_type, result):
    upstream.answer("/x", b"", headers={"Content-Type": content_type})
    answer = make()()
    assert (answer.error, answer.result) == (None, result)


def test_numbers_keep_every_digit_both_ways(memory_gateway, upstream, user, interface):
    numbers = b"[123456789012345678901234567890,0.1000000000000000055511151231257827,1.50]"
    upstream.answer("/x", lambda seen: (200, {}, seen.body))
    name = unique("tool")
    memory_gateway.apply(tool(name, {"endpoint": upstream.url + "/x", "method": "POST"}))
    call = b'{"name": "%b", "arguments": {"n": %b}}' % (name.encode(), numbers)
    path, body = "/api/tools/invoke", call
    if interface == "mcp":
        path, body = "/mcp", b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": %b}' % call
    assert numbers in memory_gateway.request("POST", path, body, user.token).body


def test_compressed_empty_and_head_replies(make, upstream):
    upstream.answer("/zipped", gzip.compress(b'{"a": 1.25}'), headers={"Content-Encoding": "gzip"})
    upstream.answer("/gone", b"", status=204)
    assert make("/zipped")().result == {"a": Decimal("1.25")}
    for answer in (make("/gone", method="DELETE", responsePath="data")(), make(method="HEAD")()):
        assert (answer.error, answer.result) == (None, None)


@pytest.mark.parametrize(
    ("status", "error", "answered"),
    [
        (302, "UPSTREAM_ERROR", 502),
        (400, "VALIDATION_FAILED", 400),
        (401, "UPSTREAM_ERROR", 502),
        (404, "RESOURCE_NOT_FOUND", 404),
        (409, "CONFLICT", 409),
        (429, "RATE_LIMITED", 429),
        (500, "UPSTREAM_UNREACHABLE", 503),
        (504, "UPSTREAM_UNREACHABLE", 504),
    ],
)
def test_an_upstream_status_becomes_a_stable_error(make, upstream, status, error, answered):
    upstream.answer("/x", {}, status, {"Location": upstream.url + "/elsewhere"})
    answer = make()()
    assert (answer.error, answer.response.status, answer.response.json["code"]) == (error, answered, answered)
    assert (answer.provenance["requestId"], upstream.seen("/elsewhere")) == (answer.id, [])


def test_an_error_is_quoted_unless_it_could_leak(make, upstream):
    upstream.answer("/x", {"problem": "salary 9000 is too high"}, 422)
    upstream.answer("/echo", lambda seen: (400, {}, seen.headers))
    assert "too high" in make()().message
    assert "9000" not in make(spec={"security": {"redact": [{"field": "salary"}]}})().message
    assert UPSTREAM_SECRET not in make("/echo", {"security": BEARER})().message


def test_the_response_path_selects_and_a_missing_one_is_an_error(make, upstream):
    upstream.answer("/x", {"data": {"rows": [{"a": 1}, None]}})
    assert [make(responsePath=path)().result for path in ("data.rows[0]", "$.data.rows[1]")] == [{"a": 1}, None]
    assert make(responsePath="data.rows[2]")().error == "UPSTREAM_ERROR"


def test_a_result_that_breaks_its_schema_or_is_not_json_is_an_error(make, upstream):
    upstream.answer("/x", {"total": "secret-text"})
    upstream.answer("/broken", b"<html>")
    answer = make(spec={"outputSchema": {"type": "object", "properties": {"total": {"type": "number"}}}})()
    assert (answer.error, "secret-text" in answer.message) == ("UPSTREAM_ERROR", False)
    assert make("/broken")().error == "UPSTREAM_ERROR"


def test_a_reply_past_the_size_limit_is_refused_also_when_compressed(make, upstream):
    large = json.dumps("x" * 2_000_000).encode()
    upstream.answer("/x", large)
    upstream.answer("/zipped", gzip.compress(large), headers={"Content-Encoding": "gzip"})
    for path in ("/x", "/zipped"):
        assert "larger than 100,000 bytes" in make(path, maxBytes=100_000)().message


@pytest.mark.parametrize(("method", "sent", "error"), [("GET", 2, None), ("POST", 1, "UPSTREAM_UNREACHABLE")])
@pytest.mark.parametrize("status", [503, None])
def test_only_reads_are_retried(make, upstream, method, sent, error, status):
    upstream.answer("/x", lambda seen: (status, {}, {}) if seen.serial == 0 else echo(seen))
    assert (make(method=method)().error, len(upstream.calls)) == (error, sent)


def test_the_tools_deadline_and_the_callers_both_end_the_upstream_call(make, upstream):
    with upstream.holding("/x"):
        hasty, patient = make(timeoutMs=2000), make()
        answers = [call.result() for call in at_once([hasty, lambda: patient(timeoutMs=2000)])]
        eventually(lambda: [seen.abandoned for seen in upstream.calls] == [True, True])
    assert [(answer.error, answer.response.status) for answer in answers] == [("UPSTREAM_UNREACHABLE", 504)] * 2


def test_an_unreachable_source_is_named_without_its_address(make):
    answer = make(f"http://127.0.0.1:{free_port()}/x")({"q": "private"})
    assert (answer.response.status, answer.message) == (503, "The source cannot be reached.")


def test_connections_are_reused(make, upstream):
    accepted, accept = [], upstream.get_request
    upstream.get_request = lambda: accepted.append(1) or accept()
    call = make()
    assert [call().error for _ in range(10)] == [None] * 10
    assert len(accepted) <= 2


def test_approved_origins_limit_where_a_tool_goes(make, upstream):
    assert make(approvedOrigins=[upstream.url])().error is None
    assert (make(approvedOrigins=["http://127.0.0.1:1"])().error, len(upstream.calls)) == ("TOOL_MISCONFIGURED", 1)


def test_a_tool_with_no_execution_says_what_is_missing(memory_gateway, user):
    name = unique("tool")
    memory_gateway.apply(manifest("MCPTool", name))
    assert "spec.execution.endpoint" in user.call(name).message


def test_erp_base_url_completes_relative_endpoints_and_replaces_loopback_origins(install, upstream):
    installation = install(ERP_BASE_URL=upstream.url + "/base")
    installation.apply(
        manifest("Principal", "ada"),
        tool("relative", {"endpoint": "/a"}),
        tool("local", {"endpoint": "http://localhost:1/b"}),
    )
    targets = [installation.json("call", name, "--as", "ada")["result"]["target"] for name in ("relative", "local")]
    assert targets == ["/base/a", "/b"]


def test_trace_context_goes_upstream_and_links_a_hit_to_its_computation(make, upstream, memory_gateway):
    call, first, second = make(spec={"cache": CACHED}), "a" * 32, "b" * 32
    call(headers={"traceparent": f"00-{first}-{'1' * 16}-01", "tracestate": "vendor=1"})
    hit = call(headers={"traceparent": f"00-{second}-{'1' * 16}-01"})
    _, trace_id, span, flags = upstream.calls[0].headers["traceparent"].split("-")
    assert (trace_id, flags, upstream.calls[0].headers["tracestate"]) == (first, "01", "vendor=1")
    assert span != "1" * 16
    assert (hit.provenance["evidence"]["traceId"], memory_gateway.audit(hit.id)["traceId"]) == (first, second)
    fresh = call({"a": 1}, headers={"traceparent": "nonsense"})
    assert upstream.calls[1].headers["traceparent"].split("-")[1] == fresh.id
