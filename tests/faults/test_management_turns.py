"""Management requests that have to wait for one of their few threads."""

import sqlite3
from contextlib import ExitStack, closing, contextmanager

from tests.support.manifests import unique
from tests.support.waiting import in_background
from toolplane.bridge import THREADS


@contextmanager
def all_threads_taken(server):
    """Each waits for SQLite's write lock, which the connection that this gives holds."""
    with ExitStack() as held:
        database = held.enter_context(closing(sqlite3.connect(server.installation.data / "toolplane.sqlite3", 30)))
        database.execute("BEGIN IMMEDIATE")
        for _ in range(THREADS):
            body, token = {"name": unique("user")}, server.installation.admin_token
            held.enter_context(closing(server.send("POST", "/api/auth/tokens", body, token)))
        # A command takes long enough for the requests before it to arrive.
        server.installation.run("token", "list")
        yield database


def test_a_request_that_waits_for_its_turn_does_not_outlast_a_revocation(install):
    server = install().serve()
    issued = server.token(unique("admin"), scopes=["admin"])
    with all_threads_taken(server) as database:
        waiting = in_background(server.request, "GET", "/api/auth/tokens", token=issued["token"])
        server.installation.run("token", "list")
        database.execute("UPDATE tools_token SET revoked_at = CURRENT_TIMESTAMP WHERE id = ?", [issued["id"]])
        database.execute("UPDATE tools_counter SET stamp = 'changed'")
        database.commit()
    assert waiting.result().status == 401


def test_health_the_tool_list_and_the_admin_wait_for_no_management_turn(install):
    server = install().serve()
    with all_threads_taken(server):
        paths = ["/healthz", "/mcp/health", "/readyz", "/api/tools", "/admin/login/"]
        assert [server.admin("GET", path).status for path in paths] == [200] * 5
