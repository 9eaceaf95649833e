"""A caller reads its own writes."""

import pytest

from tests.support.manifests import CACHED, manifest, tool, unique
from tests.support.waiting import eventually, in_background


class Shop:
    """A source with a cached read."""

    def __init__(self, gateway, upstream):
        self.gateway, self.source = gateway, unique("source")
        gateway.apply(manifest("Source", self.source, url=upstream.url))
        self.read = self.add("GET", "/parts", cache=CACHED)

    def add(self, method, endpoint, execution=None, **spec):
        name, where = unique("tool"), {"source": self.source, "method": method, "endpoint": endpoint}
        self.gateway.apply(tool(name, where | (execution or {}), module=unique("module"), **spec))
        return name


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_a_write_with_no_rule_flushes_its_source_and_no_other(gateway, upstream, interface, method):
    ours, theirs, user = Shop(gateway, upstream), Shop(gateway, upstream), gateway.user().on(interface=interface)
    write = ours.add(method, "/elsewhere")
    assert [user.call(name).outcome for name in (ours.read, theirs.read, ours.read)] == ["miss", "miss", "hit"]
    assert user.call(write).outcome == "bypass"
    assert [user.call(name).outcome for name in (ours.read, theirs.read, ours.read)] == ["miss", "hit", "hit"]


def test_the_flush_holds_on_another_server(redis_gateway, redis_replica, upstream):
    shop, user = Shop(redis_gateway, upstream), redis_gateway.user()
    write = shop.add("POST", "/w")
    for _ in range(3):
        assert [user.on(redis_replica).call(shop.read).outcome for _ in range(2)] == ["miss", "hit"]
        user.call(write)


def test_a_write_with_no_source_flushes_its_module(gateway, upstream):
    module, user = unique("module"), gateway.user()
    read, other, write = (unique("tool") for _ in range(3))
    gateway.apply(
        tool(read, {"endpoint": upstream.url + "/a"}, module=module, cache=CACHED),
        tool(other, {"endpoint": upstream.url + "/a"}, module=unique("module"), cache=CACHED),
        tool(write, {"endpoint": upstream.url + "/b", "method": "POST"}, module=module),
    )
    outcomes = [user.call(name).outcome for name in (read, other, write, read, other)]
    assert outcomes == ["miss", "miss", "bypass", "miss", "hit"]


def test_an_empty_rule_flushes_nothing_and_survives_an_export(gateway, upstream):
    shop, user = Shop(gateway, upstream), gateway.user()
    write = shop.add("POST", "/log", cache={"flushOn": []})
    assert [user.call(name).outcome for name in (shop.read, write, shop.read)] == ["miss", "bypass", "hit"]
    assert gateway.admin("GET", f"/apis/erpbridge.io/v1/tools?name={write}").json[0]["spec"]["cache"] == {"flushOn": []}


def test_a_post_that_only_reads_flushes_nothing(gateway, upstream):
    shop, user = Shop(gateway, upstream), gateway.user()
    search = shop.add("POST", "/search", annotations={"readOnlyHint": True})
    assert [user.call(name).outcome for name in (shop.read, search, shop.read)] == ["miss", "bypass", "hit"]


def test_flush_scope_narrows_the_default_too(gateway, upstream):
    shop, (ada, bob) = Shop(gateway, upstream), (gateway.user(tenant=gateway.tenant()) for _ in range(2))
    write = shop.add("POST", "/w", cache={"flushScope": "tenant"})
    ada.call(shop.read), bob.call(shop.read), ada.call(write)
    assert [ada.call(shop.read).outcome, bob.call(shop.read).outcome] == ["miss", "hit"]


def test_caching_that_is_turned_on_during_a_write_is_flushed_by_it(gateway, upstream):
    shop, user = Shop(gateway, upstream), gateway.user()
    gateway.delete("tools", shop.read)
    write = shop.add("POST", "/w")
    with upstream.holding("/w"):
        writing = in_background(user.call, write)
        eventually(lambda: upstream.seen("/w"))
        read = shop.add("GET", "/parts", cache=CACHED)
        assert [user.call(read).outcome for _ in range(2)] == ["miss", "hit"]
    assert [writing.result().outcome, user.call(read).outcome] == ["bypass", "miss"]


@pytest.mark.parametrize("has_rule", [True, False])
def test_a_write_that_is_only_accepted_is_flushed_again_later(gateway, upstream, has_rule):
    shop, user = Shop(gateway, upstream), gateway.user()
    upstream.answer("/w", {"job": 1}, 202, {"Location": "/jobs/1"})
    write = shop.add("POST", "/w", {"timeoutMs": 4000}, cache={"flushOn": [shop.read]} if has_rule else {})
    assert user.call(write).upstream["status"] == 202
    between = user.call(shop.read).result["serial"]
    assert eventually(lambda: user.call(shop.read).result["serial"] != between, 60, pause=0.2)
