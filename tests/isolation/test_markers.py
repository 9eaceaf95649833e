import pytest

from tests.support.gateway import Client
from tests.support.manifests import CACHED, manifest, tool
from tests.support.servers import RedisServer, free_port

SECRET, ARGUMENT, RESULT, ATTRIBUTE = "MARKsecret", "MARKargument", "MARKresult", "MARKattribute"


@pytest.mark.parametrize("backend", ["memory", "redis"])
def test_no_secret_argument_or_result_is_left_anywhere(install, upstream, backend):
    with RedisServer() as redis:
        installation = install(
            REDIS_URL=redis.url if backend == "redis" else None, KEY=SECRET, TOOLPLANE_LOG_LEVEL="debug"
        )
        server = installation.serve()
        upstream.answer("/ok", {"value": RESULT, RESULT: 1})
        upstream.answer("/bad", lambda seen: (400, {}, {"echo": seen.target, "value": RESULT}))
        upstream.answer("/down", {"value": RESULT}, 500)
        upstream.answer("/garbled", f"{{{RESULT}".encode())
        security, identity = (
            {"authType": "bearer", "credentialRef": "KEY"},
            {"headers": {"X-Site": "{attributes.site}"}},
        )
        server.apply(manifest("Source", "erp", url=upstream.url, security=security, identity=identity))
        spec = {
            "cache": CACHED,
            "inputSchema": {"properties": {"n": {"type": "integer"}}, "additionalProperties": True},
        }
        names = ["ok", "bad", "down", "garbled"]
        for name in names:
            server.apply(
                tool(
                    name,
                    {"source": "erp", "endpoint": f"/{name}"},
                    rateLimit={"requestsPerSecond": 1000, "burst": 99},
                    **spec,
                )
            )
        server.apply(tool("away", {"endpoint": f"http://127.0.0.1:{free_port()}/{{q}}"}, **spec))
        user = server.user(attributes={"site": ATTRIBUTE})

        def traffic():
            for client in (user, user.on(interface="mcp"), Client(server, f"wrong{SECRET}")):
                for name in (*names, "away", "missing"):
                    for arguments in ({"q": ARGUMENT, ARGUMENT: 1}, {"n": ARGUMENT}):
                        client.call(name, arguments)
            server.request("POST", "/mcp", f'{{"method": "{ARGUMENT}'.encode(), user.token)
            server.request("GET", f"/api/tools?q={ARGUMENT}", token=user.token)

        traffic()
        assert user.call("ok", {"q": ARGUMENT, ARGUMENT: 1}).outcome == "hit"
        places = {"metrics": server.admin("GET", "/metrics").body, "audit": str(server.records("")).encode()}
        traffic()
        # Frozen, so that the spool still holds its lines.
        user.call("ok")
        server.freeze()
        keys = redis.client.keys()
        places["redis"] = b"".join(key + (redis.client.dump(key) or b"") for key in keys)
        places["logs"] = installation.logs().encode()
        places["spool"] = b"".join(path.read_bytes() for path in (installation.data / "spool").iterdir())
        database = b"".join(path.read_bytes() for path in installation.data.glob("*.sqlite3*"))

    assert bool(keys) == (backend == "redis")
    assert b"UPSTREAM_UNREACHABLE" in places["logs"]
    for place, content in places.items():
        assert b"MARK" not in content, place
    for marker in (SECRET, ARGUMENT, RESULT, user.token, installation.admin_token):
        assert all(marker.encode() not in content for content in (database, *places.values())), marker
