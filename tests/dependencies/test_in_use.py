"""Every dependency does its job once. `make test-lowest` runs this on the lowest versions that we allow."""

import re

import pytest

from tests.admin.staff import Staff, create_staff
from tests.postgres.sources import LIST, Database, rows, warm
from tests.support.gateway import BIN
from tests.support.identity import Provider
from tests.support.manifests import CACHED, manifest, tool, unique
from tests.support.servers import PostgresServer, RedisServer, free_port
from tests.support.waiting import eventually


@pytest.fixture
def gateway(redis_gateway):
    return redis_gateway


def test_the_demo_gives_its_tour(install):
    demo = install(bare=True).spawn(BIN / "toolplane", "demo", "--port", free_port())
    eventually(lambda: demo.poll() is not None or "Ctrl-C" in demo.log.read_text(), 120)
    output = demo.log.read_text()
    assert re.findall(r"^   \w+: (\w+)", output, re.M) == ["miss", "hit", "miss", "bypass", "miss", "hit"], output


def test_two_servers_share_an_entry_through_redis(gateway, redis_replica, redis_server, make, interface):
    module = unique("module")
    name, user = make(cache=CACHED, module=module), gateway.user().on(interface=interface)
    assert [user.on(server).call(name).outcome for server in (gateway, redis_replica)] == ["miss", "hit"]
    assert redis_server.client.keys(f"*:entry:{module}:*")


def test_an_mcp_source_is_called(gateway, upstream):
    def answer(seen):
        discovered = {"supportedVersions": ["2026-07-28"], "capabilities": {}, "ttlMs": 0, "cacheScope": "private"}
        called = {"content": [], "structuredContent": seen.json["params"].get("arguments")}
        result = called if seen.json["method"] == "tools/call" else discovered
        return 200, {}, {"jsonrpc": "2.0", "id": seen.json["id"], "result": {"resultType": "complete", **result}}

    upstream.answer("/mcp", answer)
    name = unique("echo")
    gateway.apply(
        manifest("Source", name, type="mcp", url=f"{upstream.url}/mcp"),
        tool(name, {"type": "mcp", "source": name, "tool": "echo"}, annotations={"readOnlyHint": True}),
    )
    assert gateway.user().call(name, {"a": 1}).result["structuredContent"] == {"a": 1}


def test_postgres_tools_are_cached_until_a_commit(gateway):
    # Not the control database's cluster, whose commits could end the entry.
    with PostgresServer("autovacuum=off") as cluster:
        db = Database(cluster, gateway)
        with db.admin:
            db.track()
            declared, free = db.tool(LIST), db.tool(mode="query")
            assert warm(db.bob, declared) == warm(db.bob, free, {"sql": LIST}) == [["b-one"]]
            db.run("UPDATE devices SET name = 'renamed' WHERE id = 3")
            assert rows(db.bob.call(declared)) == [["renamed"]]


def test_a_jwt_signs_a_caller_in(gateway, upstream, make):
    assert Provider(gateway, upstream, [gateway.tenant()]).user().call(make()).outcome == "bypass"


def test_a_celery_worker_finishes_a_flush(install):
    with RedisServer() as redis:
        server = install(REDIS_URL=redis.url, CELERY_BROKER_URL=redis.url).serve()
        server.installation.spawn(BIN / "celery", "-A", "toolplane", "worker", "--pool", "solo", "--without-mingle")
        job = server.admin("POST", "/api/cache/flush?all=true").json["job"]
        eventually(lambda: server.admin("GET", f"/api/cache/jobs/{job}").json["state"] == "done", 90, pause=0.3)


def test_the_management_routes_a_command_and_the_admin_answer(install):
    server = install().serve()
    for path in ("/api/openapi.json", "/api/audit", "/metrics"):
        assert server.admin("GET", path).status == 200, path
    tenant = server.tenant()
    assert tenant in server.installation.run("get", "tenants").stdout
    create_staff(server.installation)
    staff = Staff(server)
    assert "Hit rate" in staff.log_in("viewer").text
    assert tenant in staff.get("/admin/tools/revision/").text
    assert staff.get("/static/toolplane/admin.css").status == 200
