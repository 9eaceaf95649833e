import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.gateway import Client
from tests.support.identity import Provider
from tests.support.manifests import manifest, tool, unique
from tests.support.waiting import eventually, outlive


@pytest.fixture
def provider(gateway, upstream):
    return Provider(gateway, upstream, [gateway.tenant()], jwksCacheSeconds=1)


@pytest.fixture
def name(gateway, upstream):
    name = unique("whoami")
    headers = {"X-Tenant": "{tenant}", "X-Principal": "{principal}", "X-Customers": "{attributes.customers}"}
    gateway.apply(
        manifest("Source", name, url=upstream.url, identity={"headers": headers}),
        tool(name, {"source": name, "endpoint": "/x"}, cache={"enabled": True, "scope": "principal"}),
    )
    return name


def test_claims_become_the_callers_identity_and_a_refreshed_token_stays_warm(provider, name, interface):
    first = provider.user(customers=["c2", "c1"], sid="one").on(interface=interface).call(name)
    principal = f"jwt:{provider.name}:ada"
    assert first.result["as"] == {"x-tenant": provider.tenant, "x-principal": principal, "x-customers": '["c1","c2"]'}
    assert provider.user(customers=["c1", "c2"], sid="two").call(name).outcome == "hit"
    assert provider.user(customers=["c1"]).call(name).outcome == "miss"
    assert provider.user(customers=["c1", "c2"], access={"roles": ["new"]}).call(name).outcome == "miss"


def test_roles_come_from_claims_and_from_groups_of_the_same_tenant_only(gateway, upstream, provider):
    name, ours, theirs = unique("tool"), unique("group"), unique("group")
    gateway.apply(
        tool(name, {"endpoint": upstream.url}, security={"allowedRoles": ["hr"]}),
        manifest("Group", ours, tenant=provider.tenant, roles=["hr"]),
        manifest("Group", theirs, tenant=gateway.tenant(), roles=["hr"]),
    )
    claims = [{"access": {"roles": ["hr"]}}, {"groups": [ours]}, {"groups": [theirs]}, {}]
    assert [provider.user(**each).call(name).response.status for each in claims] == [200, 200, 404, 404]


def test_a_subject_is_never_the_local_principal_of_the_same_name(gateway, upstream, provider):
    local, name = gateway.user(tenant=provider.tenant, roles=["hr"]), unique("tool")
    gateway.apply(tool(name, {"endpoint": upstream.url}, security={"allowedRoles": ["hr"]}))
    assert [user.call(name).response.status for user in (local, provider.user(sub=local.name))] == [200, 404]
    assert gateway.post(manifest("Principal", f"jwt:{provider.name}:ada")).status == 400


def test_a_jwt_that_is_wrong_in_any_way_is_refused(gateway, provider, name):
    wrong_claims = [
        *({claim: None} for claim in ("exp", "sub", "aud", "iss", "org")),
        *(
            {"iss": "https://other.example"},
            {"aud": "other"},
            {"exp": int(time.time()) - 1},
            {"nbf": time.time() + 500},
        ),
        *({"org": gateway.tenant()}, {"org": [provider.tenant]}, {"sub": "a\nb"}, {"customers": {"all": True}}),
    ]
    header, stranger = {"kid": provider.key_id}, ec.generate_private_key(ec.SECP256R1())
    tokens = [provider.user(**claims).token for claims in wrong_claims] + [
        jwt.encode(provider.claims(), stranger, "ES256", header),
        jwt.encode(provider.claims(), "s" * 32, "HS256", header),
        jwt.encode(provider.claims(), None, "none", header),
        "a.b.c",
        "..",
    ]
    assert [Client(gateway, token).call(name).error for token in tokens] == ["AUTHENTICATION_FAILED"] * len(tokens)
    assert provider.user().call(name).error is None
    assert gateway.request("GET", "/api/cache/stats", token=provider.user(scope="admin").token).status == 403


def test_a_warm_jwt_is_refused_when_it_expires(provider, name):
    def use(expiry):
        user = provider.user(exp=int(expiry.timestamp()))
        return user, user.call(name)

    user, in_time = outlive(use)
    assert (in_time.error, user.call(name).error) == (None, "AUTHENTICATION_FAILED")


def test_keys_rotate_without_a_restart(provider, name):
    old = provider.user()
    assert old.call(name).error is None
    provider.rotate()
    eventually(lambda: provider.user().call(name).error is None, pause=0.2)
    assert old.call(name).error == "AUTHENTICATION_FAILED"


def test_unknown_key_ids_do_not_flood_the_provider(gateway, upstream, provider, name):
    began = time.monotonic()
    for number in range(30):
        token = jwt.encode(provider.claims(), provider.key, "ES256", {"kid": str(number)})
        assert Client(gateway, token).call(name).error == "AUTHENTICATION_FAILED"
    assert len(upstream.seen(f"/{provider.name}")) <= 1 + time.monotonic() - began


def test_a_subject_can_be_disabled_and_enabled_and_a_provider_removed(gateway, provider, name):
    ada, bob = provider.user(), provider.user(sub="bob")
    ada.call(name)
    gateway.installation.run("token", "disable-subject", provider.name, "ada")
    assert (ada.call(name).error, bob.call(name).error) == ("AUTHENTICATION_FAILED", None)
    gateway.installation.run("token", "enable-subject", provider.name, "ada")
    assert ada.call(name).error is None
    gateway.delete("identityproviders", provider.name)
    assert ada.call(name).error == "AUTHENTICATION_FAILED"


