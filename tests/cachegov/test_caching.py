from itertools import count

import pytest

from tests.support.manifests import CACHED, SHARED, manifest, tool, unique
from tests.support.waiting import eventually, in_background


def test_a_miss_is_followed_by_a_hit_with_the_same_evidence(gateway, upstream, make, interface):
    name, user = make(cache=CACHED | {"ttlSeconds": 60}), gateway.user().on(interface=interface)
    miss, hit = user.call(name, {"a": 1}), user.call(name, {"a": 1})
    assert (miss.outcome, hit.outcome, len(upstream.calls)) == ("miss", "hit", 1)
    assert hit.result == miss.result
    assert hit.provenance["originRequestId"] == miss.provenance["requestId"] == miss.id != hit.id
    for field in ("evidence", "key", "scope", "computedAt", "expiresAt"):
        assert hit.provenance[field] == miss.provenance[field] is not None
    assert miss.response.headers["Cache-Status"] == "ToolPlane; fwd=miss"
    assert hit.response.headers["Cache-Status"].startswith("ToolPlane; hit; ttl=")


def test_caching_is_opt_in(gateway, upstream, make):
    name, user = make(), gateway.user()
    answers = [user.call(name), user.call(name)]
    assert [(each.outcome, each.provenance["reason"]) for each in answers] == [("bypass", "cache_disabled")] * 2
    assert len(upstream.calls) == 2


def test_a_ttl_of_zero_never_expires_and_any_other_does(gateway, make):
    lasting, brief, user = make(cache=CACHED), make(cache=CACHED | {"ttlSeconds": 1}), gateway.user()
    assert user.call(lasting).provenance["expiresAt"] is None
    first = user.call(brief)
    again = eventually(lambda: (answer := user.call(brief)).outcome == "miss" and answer, pause=0.1)
    assert again.provenance["computedAt"] >= first.provenance["expiresAt"]
    assert "expired" in gateway.audit(again.id)["explanation"]
    assert user.call(lasting).outcome == "hit"


def test_no_cache_recomputes_and_replaces_the_entry(gateway, make, interface):
    name, user = make(cache=CACHED), gateway.user().on(interface=interface)
    old, new = user.call(name), user.call(name, headers={"Cache-Control": "no-cache"})
    assert (new.outcome, new.provenance["reason"]) == ("miss", "no_cache")
    assert user.call(name).result == new.result != old.result


def test_defaults_member_order_and_json_text_do_not_change_the_key(gateway, make):
    schema = {"properties": {"page": {"type": "integer", "default": 1}, "filter": {"type": "object"}}}
    name, user = make(cache=CACHED, inputSchema=schema), gateway.user()
    assert user.call(name, {"filter": {"a": 1, "b": {"x": 1, "y": 2}}}).outcome == "miss"
    assert user.call(name, {"page": 1, "filter": {"b": {"y": 2, "x": 1}, "a": 1}}).outcome == "hit"
    assert user.call(name, {"filter": '{"a": 1, "b": {"x": 1, "y": 2}}'}).outcome == "hit"


def test_arguments_that_only_look_alike_have_their_own_keys(gateway, make):
    name, user = make(cache=CACHED), gateway.user()
    variants = [{"n": 1.5}, {"n": "1.5"}, {"n": None}, {}, {"n": 10**24 + 1}, {"n": 10**24 + 2}, {"n": True}, {"n": 1}]
    assert [user.call(name, arguments).outcome for arguments in variants] == ["miss"] * len(variants)


def test_an_error_is_never_stored(gateway, upstream, make, interface):
    name, user = make(cache=CACHED), gateway.user().on(interface=interface)
    upstream.answer("/read", {}, status=500)
    assert user.call(name).error == "UPSTREAM_UNREACHABLE"
    upstream.answer("/read", {"ok": True})
    assert user.call(name).result == {"ok": True}


@pytest.mark.parametrize(
    ("cache", "colleague", "other_role"),
    [
        ({"isReadOnly": True}, "hit", "hit"),
        ({}, "hit", "miss"),
        ({"scope": "principal", "isReadOnly": True}, "miss", "miss"),
    ],
)
def test_the_scope_decides_who_shares(gateway, make, cache, colleague, other_role):
    name = make(cache=CACHED | cache)
    first, second, third = gateway.user(roles=["a"]), gateway.user(roles=["a", "z"]), gateway.user(roles=["b"])
    assert [user.call(name).outcome for user in (first, second, third)] == ["miss", colleague, other_role]


def test_the_group_scope_needs_exactly_the_same_groups(gateway, make):
    name, north, south = make(cache=CACHED | {"scope": "group"}), unique("north"), unique("south")
    gateway.apply(manifest("Group", north), manifest("Group", south))
    users = [gateway.user(groups=groups) for groups in ([north], [north], [north, south], [], [])]
    assert [user.call(name).outcome for user in users] == ["miss", "hit", "miss", "miss", "miss"]


def test_a_write_is_sent_every_time_and_flushes_before_it_answers(gateway, upstream, make, interface):
    read, other = make(cache=CACHED), make(cache=CACHED)
    write, user = make("/write", "POST", cache={"flushOn": [read[:-2] + "*"]}), gateway.user().on(interface=interface)
    user.call(read), user.call(other)
    for _ in range(2):
        assert user.call(write).provenance["reason"] == "write"
        assert [user.call(name).outcome for name in (read, read, other)] == ["miss", "hit", "hit"]
    assert len(upstream.seen("/write")) == 2


