import signal
import time
from collections import Counter
from functools import partial

import pytest

from tests.support.manifests import CACHED, SHARED, manifest, tool, unique
from tests.support.waiting import at_once, eventually, in_background


def crowd(server, upstream, users, name, path="/x"):
    """Every user calls at one moment, and the source answers only when all are waiting."""
    with upstream.holding(path):
        calls = at_once([partial(user.call, name) for user in users])
        eventually(lambda: server.waiting() == len(users), 90, pause=0.2)
    return [call.result() for call in calls]


@pytest.mark.parametrize("tenants", [1, 5])
def test_500_cold_calls_over_two_servers_make_one_upstream_call_a_tenant(
    redis_gateway, redis_replica, upstream, tenants
):
    name, servers = unique("tool"), [redis_gateway, redis_replica]
    redis_gateway.apply(
        manifest("Source", name, url=upstream.url, identity={"headers": {"X-Tenant": "{tenant}"}}),
        tool(name, {"source": name, "endpoint": "/x", "timeoutMs": 120_000}, cache=SHARED),
    )
    names = [redis_gateway.tenant() for _ in range(tenants)]
    users = [redis_gateway.user(tenant=tenant) for tenant in names]
    callers = [
        users[number % tenants].on(servers[number % 2], ("rest", "mcp")[number // 10 % 2]) for number in range(500)
    ]
    answers = crowd(redis_gateway, upstream, callers, name)
    assert len(upstream.calls) == tenants
    assert [answer.result["as"]["x-tenant"] for answer in answers] == [names[number % tenants] for number in range(500)]
    records = redis_gateway.records(f"tool={name}")
    assert sorted(record["requestId"] for record in records) == sorted(answer.id for answer in answers)
    assert Counter(record["outcome"] for record in records) == {"miss": tenants, "coalesced": 500 - tenants}
    waiter = next(answer for answer in answers if answer.outcome == "coalesced")
    assert waiter.response.headers.get("Cache-Status", "collapsed").endswith("collapsed")
    assert waiter.provenance["originRequestId"] in redis_gateway.audit(waiter.id)["explanation"]


def test_a_leaders_failure_reaches_every_waiter_once_and_is_not_stored(
    redis_gateway, redis_replica, redis_server, upstream
):
    name, user = unique("tool"), redis_gateway.user()
    redis_gateway.apply(tool(name, {"endpoint": upstream.url + "/x"}, cache=CACHED))
    upstream.answer("/x", {}, 500)
    with upstream.holding("/x"):
        calls = at_once([partial(each.call, name) for each in [user, user.on(redis_replica)] * 10])
        eventually(lambda: redis_gateway.waiting() == 20 and redis_server.client.keys("*:follower:*"))
    assert ({call.result().error for call in calls}, len(upstream.calls)) == ({"UPSTREAM_UNREACHABLE"}, 1)
    upstream.answer("/x", "fine")
    assert user.call(name).result == "fine"


@pytest.mark.parametrize("limit", [{"CACHE_MEMORY_MAX_ENTRIES": 0}, {"CACHE_MAX_ENTRY_BYTES": 10}])
def test_what_cannot_be_stored_still_coalesces(install, upstream, limit):
    server = install(**limit).serve()
    server.apply(tool("read", {"endpoint": upstream.url + "/x"}, cache=CACHED))
    user = server.user()
    outcomes = Counter(answer.outcome for answer in crowd(server, upstream, [user] * 10, "read"))
    assert (outcomes, len(upstream.calls), user.call("read").outcome) == ({"miss": 1, "coalesced": 9}, 1, "miss")


def test_writes_never_coalesce(gateway, upstream):
    name = unique("tool")
    gateway.apply(tool(name, {"endpoint": upstream.url + "/x", "method": "POST"}))
    assert len({answer.result["serial"] for answer in crowd(gateway, upstream, [gateway.user()] * 5, name)}) == 5


@pytest.fixture
def lease_seconds():
    return 1


@pytest.fixture
def pair(install, redis, upstream, lease_seconds):
    """A user on each of two servers, whose leases are brief."""
    installation = install(REDIS_URL=redis.url, CACHE_LEASE_SECONDS=lease_seconds)
    first, second = installation.serve(), installation.serve()
    first.apply(tool("read", {"endpoint": upstream.url + "/x"}, cache=CACHED))
    user = first.user()
    return user, user.on(second)


def lead_and_follow(pair, redis, upstream):
    leading = in_background(pair[0].call, "read")
    eventually(lambda: upstream.calls)
    following = [in_background(pair[1].call, "read") for _ in range(5)]
    eventually(lambda: redis.client.keys("*:follower:*"))
    return leading, following


# Long enough for a busy machine to renew it in time.
@pytest.mark.parametrize("lease_seconds", [2])
def test_a_source_three_times_slower_than_the_lease_is_called_once(pair, redis, upstream, lease_seconds):
    with upstream.holding("/x"):
        leading, following = lead_and_follow(pair, redis, upstream)
        time.sleep(3 * lease_seconds)
    assert [call.result().outcome for call in (leading, *following)] == ["miss"] + ["coalesced"] * 5
    assert len(upstream.calls) == 1


def test_when_the_leader_is_killed_one_waiter_takes_over(pair, redis, upstream):
    with upstream.holding("/x"):
        _, following = lead_and_follow(pair, redis, upstream)
        pair[0].server.kill()
        eventually(lambda: len(upstream.calls) == 2)
    assert ({call.result().result["serial"] for call in following}, len(upstream.calls)) == ({1}, 2)


@pytest.mark.parametrize("successor", ["finished", "still at work"])
def test_a_leader_frozen_past_its_lease_can_neither_overwrite_nor_release(pair, redis, upstream, successor):
    frozen = pair[0].server
    with upstream.holding("/x"):
        leading, following = lead_and_follow(pair, redis, upstream)
        frozen.freeze()
        old_gate = upstream.gates["/x"]
        with upstream.holding("/x"):
            eventually(lambda: len(upstream.calls) == 2)
            old_gate.set()
            if successor == "still at work":
                (lease,) = redis.client.keys("*:lease:*")
                owner = redis.client.get(lease)
                frozen.signal(signal.SIGCONT)
                assert leading.result().result["serial"] == 0
                assert (redis.client.get(lease), redis.client.keys("*:entry:*")) == (owner, [])
    assert {call.result().result["serial"] for call in following} == {1}
    frozen.signal(signal.SIGCONT)
    assert leading.result().result["serial"] == 0
    assert [
        eventually(lambda user=user: (a := user.call("read")).outcome == "hit" and a).result["serial"] for user in pair
    ] == [1, 1]
