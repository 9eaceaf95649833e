from functools import partial

from tests.support.gateway import Client
from tests.support.manifests import CACHED, manifest, tool, unique
from tests.support.waiting import at_once, eventually, in_background


def test_a_rate_limit_is_for_each_principal_and_counts_hits(gateway, upstream, interface):
    name, user = unique("tool"), gateway.user().on(interface=interface)
    gateway.apply(
        tool(name, {"endpoint": upstream.url}, cache=CACHED, rateLimit={"requestsPerSecond": 0.01, "burst": 2})
    )
    answers = [user.call(name) for _ in range(3)]
    assert [answer.outcome for answer in answers] == ["miss", "hit", "RATE_LIMITED"]
    assert (answers[2].response.status, 50 < int(answers[2].response.headers["Retry-After"]) <= 100) == (429, True)
    assert gateway.user().call(name).error is None


def test_limits_hold_across_servers(redis_gateway, redis_replica, upstream):
    rated, capped, user = unique("tool"), unique("tool"), redis_gateway.user()
    redis_gateway.apply(
        tool(rated, {"endpoint": upstream.url}, rateLimit={"requestsPerSecond": 0.01}),
        tool(capped, {"endpoint": upstream.url + "/x"}, concurrency={"limit": 1}),
    )
    assert [each.call(rated).error for each in (user, user.on(redis_replica))] == [None, "RATE_LIMITED"]
    with upstream.holding("/x"):
        running = in_background(user.call, capped)
        eventually(lambda: upstream.seen("/x"))
        assert redis_gateway.user().on(redis_replica).call(capped).error == "RATE_LIMITED"
    assert (running.result().error, user.on(redis_replica).call(capped).error) == (None, None)


def test_a_concurrency_limit_for_each_principal_leaves_the_others_free(gateway, upstream):
    name, busy, other = unique("tool"), gateway.user(), gateway.user()
    gateway.apply(tool(name, {"endpoint": upstream.url + "/x"}, concurrency={"limit": 1, "perPrincipal": True}))
    with upstream.holding("/x"):
        calls = [in_background(user.call, name) for user in (busy, other)]
        eventually(lambda: len(upstream.calls) == 2)
        refused = busy.call(name).response
    assert (refused.status, refused.headers["Retry-After"], [call.result().error for call in calls]) == (
        429,
        "1",
        [None] * 2,
    )


def test_a_hung_source_starves_neither_hits_nor_other_sources_nor_other_tenants(install, upstream):
    server = install(TOOLPLANE_MAX_WAITING_CALLS=56).serve()
    server.apply(
        manifest("Source", "hung", url=upstream.url, maxConcurrency=8),
        tool("slow", {"source": "hung", "endpoint": "/hang", "timeoutMs": 120_000}),
        tool("quick", {"source": "hung", "endpoint": "/quick"}),
        tool("elsewhere", {"endpoint": upstream.url + "/other"}, cache=CACHED),
    )
    greedy, modest = server.user(tenant=server.tenant()), server.user(tenant=server.tenant())
    with upstream.holding("/hang"):
        calls = at_once([partial(greedy.call, "slow")] * 100)
        eventually(lambda: sum(call.done() for call in calls) >= 60)
        assert [greedy.call("elsewhere").outcome for _ in range(2)] == ["miss", "hit"]
        assert (modest.call("quick").error, server.stats()["hits"]) == (None, 1)
        # Those that queued are shed too, once they have waited a few seconds.
        eventually(lambda: sum(call.done() for call in calls) == 94)
        assert len(upstream.seen("/hang")) == 6
        shed = [call.result() for call in calls if call.done()]
    assert {(each.error, each.response.status, each.response.headers["Retry-After"]) for each in shed} == {
        ("OVERLOADED", 503, "1")
    }
    assert sum(call.result().error is None for call in calls) == 6


def test_a_hung_staging_source_leaves_production_alone(memory_gateway, upstream):
    name, user = unique("tool"), memory_gateway.user()
    environments = {"staging": {"url": upstream.url + "/staging"}}
    memory_gateway.apply(
        manifest("Source", name, url=upstream.url, environments=environments, maxConcurrency=1),
        tool(name, {"source": name, "endpoint": "/x"}),
    )
    staging = Client(memory_gateway, memory_gateway.token(user.name, environment="staging")["token"])
    with upstream.holding("/staging/x"):
        in_background(staging.call, name)
        eventually(lambda: upstream.calls)
        assert user.call(name).error is None


def test_a_crowd_of_management_requests_does_not_use_up_the_database_connections(redis_gateway):
    scrapes = at_once([partial(redis_gateway.admin, "GET", "/metrics")] * 40)
    assert {scrape.result().status for scrape in scrapes} == {200}
