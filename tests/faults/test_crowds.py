"""Waiting, a slow body and a slow reader hold no thread."""

import http.client
import socket
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

from tests.support.crowd import crowd, post, reply_on
from tests.support.manifests import CACHED, tool
from tests.support.waiting import eventually

CROWD = 10_000
INVOKE = "/api/tools/invoke"


def threads_of(server):
    ((pid,),) = server.installation.sql("SELECT pid FROM cachegov_worker")
    return len(list(Path(f"/proc/{pid}/task").iterdir()))


@pytest.mark.parametrize("backend", ["memory", "redis"])
def test_ten_thousand_callers_of_one_slow_key_are_all_answered_from_one_call(install, upstream, redis, backend):
    server = install(REDIS_URL=redis.url if backend == "redis" else None).serve()
    server.apply(tool("slow", {"endpoint": upstream.url + "/x", "timeoutMs": 240_000}, cache=CACHED))
    token, call = server.user().token, {"name": "slow"}
    over_mcp = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    requests = [post(INVOKE, call, token), post("/mcp", over_mcp, token)] * (CROWD // 2)
    with ExitStack() as stack:
        with upstream.holding("/x"):
            connections = stack.enter_context(crowd(server, requests))
            eventually(lambda: server.waiting() == CROWD, 120, pause=0.5)
            assert threads_of(server) < 60
        replies = [reply_on(connection)[1] for connection in connections]
    outcomes = Counter(
        (each.get("provenance") or each["result"]["_meta"]["toolplane/provenance"])["outcome"] for each in replies
    )
    assert (outcomes, len(upstream.calls)) == ({"miss": 1, "coalesced": CROWD - 1}, 1)


def test_ten_thousand_half_sent_requests_stop_neither_hits_nor_readiness_nor_a_revocation(install, upstream):
    server = install(TOOLPLANE_CLIENT_TIMEOUT_SECONDS=240).serve()
    server.apply(tool("read", {"endpoint": upstream.url}, cache=CACHED))
    user, admin_token = server.user(), server.installation.admin_token
    user.call("read")
    halves = [
        post("/admin/login/", b"username=a", length=99),
        post(INVOKE, b'{"na', user.token, 99),
        post("/mcp", b'{"js', user.token, 99),
        post("/api/auth/tokens", b'{"na', admin_token, 99),
        b"POST /mcp HTTP/1.1\r\nHost: loc",
    ]
    with crowd(server, halves * (CROWD // 5)):
        assert [user.on(interface=interface).call("read").outcome for interface in ("rest", "mcp")] == ["hit"] * 2
        assert [server.request("GET", path).status for path in ("/readyz", "/admin/login/")] == [200] * 2
        assert server.admin("DELETE", f"/api/auth/tokens/{user.token_id}").status == 204
        assert (user.call("read").response.status, threads_of(server) < 60) == (401, True)


def test_a_client_that_stops_sending_or_reading_is_given_up(install, upstream):
    server = install(TOOLPLANE_CLIENT_TIMEOUT_SECONDS=2).serve()
    upstream.answer("/x", ["x" * 15_000_000])
    server.apply(tool("large", {"endpoint": upstream.url + "/x"}))
    user, admin_token = server.user(), server.installation.admin_token
    with crowd(
        server,
        [post("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "large"}}, user.token)],
    ) as (deaf,):
        deaf.recv(1, socket.MSG_PEEK)
        # Two rounds take twice the deadline, which therefore has passed for the reader too.
        for _ in range(2):
            halves = [post(path, b"{", admin_token, 99) for path in (INVOKE, "/api/auth/tokens", "/admin/login/")]
            with crowd(server, [*halves, b"GET /healthz HTTP/1.1\r\nHo"]) as (*bodies, head):
                assert [(status, body["error"]) for status, body in map(reply_on, bodies)] == [
                    (408, "REQUEST_TIMEOUT")
                ] * 3
                assert head.recv(12) in (b"", b"HTTP/1.1 408")
        with pytest.raises(http.client.IncompleteRead):
            reply_on(deaf)
    assert len(user.call("large").result[0]) == 15_000_000


def test_large_bodies_with_no_token_do_not_use_up_the_memory_for_calls(install, upstream):
    server = install().serve()
    server.apply(tool("write", {"endpoint": upstream.url, "method": "POST"}))
    user, large = server.user(), "x" * 900_000
    path, almost = "/apis/erpbridge.io/v1/tools", b" " * (4 * 2**20 - 1)
    with crowd(
        server, [post(path, almost, length=len(almost) + 1)] * 63 + [post(path, almost[:-500_000], length=len(almost))]
    ):
        eventually(lambda: _is_shed(server, path, large * 4), pause=0.2)
        assert user.call("write", {"text": large}).error is None
    eventually(lambda: not _is_shed(server, path, large * 4), pause=0.2)


def _is_shed(server, path, text):
    try:
        return server.admin("POST", path, {"padding": text}).status == 503
    except ConnectionError:
        # The refusal came before the body was all sent.
        return True


def test_liveness_does_not_wait_behind_requests_that_need_a_hung_control_database(install, control_postgres):
    server = install(DATABASE_URL=(url := control_postgres.new_database())).serve()
    listing = f"GET /api/tools HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {server.user().token}\r\n\r\n".encode()
    with psycopg.connect(url) as holder:
        holder.execute("LOCK tools_counter")
        with crowd(server, [listing, b"GET /readyz HTTP/1.1\r\nHost: a\r\n\r\n"] * 50):
            assert server.request("GET", "/healthz").status == 200
