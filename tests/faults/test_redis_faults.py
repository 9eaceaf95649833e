import pytest

from tests.support.manifests import CACHED, tool
from tests.support.waiting import eventually, in_background


@pytest.fixture
def server(install, redis, upstream):
    installation = install(REDIS_URL=redis.url)
    # A sweep could delete what a flush is about to count.
    installation.postpone("sweep_orphans")
    server = installation.serve()
    server.apply(*(tool(name, {"endpoint": upstream.url + "/x"}, cache=CACHED) for name in ("read", "other")))
    return server


@pytest.mark.parametrize("fault", ["killed", "frozen"])
def test_calls_bypass_an_absent_redis_and_changes_made_meanwhile_hold(server, redis, fault):
    user, revoked = server.user(roles=["a"]), server.user(roles=["a"])
    old = user.call("read")
    assert [user.call("other").outcome, revoked.call("read").outcome] == ["miss", "hit"]
    # So that a killed Redis comes back from an old dump.
    redis.client.save()
    redis.kill() if fault == "killed" else redis.freeze()

    answers = [user.call("read") for _ in range(20)]
    assert {(answer.outcome, answer.provenance["reason"]) for answer in answers} == {("bypass", "cache_unavailable")}
    assert len({answer.result["serial"] for answer in answers}) == 20
    cause = "ConnectionError" if fault == "killed" else "TimeoutError"
    assert server.installation.logs().count(f"read bypassed the cache: cache_unavailable ({cause})") == 1
    flushed = server.admin("POST", "/api/cache/flush?tool=read").json
    assert (flushed["status"], flushed["deleted"]) == ("ok", None)
    server.admin("DELETE", f"/api/auth/tokens/{revoked.token_id}")
    assert server.request("GET", "/readyz").json["status"] == "degraded"
    assert server.admin("GET", "/api/cache/stats").json["status"] == "unreachable"

    redis.start() if fault == "killed" else redis.thaw()
    eventually(lambda: user.call("other").outcome == "hit")
    fresh = user.call("read")
    assert (fresh.outcome, fresh.result != old.result, revoked.call("read").response.status) == ("miss", True, 401)
    eventually(lambda: server.admin("GET", f"/api/cache/jobs/{flushed['job']}").json["state"] == "done", 60, pause=0.5)
    assert redis.client.dbsize() == 2


def test_a_frozen_redis_is_asked_a_few_times_and_not_for_each_call(server, redis):
    user = server.user()
    user.call("read")
    redis.client.config_resetstat()
    redis.freeze()
    assert {user.call("read").outcome for _ in range(50)} == {"bypass"}
    redis.thaw()
    assert redis.client.info("commandstats").get("cmdstat_mget", {"calls": 0})["calls"] <= 2


def test_a_server_starts_without_redis_and_never_falls_back_to_memory(install, redis, upstream):
    redis.kill()
    server = install(REDIS_URL=redis.url).serve()
    server.apply(tool("read", {"endpoint": upstream.url}, cache=CACHED))
    user = server.user()
    assert [user.call("read").outcome for _ in range(2)] == ["bypass"] * 2


def test_redis_dying_during_a_computation_costs_no_answer(server, redis, upstream):
    with upstream.holding("/x"):
        call = in_background(server.user().call, "read")
        eventually(lambda: upstream.calls)
        redis.kill()
    assert (call.result().outcome, len(upstream.calls)) == ("bypass", 1)


def test_a_full_redis_still_gives_hits_and_takes_flushes(server, redis):
    user = server.user()
    user.call("read")
    redis.client.config_set("maxmemory", 1)
    full = user.call("other")
    assert (user.call("read").outcome, full.outcome, full.provenance["reason"]) == ("hit", "bypass", "cache_full")
    assert server.admin("POST", "/api/cache/flush?all=true").json["deleted"] == 1
    redis.client.config_set("maxmemory", 0)
    assert [user.call("read").outcome for _ in range(2)] == ["miss", "hit"]


@pytest.mark.parametrize("damage", ["flipped", "cut", "empty", "other type", "copied"])
def test_a_damaged_or_misplaced_entry_is_a_miss_and_is_replaced(server, redis, damage):
    user, client = server.user(), redis.client
    user.call("read"), user.call("other")
    (key,), (other,) = client.keys("*:entry:*:read:*"), client.keys("*:entry:*:other:*")
    value = client.getdel(key)
    if damage == "other type":
        client.rpush(key, value)
    else:
        flipped = value[:40] + bytes([value[40] ^ 1]) + value[41:]
        client.set(key, {"flipped": flipped, "cut": value[:5], "empty": b"", "copied": client.get(other)}[damage])
    miss, hit = user.call("read"), user.call("read")
    assert (miss.outcome, hit.outcome, hit.result["serial"]) == ("miss", "hit", 2)


def test_no_flush_touches_a_key_that_is_not_ours(server, redis, install, upstream):
    neighbour = install(REDIS_URL=redis.url).serve()
    neighbour.apply(tool("read", {"endpoint": upstream.url}, cache=CACHED))
    theirs = neighbour.user()
    redis.client.mset({"session:1": "a", "toolplane:other": "b"})
    theirs.call("read"), server.user().call("read")
    assert server.admin("POST", "/api/cache/flush?all=true").json["deleted"] == 1
    assert (redis.client.dbsize(), theirs.call("read").outcome, server.stats()["exactKeys"]) == (3, "hit", 0)
