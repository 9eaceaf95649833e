"""Two tenants, and a source that says who it was called as."""

import pytest

from tests.support.manifests import manifest, tool, unique

IDENTITY = {"X-Tenant": "{tenant}", "X-Environment": "{environment}", "X-Customers": "{attributes.customers}"}


class World:
    def __init__(self, servers, upstream, interface):
        self.servers, self.upstream, self.interface = servers, upstream, interface
        # Changes go through one server, and calls through the other where there are two.
        self.control = servers[0]
        self.name, self.tenant, self.other_tenant = unique("whoami"), self.control.tenant(), self.control.tenant()
        self.group = unique("group")
        self.control.apply(manifest("Group", self.group, tenant=self.tenant, attributes={"customers": ["c1"]}))

    def define(self, scope="shared", source=None, identity=IDENTITY, **spec):
        staging = {"staging": {"url": self.upstream.url + "/staging"}}
        base = {"url": self.upstream.url, "environments": staging, "identity": {"headers": identity}}
        self.control.apply(
            manifest("Source", self.name, **base | (source or {})),
            tool(self.name, {"source": self.name, "endpoint": "/x"}, cache={"enabled": True, "scope": scope}, **spec),
        )

    def user(self, **spec):
        return self.client(self.control.user(**self.rights(**spec)))

    def rights(self, **spec):
        return {"tenant": self.tenant, "roles": ["analyst"], "groups": [self.group]} | spec

    def client(self, user):
        return user.on(self.servers[-1], self.interface)

    def warm(self, user):
        first, second = user.on(self.control).call(self.name), user.call(self.name)
        assert (first.outcome, second.outcome, second.result) == ("miss", "hit", first.result)
        return first


@pytest.fixture
def world(request, gateway, upstream, interface):
    replicas = [request.getfixturevalue("redis_replica")] if "REDIS_URL" in gateway.installation.environment else []
    return World([gateway, *replicas], upstream, interface)