@pytest.mark.parametrize("status", [503, None])
def test_a_write_with_an_unknown_outcome_is_sent_once_and_flushes(gateway, upstream, make, status):
    read = make(cache=CACHED)
    write, user = make("/write", "PUT", cache={"flushOn": [read]}), gateway.user()
    upstream.answer("/write", {}, status=status)
    user.call(read)
    assert user.call(write).response.status == 503
    assert (len(upstream.seen("/write")), user.call(read).outcome) == (1, "miss")


@pytest.mark.parametrize(("scope", "elsewhere"), [("all", "miss"), ("tenant", "hit")])
def test_flush_scope_decides_whose_entries_go(gateway, make, scope, elsewhere):
    read = make(cache=SHARED)
    write = make("/write", "POST", cache={"flushOn": [read], "flushScope": scope})
    ours, theirs = gateway.user(tenant=gateway.tenant()), gateway.user(tenant=gateway.tenant())
    ours.call(read), theirs.call(read), ours.call(write)
    assert (ours.call(read).outcome, theirs.call(read).outcome) == ("miss", elsewhere)


def test_a_read_in_flight_during_a_write_is_neither_joined_nor_reused(gateway, upstream, make):
    read = make(cache=CACHED)
    write, user = make("/write", "POST", cache={"flushOn": [read]}), gateway.user()
    versions = count()
    upstream.answer("/read", lambda seen: (200, {}, {"version": next(versions)}))
    with upstream.holding("/read"):
        early = in_background(user.call, read)
        eventually(lambda: upstream.seen("/read"))
        user.call(write)
        late = in_background(user.call, read)
        eventually(lambda: len(upstream.seen("/read")) == 2)
    assert (early.result().result, late.result().result) == ({"version": 0}, {"version": 1})
    assert user.call(read).result == {"version": 1}


def test_going_back_to_an_earlier_manifest_revives_no_entry(gateway, upstream):
    name, user = unique("tool"), gateway.user()
    original = tool(name, {"endpoint": upstream.url}, cache=CACHED)
    gateway.apply(original)
    user.call(name)
    gateway.apply(original)
    assert user.call(name).outcome == "hit"
    gateway.apply(tool(name, {"endpoint": upstream.url}), original)
    assert user.call(name).outcome == "miss"


@pytest.mark.parametrize("through", ["api", "command"])
def test_flush_by_tool_module_tenant_and_all(gateway, make, through):
    # A sweep could delete what a flush is about to count.
    gateway.installation.postpone("sweep_orphans")
    module, tenant = unique("module"), gateway.tenant()
    names = [make(cache=SHARED, module=module), make(cache=SHARED, module=module), make(cache=SHARED)]
    users = [gateway.user(tenant=tenant), gateway.user(tenant=gateway.tenant())]

    def flush(query, *words):
        if through == "api":
            return gateway.admin("POST", f"/api/cache/flush?{query}").json
        return gateway.installation.json("cache", "flush", *words)

    def outcomes():
        return " ".join("".join(user.call(name).outcome[0] for name in names) for user in users)

    assert outcomes() == "mmm mmm"
    assert (flush(f"tool={names[0]}", names[0]), outcomes()) == ({"status": "ok", "deleted": 2}, "mhh mhh")
    assert (flush(f"module={module}", "-m", module)["deleted"], outcomes()) == (4, "mmh mmh")
    assert (flush(f"tenant={tenant}", "--tenant", tenant)["deleted"], outcomes()) == (3, "mmm hhh")
    narrowed = flush(f"tool={names[1]}&tenant={tenant}", names[1], "--tenant", tenant)
    assert (narrowed["deleted"], outcomes()) == (1, "hmh hhh")
    assert flush("all=true", "--all")["deleted"] >= 6
    assert (gateway.stats()["exactKeys"], outcomes()) == (0, "mmm mmm")


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("", 400),
        ("tool=a&all=true", 400),
        ("tool=@1.0.0", 400),
        ("all=true&tennant=a", 400),
        ("all=true&tenant=", 400),
        ("tool=missing", 404),
        ("module=*", 404),
    ],
)
def test_an_unclear_flush_is_refused(memory_gateway, query, status):
    assert memory_gateway.admin("POST", f"/api/cache/flush?{query}").status == status


def test_stats_are_the_running_servers_from_the_api_and_from_a_command(gateway, make):
    name, plain, user = make(cache=CACHED), make(), gateway.user()
    gateway.admin("POST", "/api/cache/flush?all=true")
    before = gateway.stats()
    user.call(name), user.call(name), user.call(name), user.call(plain)
    for after in (gateway.installation.json("cache", "stats")["stats"], gateway.stats()):
        assert [after[key] - before[key] for key in ("exactKeys", "hits", "misses", "bypassed")] == [1, 2, 1, 1]
        assert after["bytes"] > 0
        assert after["backend"] == ("redis" if "REDIS_URL" in gateway.installation.environment else "memory")


def test_a_worker_purges_entries_that_expired_or_that_a_revision_orphaned(install, upstream):
    server = install().serve()
    lasting = tool("lasting", {"endpoint": upstream.url}, cache=CACHED)
    server.apply(lasting, tool("brief", {"endpoint": upstream.url}, cache=CACHED | {"ttlSeconds": 1}))
    user = server.user()
    for number in range(50):
        user.call("brief", {"n": number}), user.call("lasting", {"n": number})
    eventually(lambda: server.stats()["exactKeys"] == 50, pause=0.2)
    server.apply(lasting | {"spec": lasting["spec"] | {"description": "edited"}})
    assert (server.stats()["exactKeys"], server.stats()["bytes"]) == (0, 0)
