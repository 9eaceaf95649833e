import sqlite3

import pytest

from tests.support.gateway import Client
from tests.support.manifests import CACHED, SHARED, manifest, tool, unique
from tests.support.redaction import RULES, staff_record
from tests.support.waiting import eventually, in_background, outlive


@pytest.fixture
def gateway(memory_gateway):
    return memory_gateway


@pytest.fixture
def make(gateway, upstream):
    def make_tool(headers=None, module="default", name=None, **spec):
        name = name or unique("tool")
        gateway.apply(
            manifest("Source", name, url=upstream.url, identity={"headers": headers or {}}),
            tool(name, {"source": name, "endpoint": "/x"}, module=module, **spec),
        )
        return name

    return make_tool


def test_a_forbidden_tool_answers_exactly_as_a_missing_one_and_is_not_listed(gateway, make, interface):
    user = gateway.user(roles=["clerk"]).on(interface=interface)
    staging = Client(gateway, gateway.token(user.name, environment="staging")["token"], interface=interface)
    schema = {"required": ["x"]}
    forbidden = [
        (user, make(security={"allowedRoles": ["hr"]}, inputSchema=schema)),
        (user, make(security={"tenants": ["other"]})),
        (user, make(security={"requiresApproval": True})),
        (user, make(disabled=True)),
        (staging, make()),
    ]
    missing = user.call("no-such-tool", {"role": "hr"}).response
    for caller, name in forbidden:
        response = caller.call(name, {"role": "hr"}).response
        assert (response.status, response.body) == (missing.status, missing.body)
        assert response.headers.keys() == missing.headers.keys()
        assert name not in caller.tool_names()


def test_each_caller_sees_its_own_list_also_after_a_privileged_one(gateway, make, interface):
    module = unique("module")
    plain, secret = make(module=module), make(module=module, security={"allowedRoles": ["hr"]})
    needy = make({"X-Site": "{attributes.site}"}, module=module)
    privileged = gateway.user(roles=["hr"], attributes={"site": "a"}).on(interface=interface)
    other = gateway.user().on(interface=interface)
    for _ in range(2):
        assert {plain, secret, needy} <= set(privileged.tool_names())
        assert {plain, secret, needy} & set(other.tool_names()) == {plain}
    gateway.apply(manifest("Principal", privileged.name))
    assert secret not in privileged.tool_names()


def test_lists_are_ordered_paged_searchable_and_cached(gateway, make):
    module, user = unique("module"), gateway.user()
    names = [
        make(module=module, name=f"{module}-{word}", description=f"About {word}.") for word in ("c", "a", "zebra", "b")
    ]

    def get(query):
        return gateway.request("GET", f"/api/tools?module={module}&{query}", token=user.token)

    first = get("limit=3")
    second = get(f"limit=3&cursor={first.json['nextCursor']}").json
    assert ([each["name"] for each in first.json["tools"] + second["tools"]], second["nextCursor"]) == (
        sorted(names),
        None,
    )
    assert [each["name"] for each in get("q=ABOUT+zebra").json["tools"]] == [f"{module}-zebra"]
    assert (first.headers["Cache-Status"], get("limit=3").headers["Cache-Status"]) == (
        "ToolPlane; fwd=miss",
        "ToolPlane; hit",
    )
    assert [get(query).status for query in ("cursor=forged", "limit=0", "limit=x")] == [400] * 3
    assert user.on(interface="mcp").tool_names(f"/mcp/modules/{module}") == sorted(names)


def test_the_acting_role_is_the_first_allowed_or_the_one_named_and_held(gateway, make, interface):
    name = make({"X-Role": "{role}"}, security={"allowedRoles": ["hr", "clerk", "boss"]})
    user = gateway.user(roles=["hr", "auditor", "clerk"]).on(interface=interface)
    assert user.call(name).result["as"] == {"x-role": "clerk"}
    assert user.call(name, headers={"X-ERPBridge-Role": "hr"}).result["as"] == {"x-role": "hr"}
    assert user.call(name, headers={"X-ERPBridge-Role": "auditor"}).error == "RESOURCE_NOT_FOUND"
    for each in (name, "no-such-tool"):
        assert user.call(each, headers={"X-ERPBridge-Role": "boss"}).response.status == 403


