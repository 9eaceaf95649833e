from tests.support.manifests import SHARED, manifest, tool, unique
from tests.support.waiting import eventually


def make(gateway, upstream, every):
    name, watermark = unique("tool"), {"endpoint": "/latest", "responsePath": "sequence", "everySeconds": every}
    gateway.apply(
        manifest("Source", name, url=upstream.url, watermark=watermark, identity={"headers": {"X-Tenant": "{tenant}"}}),
        tool(name, {"source": name, "endpoint": "/x"}, cache=SHARED),
    )
    return name


def test_the_watermark_is_polled_once_a_period_and_as_the_caller(gateway, upstream):
    upstream.answer("/latest", {"sequence": 1})
    name, tenant = make(gateway, upstream, 600), gateway.tenant()
    user = gateway.user(tenant=tenant)
    assert [user.call(name).outcome for _ in range(3)] == ["miss", "hit", "hit"]
    assert [seen.headers["x-tenant"] for seen in upstream.seen("/latest")] == [tenant]


def test_a_watermark_that_cannot_be_read_means_bypass_until_it_can(gateway, upstream):
    upstream.answer("/latest", {"sequence": 1})
    name, user = make(gateway, upstream, 0), gateway.user()
    user.call(name)
    for body, status in (({}, 500), ({}, 200), ({"sequence": None}, 200)):
        upstream.answer("/latest", body, status)
        assert user.call(name).provenance["reason"] == "watermark_unavailable"
    upstream.answer("/latest", {"sequence": 1})
    eventually(lambda: user.call(name).outcome == "hit")
