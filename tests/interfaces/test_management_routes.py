"""The routes that Django's own handler serves: what they keep of the API's rules, and their description."""

import inspect
import json

import pytest
import yaml
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema

from tests.support.gateway import BIN, Server
from tests.support.manifests import CACHED, manifest, tool, unique
from tests.support.servers import free_port
from toolplane.api.management.description import description
from tools.manifests.kinds import KINDS

TOKENS, TENANTS = "/api/auth/tokens", "/apis/erpbridge.io/v1/tenants"
OPEN = ["/healthz", "/mcp/health", "/readyz"]
GUARDED = ["/api/tools", "/api/cache/stats", "/api/audit", TOKENS, TENANTS, "/metrics", "/api/openapi.json"]


@pytest.fixture
def gateway(memory_gateway):
    return memory_gateway


def as_admin(server, method, path, body=None, **headers):
    sent = {name.replace("_", "-"): value for name, value in headers.items()}
    return server.request(method, path, body, server.installation.admin_token, sent)


@pytest.mark.parametrize("path", OPEN + GUARDED)
def test_a_route_answers_under_any_host_and_accept_header_and_is_never_stored(gateway, path):
    response = as_admin(gateway, "GET", path, Host="10.0.0.7:8080", Accept="text/html")
    assert (response.status, response.headers["Set-Cookie"]) == (200, None)
    assert (response.headers["Cache-Control"], response.headers["X-Content-Type-Options"]) == ("no-store", "nosniff")
    assert ("X-Request-Id" in response.headers) == (path in GUARDED)


def test_an_unknown_host_opens_no_admin_page_and_is_not_named_as_the_place_to_sign_in(gateway):
    foreign, metadata = {"Host": "elsewhere.test"}, "/.well-known/oauth-protected-resource"
    assert [gateway.request("GET", each, headers=foreign).status for each in ("/admin/login/", metadata)] == [400, 400]
    assert gateway.request("GET", TOKENS, headers=foreign).headers["WWW-Authenticate"] == 'Bearer realm="ToolPlane"'
    assert gateway.request("GET", TOKENS, token="wrong").headers["WWW-Authenticate"] == (
        f'Bearer realm="ToolPlane", error="invalid_token", resource_metadata="{gateway.url}{metadata}"'
    )
    assert gateway.request("GET", "/admin").headers["Location"] == "/admin/"


@pytest.mark.parametrize("path", GUARDED)
def test_an_unknown_query_parameter_is_refused(gateway, path):
    response = gateway.admin("GET", f"{path}?format=json")
    assert (response.status, response.json["message"]) == (400, "format: is repeated or unknown.")


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("GET", "/api/tools?limit=1&limit=2", None, 400, "limit: is repeated"),
        ("GET", "/api/tools?limit=", None, 400, "limit: must be a number from 1 to 1000"),
        ("GET", "/api/audit?limit=1001", None, 400, "limit: must be a number from 1 to 1000"),
        ("GET", "/api/audit?cursor=%00", None, 400, "cursor"),
        ("GET", "/api/cache/flush?all=yes", None, 400, "all: must be true or false"),
        ("GET", "/api/cache/flush?all=true&tenant=", None, 400, "Name one"),
        ("GET", f"/api/cache/jobs/{10**30}", None, 404, "no such flush job"),
        ("GET", "/api/%FF%0A", None, 404, "no such route"),
        ("DELETE", f"{TENANTS}?name=", None, 400, "name: is required"),
        ("POST", TENANTS, b"", 400, "body"),
        ("POST", TOKENS, b"", 400, "not valid JSON"),
        ("POST", TOKENS, b"null", 400, "body"),
        ("POST", TOKENS, [], 400, "body"),
        ("POST", TOKENS, {}, 400, "name: is required"),
        ("POST", TOKENS, {"name": 5}, 400, "name: must be text"),
        ("POST", TOKENS, {"name": " a"}, 400, "name: must be text"),
        ("POST", TOKENS, {"name": "a", "role": ["hr"]}, 400, "role: is repeated or unknown"),
        ("POST", TOKENS, {"name": "a", "roles": "hr"}, 400, "roles"),
        ("POST", TOKENS, {"name": "a", "expiresAt": "2999-01-01T00:00:00"}, 400, "expiresAt"),
        ("PUT", TOKENS, {}, 405, "method"),
    ],
)
def test_bad_input_gets_a_clear_refusal_and_an_audit_record(gateway, method, path, body, status, words):
    response = gateway.admin(method, path, body)
    assert (response.status, set(response.json)) == (status, {"error", "message", "suggestion", "code"})
    assert words in response.json["message"]
    record = gateway.audit(response.headers["X-Request-Id"])
    assert (record["outcome"], record["status"], record["error"]) == ("refused", status, response.json["error"])


