import os
import signal
import sqlite3
from contextlib import suppress

import psycopg
import pytest

from tests.support.manifests import CACHED, manifest, tool
from tests.support.servers import PostgresServer
from tests.support.waiting import eventually, in_background
from tools.control.changes import outlast_read_windows


@pytest.fixture(scope="module")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def server(install, postgres, upstream):
    server = install(DATABASE_URL=postgres.new_database()).serve()
    server.apply(
        tool("read", {"endpoint": upstream.url + "/x"}, cache=CACHED),
        tool(
            "write",
            {"endpoint": upstream.url + "/w", "method": "POST", "timeoutMs": 120_000},
            cache={"flushOn": ["read"]},
        ),
    )
    return server


def test_without_the_control_database_every_call_gets_503_until_it_is_back(server, postgres, upstream):
    user = server.user()
    user.call("read")
    postgres.stop()
    try:
        outlast_read_windows()
        refused = [
            user.on(interface=interface).call(name) for interface in ("rest", "mcp") for name in ("read", "write")
        ]
        assert {(each.error, each.response.status) for each in refused} == {("CONTROL_UNAVAILABLE", 503)}
        assert [server.request("GET", path).status for path in ("/healthz", "/readyz")] == [200, 503]
        assert "/readyz" not in server.installation.logs()
        assert "cannot be reached" in server.installation.run("get", "tools", check=False).stderr
    finally:
        postgres.start()
    eventually(lambda: user.call("read").outcome == "hit", 60)
    assert upstream.seen("/w") == []
    eventually(lambda: [server.audit(each.id).get("status") for each in refused] == [503] * 4, 60)


def test_a_frozen_control_database_gives_503_and_not_old_policy(server, postgres):
    user = server.user()
    user.call("read")
    with psycopg.connect(postgres.url()) as connection:
        backends = [pid for (pid,) in connection.execute("SELECT pid FROM pg_stat_activity WHERE datname LIKE 'db_%'")]
    frozen = [int((postgres.data / "postmaster.pid").read_text().split()[0]), *backends]

    def send(number):
        for pid in frozen:
            # An autovacuum worker, or a backend whose client has left, may have ended.
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        eventually(lambda: user.call("read").response.status == 503)
    finally:
        send(signal.SIGCONT)
    eventually(lambda: user.call("read").outcome == "hit", 60)


def test_a_flush_that_the_database_missed_follows_when_it_is_back(server, postgres, upstream):
    user = server.user()
    user.call("read")
    with upstream.holding("/w"):
        write = in_background(user.call, "write")
        eventually(lambda: upstream.seen("/w"))
        postgres.stop()
    try:
        assert (write.result().error, write.result().response.headers["Retry-After"]) == ("RESULT_WITHHELD", None)
    finally:
        postgres.start()
    assert eventually(lambda: (answer := user.call("read")).error is None and answer, 60).outcome == "miss"


def test_a_restored_database_is_noticed_although_its_counter_repeats(install, upstream):
    server = install().serve()
    server.apply(tool("read", {"endpoint": upstream.url}, cache=CACHED, security={"allowedRoles": ["hr"]}))
    user = server.user()
    live, backup = (
        sqlite3.connect(server.installation.data / "toolplane.sqlite3", timeout=30),
        sqlite3.connect(":memory:"),
    )
    live.backup(backup)
    server.apply(manifest("Principal", user.name, roles=["hr"]))
    assert user.call("read").error is None
    server.freeze()
    backup.backup(live)
    server.installation.apply(manifest("Tenant", "a"))
    server.signal(signal.SIGCONT)
    assert user.call("read").error == "RESOURCE_NOT_FOUND"
