import threading

import pytest

from tests.support.manifests import SHARED, manifest, tool
from tests.support.servers import RedisServer
from tests.support.waiting import in_background


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("backend", "rounds"), [("redis", 1000), ("memory", 100)])
def test_no_call_after_a_revocation_is_answered_under_the_old_policy(
    install, upstream, control_postgres, backend, rounds
):
    """Each round grants, sees the grant used, revokes through one server, and at once calls the other."""
    with RedisServer() as redis:
        shared = {"REDIS_URL": redis.url, "DATABASE_URL": control_postgres.new_database()}
        installation = install(**shared if backend == "redis" else {})
        servers = [installation.serve(), installation.serve()]
        servers[0].apply(tool("payroll", {"endpoint": upstream.url}, cache=SHARED, security={"allowedRoles": ["hr"]}))
        user, done = servers[0].user(), threading.Event()

        def keep_leases_fresh():
            # Without traffic, a server would read the counter for each call, and the lease would go untested.
            while not done.wait(0.004):
                for server in servers:
                    user.on(server).call("payroll")

        background = in_background(keep_leases_fresh)
        try:
            for number in range(rounds):
                control, caller = (
                    servers[number % 2],
                    user.on(servers[1 - number % 2], ("rest", "mcp")[number // 2 % 2]),
                )
                control.apply(manifest("Principal", user.name, roles=["hr"]))
                assert caller.call("payroll").error is None, number
                control.apply(manifest("Principal", user.name))
                assert caller.call("payroll").error == "RESOURCE_NOT_FOUND", number
        finally:
            done.set()
            background.result()
