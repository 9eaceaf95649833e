"""Requests whose bodies come late, or never whole."""

import json
import socket
import time
from contextlib import closing

import pytest

from tests.support.manifests import tool, unique
from tests.support.waiting import eventually


def begin(server, path, token, length):
    """Sends the headers, and leaves the gateway time to sign the caller in."""
    connection = server.send("POST", path, None, token, {"Content-Length": str(length)})
    time.sleep(0.3)
    return closing(connection)


@pytest.mark.parametrize("path", ["/api/tools/invoke", "/api/auth/tokens"])
def test_a_body_that_is_held_back_does_not_outlast_a_revocation(memory_gateway, upstream, path):
    name = unique("name")
    memory_gateway.apply(tool(name, {"endpoint": upstream.url, "method": "POST"}))
    issued, body = memory_gateway.token(unique("admin"), scopes=["admin"]), json.dumps({"name": name}).encode()
    with begin(memory_gateway, path, issued["token"], len(body)) as connection:
        memory_gateway.admin("DELETE", f"/api/auth/tokens/{issued['id']}")
        connection.send(body)
        assert (connection.getresponse().status, upstream.calls) == (401, [])


def test_a_manifest_that_is_cut_short_is_not_applied(memory_gateway):
    name, path = unique("tool"), "/apis/erpbridge.io/v1/tools"
    start = f"apiVersion: erpbridge.io/v1\nkind: MCPTool\nmetadata: {{name: {name}}}\n".encode()
    issued = memory_gateway.token(principal := unique("admin"), scopes=["admin"])
    with begin(memory_gateway, path, issued["token"], len(start) + 40) as connection:
        connection.send(start)
        connection.sock.shutdown(socket.SHUT_WR)
        (record,) = eventually(lambda: memory_gateway.records(f"principal={principal}"))
    assert (record["status"], memory_gateway.admin("POST", path, iter([start])).status) == (400, 400)
    assert memory_gateway.admin("GET", f"{path}?name={name}").json == []


@pytest.mark.parametrize("kind", ["text/plain; a*=bogus''%41", "a/b; charset*=utf-8''%00", "a/b; charset=hex"])
def test_an_odd_content_type_breaks_nothing(memory_gateway, kind):
    paths = ["/api/tools?q=a", "/admin/login/?next=a"]
    assert [memory_gateway.request("GET", path, headers={"Content-Type": kind}).status for path in paths] == [401, 200]