def test_attributes_come_from_the_principal_else_its_groups_else_its_tenant(gateway, make):
    tenant = gateway.tenant(attributes={"a": "tenant", "b": "tenant", "c": ["tenant"], "site": "tenant"})
    north, south = unique("north"), unique("south")
    gateway.apply(
        manifest("Group", north, tenant=tenant, attributes={"a": "group", "c": ["c2", "c1"], "site": "north"}),
        manifest("Group", south, tenant=tenant, attributes={"c": ["c3", "c1"], "site": "south"}),
    )
    user = gateway.user(tenant=tenant, groups=[north, south], attributes={"a": "Zoë"})
    sent = user.call(make({f"X-{name}": f"{{attributes.{name}}}" for name in "abc"})).result["as"]
    assert sent == {"x-a": "Zoë".encode().decode("latin-1"), "x-b": "tenant", "x-c": '["c1","c2","c3"]'}
    for name in ("site", "absent"):
        assert user.call(make({"X-V": f"{{attributes.{name}}}"})).error == "AUTHORIZATION_DENIED"


def test_the_tenant_comes_from_the_credential_alone(gateway, make, interface):
    name, tenant = make({"X-Tenant": "{tenant}"}), gateway.tenant()
    user = gateway.user(tenant=tenant).on(interface=interface)
    answer = user.call(name, {"tenant": "other", "X-Tenant": "other"}, headers={"X-Tenant": "other"})
    assert answer.result["as"] == {"x-tenant": tenant}


def test_redaction_runs_before_storing_and_each_view_has_its_own_entry(gateway, upstream, make, interface):
    upstream.answer("/x", {"people": [{"name": "a", "salary": 1, "boss": {"salary": {"base": 2}}}]})
    name = make(cache=SHARED, security={"redact": [{"field": "salary", "exceptRoles": ["hr"]}]})
    hr, clerk = (gateway.user(roles=[role]).on(interface=interface) for role in ("hr", "clerk"))
    for outcome in ("miss", "hit"):
        full, redacted = hr.call(name), clerk.call(name)
        assert (full.outcome, redacted.outcome, full.result["people"][0]["salary"]) == (outcome, outcome, 1)
        assert redacted.result == {"people": [{"name": "a", "salary": "[redacted]", "boss": {"salary": "[redacted]"}}]}
        assert (full.provenance["evidence"]["redacted"], redacted.provenance["evidence"]["redacted"]) == (
            [],
            ["salary"],
        )


def test_a_field_is_redacted_in_any_case_and_shape_or_the_call_fails(gateway, upstream, make, interface):
    name, user = make(security=RULES), gateway.user().on(interface=interface)
    upstream.answer("/x", staff_record("marker"))
    answer = user.call(name)
    assert answer.result == staff_record("[redacted]") and b"marker" not in answer.response.body
    assert answer.provenance["evidence"]["redacted"] == ["ssn", "staff.salary"]
    upstream.answer("/x", {"export": "id,ssn\n1,marker"})
    assert "must be redacted" in user.call(name).message


@pytest.mark.parametrize(
    ("body", "kind"), [(b"salary: 1", "text/plain"), (b'"salary: 1"', None), (b"\xff", "image/png")]
)
def test_a_result_that_cannot_be_redacted_is_an_error(gateway, upstream, make, body, kind):
    upstream.answer("/x", body, headers={"Content-Type": kind})
    assert gateway.user().call(make(security={"redact": [{"field": "salary"}]})).error == "UPSTREAM_ERROR"


