"""Management requests that have to wait for a turn at the control database."""

from contextlib import ExitStack, closing

from tests.support.manifests import unique
from tests.support.waiting import in_background
from tools.control.database import TURNS


def test_a_request_that_waits_for_its_turn_does_not_outlast_a_revocation(install):
    server = install().serve()
    issued, held = server.token(unique("admin"), scopes=["admin"]), {"Content-Length": "2"}
    with ExitStack() as holders:
        for _ in range(TURNS):
            holders.enter_context(
                closing(server.send("POST", "/api/auth/tokens", None, server.installation.admin_token, held))
            )
        # A command takes long enough for the requests before it to arrive.
        server.installation.run("token", "list")
        waiting = in_background(server.request, "GET", "/api/auth/tokens", token=issued["token"])
        server.installation.run("token", "revoke", issued["id"])
    assert waiting.result().status == 401