def test_head_checks_health_and_flushes_nothing(gateway):
    flush, post = gateway.admin("HEAD", "/api/cache/flush?all=true"), gateway.request("POST", "/healthz")
    assert [(each.status, each.headers["Allow"]) for each in (flush, post)] == [(405, "GET, POST"), (405, "GET, HEAD")]
    assert gateway.request("HEAD", "/healthz").status == 200


@pytest.mark.parametrize("kind", [None, "application/x-www-form-urlencoded", "multipart/form-data", "a/b; charset=hex"])
def test_a_body_is_read_whatever_its_content_type(gateway, kind):
    token = b"\xef\xbb\xbf" + json.dumps({"name": unique("user")}).encode()
    tenant = yaml.safe_dump(manifest("Tenant", unique("tenant"))).encode()
    for path, body in ((TOKENS, token), (TENANTS, tenant)):
        assert as_admin(gateway, "POST", path, body, Content_Type=kind).status == 201


@pytest.mark.parametrize(("path", "limit"), [(TOKENS, 2**20), (TENANTS, 4 * 2**20)])
def test_a_chunked_body_is_read_up_to_the_routes_limit(gateway, path, limit):
    body = json.dumps({"name": unique("user")} if path == TOKENS else manifest("Tenant", unique("tenant"))).encode()
    padding = b" " * (limit - len(body))
    assert [gateway.admin("POST", path, iter([body, padding + more])).status for more in (b"", b" ")] == [201, 413]


def test_a_long_number_in_a_manifest_keeps_its_digits(gateway):
    name, number = unique("user"), b"12345678901234567890.123456789012345678901"
    body = json.dumps(manifest("Principal", name, attributes={"limit": "NUMBER"})).encode().replace(b'"NUMBER"', number)
    assert number in gateway.admin("POST", "/apis/erpbridge.io/v1/principals", body).body


def test_runserver_manages_and_calls_tools(install, upstream):
    installation, port = install(), free_port()
    process = installation.spawn(BIN / "toolplane", "runserver", "--noreload", port)
    server = Server(installation, process, port).ready()
    server.apply(tool("read", {"endpoint": upstream.url}, cache=CACHED))
    user = server.user()
    answers = [user.on(interface=interface).call("read") for interface in ("rest", "mcp")]
    assert [server.audit(answer.id)["outcome"] for answer in answers] == ["miss", "hit"]


@pytest.mark.parametrize("lifespan", ["on", "off"])
def test_another_asgi_server_serves_every_kind_of_route(install, upstream, lifespan):
    installation, port = install(), free_port()
    process = installation.spawn(BIN / "uvicorn", "toolplane.asgi:application", "--port", port, "--lifespan", lifespan)
    server = Server(installation, process, port).ready()
    server.apply(tool("read", {"endpoint": upstream.url}, cache=CACHED))
    user = server.user()
    answers = [user.on(interface=interface).call("read") for interface in ("rest", "mcp")]
    assert [server.audit(answer.id)["outcome"] for answer in answers] == ["miss", "hit"]
    assert server.request("GET", "/admin/login/").status == 200


def visit(paths, tokens_path):
    from django.test import Client

    from tools.identity import tokens
    from tools.manifests.applying import apply
    from tools.manifests.documents import Document

    principal = {"apiVersion": "erpbridge.io/v1", "kind": "Principal", "metadata": {"name": "ann"}, "spec": {}}
    apply([Document(principal, "test")], "test")
    secret = tokens.issue("ann", "test", scopes=["admin"])[1]
    client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {secret}", "Host": "localhost"})
    assert {path: client.get(path).status_code for path in paths} == dict.fromkeys(paths, 200)
    assert client.post(tokens_path, {"name": "ann"}, "application/json").status_code == 201
    assert "no such tool" in client.post("/api/tools/invoke", {"name": "a"}, "application/json").json()["message"]
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    print(client.post("/mcp", ping, "application/json").json()["result"])


def test_djangos_test_client_reaches_every_kind_of_route_and_leaves_no_worker_behind(install):
    installation = install()
    paths = [*OPEN, *GUARDED, "/.well-known/oauth-protected-resource/mcp", "/admin/login/"]
    script = f"{inspect.getsource(visit)}\nvisit({paths!r}, {TOKENS!r})"
    assert installation.run("shell", "-v0", "-c", script).stdout.strip() == "{}"
    count = "from cachegov.models import Worker; print(Worker.objects.count())"
    assert installation.run("shell", "-v0", "-c", count).stdout.strip() == "0"


def test_the_description_is_valid_openapi_made_without_warnings():
    document = description.__wrapped__()
    assert not GENERATOR_STATS
    validate_schema(json.loads(json.dumps(document)))
    assert {"/api/tools/invoke", "/api/audit/{requestId}", TENANTS} <= set(document["paths"])
    assert set(KINDS) <= set(document["components"]["schemas"])
    assert "upstream" in document["components"]["schemas"]["CallError"]["properties"]


def test_commands_do_not_import_the_web_frameworks(gateway):
    imports = gateway.installation.run("get", "tenants", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "django" in imports and "rest_framework" not in imports and "drf_spectacular" not in imports