def blocked(provider, name, interface="rest", **claims):
    """Whether each of a disabled subject, an ended login and a bystander is refused."""
    users = [provider.user(**claims, **each) for each in ({}, {"sub": "bob", "sid": "s1"}, {"sub": "bob", "sid": "s2"})]
    return [user.on(interface=interface).call(name).error == "AUTHENTICATION_FAILED" for user in users]


def block(gateway, provider_name):
    gateway.installation.run("token", "disable-subject", provider_name, "ada")
    gateway.installation.run("token", "end-login", provider_name, "s1")


def test_a_block_holds_for_every_provider_of_the_issuer_and_for_no_other(gateway, upstream, provider, name):
    stranger, twin, renamed = Provider(gateway, upstream, [provider.tenant]), unique("idp"), unique("idp")
    gateway.apply(manifest("IdentityProvider", twin, **provider.spec | {"audience": "second"}))
    assert blocked(provider, name, aud="second") == [False, False, False]
    block(gateway, provider.name)
    assert blocked(provider, name, aud="second") == [True, True, False]
    assert blocked(stranger, name) == [False, False, False]

    gateway.delete("identityproviders", provider.name)
    gateway.apply(manifest("IdentityProvider", renamed, **provider.spec))
    assert blocked(provider, name) == blocked(provider, name, "mcp") == [True, True, False]

    gateway.installation.run("token", "disable-subject", twin, "ada")
    assert gateway.installation.run("token", "enable-subject", stranger.name, "ada", check=False).returncode == 1
    gateway.installation.run("token", "enable-subject", renamed, "ada")
    assert blocked(provider, name) == blocked(provider, name, aud="second") == [False, True, False]


def test_a_block_follows_its_provider_through_new_issuers_and_new_names(gateway, provider, name):
    block(gateway, provider.name)
    current = provider.name
    for _ in range(2):
        issuer = f"https://{unique('moved')}.example"
        spec = provider.spec | {"issuer": issuer}
        gateway.apply(manifest("IdentityProvider", current, **spec))
        assert blocked(provider, name, iss=issuer) == [True, True, False]
        gateway.delete("identityproviders", current)
        gateway.apply(manifest("IdentityProvider", current := unique("idp"), **spec))
        assert blocked(provider, name, iss=issuer) == [True, True, False]

    # The first issuer keeps its blocks, and one that is made there now does not reach those who left.
    gateway.apply(manifest("IdentityProvider", first := unique("idp"), **provider.spec))
    assert blocked(provider, name) == [True, True, False]
    gateway.installation.run("token", "end-login", first, "s2")
    gateway.installation.run("token", "enable-subject", provider.name, "ada")
    assert blocked(provider, name, iss=issuer) == [False, True, False]


def held_elsewhere(claim):
    return {"_claim_names": {claim: "src1"}, "_claim_sources": {"src1": {"endpoint": "https://graph.example"}}}


def test_a_jwt_whose_mapped_claim_is_held_elsewhere_is_refused_with_the_reason(provider, name, interface):
    cases = [(path, held_elsewhere(path)) for path in ("groups", "access.roles")]
    cases += [(path, held_elsewhere(path) | {path: None}) for path in ("org", "customers")]
    cases += [("access.roles", held_elsewhere("access")), ("groups", held_elsewhere("groups") | {"groups": []})]
    cases += [("groups", {"hasgroups": True}), ("groups", {"_claim_names": ["groups"]})]
    for path, claims in cases:
        answer = provider.user(**claims).on(interface=interface).call(name)
        assert (answer.response.status, f"does not carry its {path} claim" in answer.message) == (401, True), claims


def test_a_claim_under_something_that_is_no_object_is_not_taken_for_an_absent_one(provider, name):
    shapes = ['{"roles": ["hr"]}', [{"roles": ["hr"]}], {}, []]
    assert [provider.user(access=shape).call(name).response.status for shape in shapes] == [401, 401, 200, 200]


def test_an_unmapped_claim_that_is_held_elsewhere_does_no_harm(gateway, upstream, provider, name):
    harmless = [held_elsewhere("address"), {"_claim_names": 7}, {"_claim_names": [{}]}, {"hasgroups": False}]
    assert [provider.user(**claims).call(name).error for claims in harmless] == [None] * len(harmless)
    no_groups = Provider(gateway, upstream, [provider.tenant], claims={"tenant": "org"})
    answer = no_groups.user(**held_elsewhere("groups"), hasgroups=True).call(unique("unknown"))
    assert answer.response.status == 404


def test_the_challenge_leads_to_the_protected_resource_metadata(gateway, provider):
    challenge = gateway.request("POST", "/mcp", {}).headers["WWW-Authenticate"]
    path = "/.well-known/oauth-protected-resource/mcp"
    assert challenge.startswith("Bearer ")
    assert f'resource_metadata="{gateway.url}{path}"' in challenge
    metadata = gateway.request("GET", path).json
    assert (metadata["resource"], provider.issuer in metadata["authorization_servers"]) == (f"{gateway.url}/mcp", True)