@pytest.mark.parametrize("change", ["revoke", "narrow"])
def test_rights_are_checked_again_after_the_computation(gateway, upstream, make, change):
    name = make({"X-Customers": "{attributes.customers}"}, cache=CACHED)
    user = gateway.user(attributes={"customers": ["a", "b"]})
    with upstream.holding("/x"):
        call = in_background(user.call, name)
        eventually(lambda: upstream.calls)
        if change == "revoke":
            gateway.admin("DELETE", f"/api/auth/tokens/{user.token_id}")
        else:
            gateway.apply(manifest("Principal", user.name, attributes={"customers": ["a"]}))
    assert call.result().response.status == (401 if change == "revoke" else 403)


def test_issuing_a_token_or_editing_another_tenant_leaves_entries_warm(gateway, make):
    name, tenant, other = make(cache=SHARED), gateway.tenant(), gateway.tenant()
    user = gateway.user(tenant=tenant)
    user.call(name)
    gateway.token(unique("newcomer"), tenant=tenant), gateway.token(user.name), make()
    gateway.apply(manifest("Tenant", other, attributes={"a": 1}), manifest("Tenant", tenant))
    assert user.call(name).outcome == "hit"
    gateway.apply(manifest("Tenant", tenant, attributes={"a": 1}))
    assert "policy version" in gateway.audit(user.call(name).id)["explanation"]


def test_a_token_dies_with_its_expiry_and_with_its_principal(gateway, make):
    name, user = make(cache=SHARED), gateway.user()

    def use(expiry):
        brief = Client(gateway, gateway.token(user.name, expiresAt=expiry.isoformat())["token"])
        return brief, brief.call(name)

    brief, in_time = outlive(use)
    assert in_time.error is None
    assert (brief.call(name).response.status, user.call(name).error) == (401, None)
    gateway.apply(manifest("Principal", user.name, active=False))
    assert user.call(name).response.status == 401
    gateway.delete("principals", user.name)
    gateway.apply(manifest("Principal", user.name))
    assert user.call(name).response.status == 401


def test_a_token_can_be_narrowed_to_some_roles_but_gains_none(gateway, make):
    name, user = make(security={"allowedRoles": ["hr"]}), gateway.user(roles=["hr", "clerk"])
    narrow = Client(gateway, gateway.token(user.name, roles=["clerk"])["token"])
    assert (user.call(name).error, narrow.call(name).error) == (None, "RESOURCE_NOT_FOUND")
    assert gateway.admin("POST", "/api/auth/tokens", {"name": user.name, "roles": ["boss"]}).status == 400


def test_restricted_tools_ask_the_database_on_every_call(install, upstream):
    server = install().serve()
    security = {"allowedRoles": ["hr"], "dataClass": "restricted"}
    server.apply(tool("payroll", {"endpoint": upstream.url}, cache=CACHED, security=security))
    user = server.user(roles=["hr"])
    assert [user.call("payroll").outcome for _ in range(2)] == ["miss", "hit"]
    # Behind the gateway's back, so that no worker is told.
    with sqlite3.connect(server.installation.data / "toolplane.sqlite3") as database:
        database.execute("DELETE FROM tools_token")
    assert user.call("payroll").response.status == 401


@pytest.mark.parametrize(
    ("method", "error", "status"), [("GET", "AUTHENTICATION_FAILED", 401), ("POST", "RESULT_WITHHELD", 409)]
)
@pytest.mark.parametrize("answered", [200, 422])
def test_a_caller_revoked_during_its_call_learns_nothing_and_repeats_no_write(
    gateway, upstream, method, error, status, answered
):
    name, user = unique("tool"), gateway.user()
    gateway.apply(tool(name, {"endpoint": upstream.url + "/x", "method": method}))
    upstream.answer("/x", {"row": "private"}, answered)
    with upstream.holding("/x"):
        call = in_background(user.call, name)
        eventually(lambda: upstream.calls)
        gateway.admin("DELETE", f"/api/auth/tokens/{user.token_id}")
    response = call.result().response
    assert (call.result().error, response.status, b"private" in response.body) == (error, status, False)
