import pytest

from tests.isolation.conftest import IDENTITY
from tests.support.gateway import Client
from tests.support.identity import Provider
from tests.support.manifests import manifest
from tests.support.waiting import at_once, eventually, outlive

SCOPES = ["shared", "role", "group", "principal"]


@pytest.mark.parametrize("scope", SCOPES)
@pytest.mark.parametrize("identity", [IDENTITY, {}], ids=["identity-sent", "nothing-sent"])
def test_another_tenant_gets_its_own_result(world, scope, identity):
    world.define(scope, identity=identity)
    ours = world.warm(world.user())
    theirs = world.user(tenant=world.other_tenant, groups=[], attributes={"customers": ["c1"]}).call(world.name)
    assert (theirs.outcome, theirs.result["serial"]) == ("miss", ours.result["serial"] + 1)
    assert theirs.result["as"].get("x-tenant") == (world.other_tenant if identity else None)


def test_a_staging_token_gets_stagings_result(world):
    world.define(identity={})
    user = world.user()
    world.warm(user)
    staging = world.client(Client(world.control, world.control.token(user.name, environment="staging")["token"]))
    assert (staging.call(world.name).result["target"], user.call(world.name).result["target"]) == ("/staging/x", "/x")


@pytest.mark.parametrize("scope", SCOPES)
def test_a_changed_role_group_or_customer_set_is_computed_again_or_refused(world, scope):
    world.define(scope, security={"allowedRoles": ["analyst", "manager"]})
    user = world.user()

    def after(change):
        world.control.apply(change)
        return user.call(world.name)

    world.warm(user)
    assert after(manifest("Principal", user.name, **world.rights(roles=["manager"]))).outcome == "miss"
    widened = after(manifest("Group", world.group, tenant=world.tenant, attributes={"customers": ["c1", "c2"]}))
    assert (widened.outcome, widened.result["as"]["x-customers"]) == ("miss", '["c1","c2"]')
    alone = after(manifest("Principal", user.name, **world.rights(groups=[], attributes={"customers": ["c9"]})))
    assert (alone.outcome, alone.result["as"]["x-customers"]) == ("miss", '["c9"]')
    assert after(manifest("Principal", user.name, **world.rights(groups=[]))).error == "AUTHORIZATION_DENIED"
    assert after(manifest("Principal", user.name, **world.rights(roles=["guest"]))).error == "RESOURCE_NOT_FOUND"


def test_a_withdrawn_or_lapsed_approval_is_refused(world):
    world.define(security={"requiresApproval": True})
    user, colleague = world.user(), world.user()
    world.control.apply(manifest("Approval", world.name, principal=user.name, tool=world.name))
    world.warm(user)
    assert (colleague.call(world.name).error, world.name in user.tool_names()) == ("RESOURCE_NOT_FOUND", True)
    world.control.delete("approvals", world.name)
    assert user.call(world.name).error == "RESOURCE_NOT_FOUND"

    def use(expiry):
        world.control.apply(
            manifest("Approval", world.name, principal=user.name, tool=world.name, expiresAt=expiry.isoformat())
        )
        return user.on(world.control).call(world.name), user.call(world.name)

    first, second = outlive(use)
    assert (first.outcome, second.outcome, second.result) == ("miss", "hit", first.result)
    assert (user.call(world.name).error, world.name in user.tool_names()) == ("RESOURCE_NOT_FOUND", False)


def test_a_revoked_token_is_refused(world):
    world.define()
    user = world.user()
    world.warm(user)
    world.control.installation.run("token", "revoke", user.token_id)
    assert user.call(world.name).error == "AUTHENTICATION_FAILED"


def test_an_ended_login_is_refused_and_the_subjects_other_login_is_not(world):
    world.define()
    provider = Provider(world.control, world.upstream, [world.tenant])
    ended, other = (world.client(provider.user(sid=sid)) for sid in ("laptop", "phone"))
    world.warm(ended)
    world.control.installation.run("token", "end-login", provider.name, "laptop")
    assert ended.call(world.name).error == "AUTHENTICATION_FAILED"
    assert world.client(provider.user(sid="laptop")).call(world.name).error == "AUTHENTICATION_FAILED"
    assert other.call(world.name).outcome == "hit"


def test_a_changed_schema_watermark_region_or_credential_is_computed_again_and_explained(world):
    security = {"authType": "bearer", "credentialRef": "UPSTREAM_SECRET", "credentialVersion": "1"}
    source = {"schemaVersion": "1", "watermark": {"endpoint": "/latest", "everySeconds": 0}, "security": security}
    world.upstream.answer("/latest", 1)
    world.define(source=source)
    user = world.user()
    world.warm(user)

    def explained():
        return world.control.audit(world.warm(user).id)["explanation"]

    world.upstream.answer("/latest", 2)
    assert explained().endswith("differs in: source's watermark.")
    for words, change in (
        ("schema version", {"schemaVersion": "2"}),
        ("credential version", {"security": security | {"credentialVersion": "2"}}),
        ("region", {"region": "eu"}),
    ):
        source |= change
        world.define(source=source)
        assert words in explained()
    world.define(source=source, inputSchema={"properties": {"new": {"type": "string"}}})
    assert explained().endswith("differs in: tool revision.")


def test_cold_callers_at_one_moment_share_a_computation_only_with_their_equals(world):
    world.define("role")
    kinds = [
        {},
        {"roles": ["manager"]},
        {"attributes": {"customers": ["c2"]}},
        {"tenant": world.other_tenant, "groups": [], "attributes": {"customers": ["c1"]}},
    ]
    callers = [
        (kind, world.user(**rights).on(server)) for kind, rights in enumerate(kinds) for server in world.servers * 2
    ]
    with world.upstream.holding("/x"):
        calls = at_once([lambda user=user: user.call(world.name) for _, user in callers])
        eventually(lambda: world.control.waiting() == len(callers))
    answers = [(kind, call.result()) for (kind, _), call in zip(callers, calls, strict=True)]
    assert len({(kind, answer.result["serial"]) for kind, answer in answers}) == len(world.upstream.calls) == len(kinds)
    assert sorted(answer.outcome for _, answer in answers) == ["coalesced"] * (len(callers) - 4) + ["miss"] * 4
    for kind, answer in answers:
        assert answer.result["as"]["x-tenant"] == (world.other_tenant if kind == 3 else world.tenant)
        assert answer.result["as"]["x-customers"] == ('["c2"]' if kind == 2 else '["c1"]')


def test_verify_finds_nothing_in_all_this_traffic(world):
    world.define()
    world.warm(world.user())
    report = world.control.installation.json("verify")
    assert (report["violations"], report["unverifiable"], report["checked"] > 0) == ([], 0, True)
