"""Any sequence of calls, policy edits, writes and flushes gives the answers that a gateway with no cache would."""

import json

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tests.support.manifests import manifest, tool, unique

users, tenants = st.integers(0, 2), st.integers(0, 1)
roles = st.lists(st.sampled_from(["clerk", "hr"]), unique=True)
customers = st.lists(st.sampled_from(["c1", "c2"]), unique=True, min_size=1)


def test_the_gateway_agrees_with_an_uncached_model(gateway, upstream):
    outcomes = set()

    class Gateway(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.name, self.group, self.tenants = unique("tool"), unique("group"), [gateway.tenant(), gateway.tenant()]
            self.data = dict.fromkeys(self.tenants, 0)
            upstream.answer("/data", self.source)
            identity = {"headers": {"X-Tenant": "{tenant}", "X-Customers": "{attributes.customers}"}}
            gateway.apply(manifest("Source", self.name, url=upstream.url, identity=identity))
            self.edit_tool("shared", [], False)
            flush = {"flushOn": [self.name], "flushScope": "tenant"}
            gateway.apply(
                tool(f"{self.name}-w", {"source": self.name, "endpoint": "/data", "method": "POST"}, cache=flush)
            )
            self.edit_group([], ["c1"])
            self.specs = [self.spec(number % 2, ["hr"] * (number == 0), ["c1"], False) for number in range(3)]
            self.users = [gateway.user(**spec) for spec in self.specs]

        def source(self, seen):
            tenant = seen.headers["x-tenant"]
            self.data[tenant] += seen.method == "POST"
            sent = {"tenant": tenant, "customers": json.loads(seen.headers["x-customers"]), "target": seen.target}
            return 200, {}, {**sent, "version": self.data[tenant], "salary": 1}

        def spec(self, tenant, roles, customers, grouped):
            rights = {"tenant": self.tenants[tenant], "roles": roles}
            return rights | (
                {"groups": [self.group]} if grouped and not tenant else {"attributes": {"customers": customers}}
            )

        @rule(user=users, tenant=tenants, roles=roles, customers=customers, grouped=st.booleans())
        def edit_principal(self, user, tenant, roles, customers, grouped):
            self.specs[user] = self.spec(tenant, roles, customers, grouped)
            gateway.apply(manifest("Principal", self.users[user].name, **self.specs[user]))

        @rule(roles=roles, customers=customers)
        def edit_group(self, roles, customers):
            self.group_spec = {"tenant": self.tenants[0], "roles": roles, "attributes": {"customers": customers}}
            gateway.apply(manifest("Group", self.group, **self.group_spec))

        @rule(scope=st.sampled_from(["shared", "role", "group", "principal"]), allowed=roles, redact=st.booleans())
        def edit_tool(self, scope, allowed, redact):
            self.allowed, self.redact = allowed, redact
            security = {"allowedRoles": allowed, "redact": [{"field": "salary", "exceptRoles": ["hr"]}] * redact}
            cache = {"enabled": True, "scope": scope}
            gateway.apply(tool(self.name, {"source": self.name, "endpoint": "/data"}, cache=cache, security=security))

        @rule(user=users)
        def write(self, user):
            assert self.users[user].call(f"{self.name}-w").error is None

        @rule(tenant=tenants, by=st.sampled_from(["tool={0}", "tenant={1}", "tool={0}&tenant={1}", "module=default"]))
        def change_outside_and_flush(self, tenant, by):
            self.data[self.tenants[tenant]] += 1
            assert gateway.admin("POST", "/api/cache/flush?" + by.format(self.name, self.tenants[tenant])).status == 200

        @rule(page=st.integers(0, 1), interface=st.sampled_from(["rest", "mcp"]))
        def everyone_calls(self, page, interface):
            for user, spec in list(zip(self.users, self.specs, strict=True)) * 2:
                answer = user.on(interface=interface).call(self.name, {"page": page})
                assert answer.result == self.uncached(spec, page)
                outcomes.add(answer.outcome)

        def uncached(self, spec, page):
            inherited = self.group_spec if "groups" in spec else {"roles": []}
            usable = sorted(role for role in spec["roles"] + inherited["roles"] if role in (self.allowed or [role]))
            if self.allowed and not usable:
                return None
            return {
                "tenant": spec["tenant"],
                "customers": sorted((inherited | spec)["attributes"]["customers"]),
                "target": f"/data?page={page}",
                "version": self.data[spec["tenant"]],
                "salary": "[redacted]" if self.redact and usable[:1] != ["hr"] else 1,
            }

    run_state_machine_as_test(Gateway, settings=settings(max_examples=12, stateful_step_count=30))
    assert outcomes == {"hit", "miss", "RESOURCE_NOT_FOUND"}
