"""Every way to change policy in the admin holds on the very next call, on another server where there is one."""

import json
import re

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from tests.support.gateway import Client
from tests.support.manifests import CACHED, SHARED, manifest, tool, unique

HIDDEN = "RESOURCE_NOT_FOUND"


def outcomes(user, name, times=2):
    return [user.call(name).outcome for _ in range(times)]


def test_the_cache_form_turns_caching_on_and_off(operator, make, user):
    name = make()
    assert user.call(name).outcome == "bypass"
    operator.submit(operator.open("tool", name), enabled="on", ttlSeconds=60)
    assert outcomes(user, name) == ["miss", "hit"]
    operator.submit(operator.open("tool", name), enabled=None)
    assert user.call(name).outcome == "bypass"


def test_saving_the_form_untouched_changes_nothing(operator, make, user):
    name = make(cache=CACHED | {"isReadOnly": True, "flushOn": ["a", "b*"]})
    user.call(name)
    assert "Nothing was different" in operator.submit(operator.open("tool", name)).text
    assert user.call(name).outcome == "hit"


def test_a_narrower_scope_ends_sharing_and_is_said_in_words(gateway, operator, make, user):
    name, other = make(cache=SHARED), gateway.user()
    assert (user.call(name).outcome, other.call(name).outcome) == ("miss", "hit")
    saved = operator.submit(operator.open("tool", name), scope="principal")
    assert (user.call(name).outcome, other.call(name).outcome) == ("miss", "miss")
    assert "Within one tenant, only the principal who made the call." in saved.text


def test_flush_on_holds_at_once_and_shows_in_both_directions(operator, make, user):
    read, write = make(cache=SHARED), make("/write", "POST")
    user.call(read), user.call(write)
    saved = operator.submit(operator.open("tool", write), flushOn=f"{read[:-1]}*\r\nno-such-tool")
    user.call(write)
    assert user.call(read).outcome == "miss"
    assert f"it flushes {read}" in saved.text and "no-such-tool, which matches no tool" in saved.text
    assert re.search(f"It is flushed by .*{write}.* Module", operator.open("tool", read).text)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"ttlSeconds": -1}, "greater than or equal to 0"),
        ({"ttlSeconds": 2**40}, "2147483647"),
        ({"flushOn": "a b"}, "Must be a tool's name"),
    ],
)
def test_a_bad_cache_setting_is_explained(operator, make, change, complaint):
    assert complaint in operator.submit(operator.open("tool", make()), **change).text


def test_the_second_of_two_editors_is_stopped(boss, operator, make, user):
    name = make(cache=CACHED)
    first, second, third = boss.open("tool", name), operator.open("tool", name), boss.open("tool", name, "edit")
    boss.submit(first, enabled=None)
    refused = operator.submit(second, ttlSeconds=5)
    for page in (refused, operator.submit(refused), boss.submit(third)):
        assert "changed by someone else" in page.text
    assert user.call(name).outcome == "bypass"


def test_bulk_actions_turn_caching_on_and_off(operator, make, user):
    names = make(), make()
    assert [user.call(name).outcome for name in names] == ["bypass"] * 2
    assert "With no TTL" in operator.bulk("tool", "enable", *names).text
    assert [outcomes(user, name) for name in names] == [["miss", "hit"]] * 2
    operator.bulk("tool", "disable", *names)
    assert [user.call(name).outcome for name in names] == ["bypass"] * 2


def test_a_bulk_action_that_includes_a_write_changes_nothing(operator, make, user):
    read, write = make(), make("/write", "POST")
    assert "a tool that writes cannot be cached" in operator.bulk("tool", "enable", read, write).text
    assert user.call(read).outcome == "bypass"


def test_a_roll_back_shows_its_difference_and_revives_no_entry(operator, make, user):
    name = make(cache=CACHED | {"ttlSeconds": 600})
    user.call(name)
    saved = operator.submit(operator.open("tool", name), enabled=None)
    assert "- enabled: true" in operator.get(saved.link("#2 updated")).text
    question = operator.get(saved.link("Roll back"))
    assert "+ enabled: true" in question.text
    assert "#3 updated admin:operator" in operator.submit(question).text
    assert outcomes(user, name) == ["miss", "hit"]


def test_a_tool_is_added_edited_and_deleted_as_yaml(boss, upstream, user):
    name = unique("tool")
    document = tool(name, {"endpoint": upstream.url}, cache=CACHED)
    assert user.call(name).outcome == HIDDEN
    boss.post("/admin/tools/tool/add/", manifest=json.dumps(document))
    assert outcomes(user, name) == ["miss", "hit"]
    assert "already exists" in boss.post("/admin/tools/tool/add/", manifest=json.dumps(document)).text
    editor = boss.open("tool", name, "edit")
    boss.submit(editor, manifest=editor.fields["manifest"] + "  security: {allowedRoles: [hr]}")
    assert user.call(name).outcome == HIDDEN
    boss.submit(boss.open("tool", name, "edit"), manifest=json.dumps(document))
    assert user.call(name).outcome == "miss"
    boss.submit(boss.open("tool", name, "delete"))
    assert user.call(name).outcome == HIDDEN


def test_a_form_with_no_revision_id_is_not_taken_for_an_addition(boss, make, user):
    name = make()
    editor = boss.open("tool", name, "edit")
    page = boss.submit(editor, revision_id="", manifest=editor.fields["manifest"] + "  disabled: true")
    assert ("changed by someone else" in page.text, user.call(name).error) == (True, None)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a: [", "The text"),
        ("- a", "Write one YAML or JSON object"),
        (json.dumps(manifest("Principal", "smuggled")), "must be MCPTool"),
        (json.dumps(tool("renamed", {})), "cannot change"),
        (json.dumps(tool("x", {}, security={"allowedRole": []})), "The nearest is allowedRoles"),
    ],
)
def test_the_yaml_editor_takes_only_a_valid_manifest_of_the_same_resource(boss, make, text, complaint):
    assert complaint in boss.submit(boss.open("tool", make(), "edit"), manifest=text).text


def test_another_version_can_be_made_to_serve(gateway, boss, upstream, make, user):
    name = make("/old")
    gateway.apply(tool(name, {"endpoint": f"{upstream.url}/new"}, version="2"))
    assert user.call(name).result["target"] == "/old"
    boss.post(boss.open("tool", f"{name}@2").path.replace("change", "serve"))
    assert user.call(name).result["target"] == "/new"


def test_a_principal_gains_and_loses_a_role(boss, make, user):
    name = make(cache=SHARED, security={"allowedRoles": ["hr, payroll"]})
    assert user.call(name).outcome == HIDDEN
    boss.submit(boss.open("principal", user.name, "edit"), roles="other\r\nhr, payroll")
    assert outcomes(user, name) == ["miss", "hit"]
    boss.submit(boss.open("principal", user.name, "edit"), roles="")
    assert user.call(name).outcome == HIDDEN


def test_principals_are_deactivated_activated_and_deleted(boss, make, user):
    name = make(cache=SHARED)
    user.call(name)
    boss.bulk("principal", "deactivate", user.name)
    assert user.call(name).outcome == "AUTHENTICATION_FAILED"
    boss.bulk("principal", "activate", user.name)
    assert user.call(name).outcome == "miss"
    boss.submit(boss.open("principal", user.name, "delete"))
    assert user.call(name).outcome == "AUTHENTICATION_FAILED"


def test_a_group_gives_and_takes_a_role(boss, make, user):
    name, group = make(cache=SHARED, security={"allowedRoles": ["hr"]}), unique("group")
    assert "does not exist" in boss.submit(boss.open("principal", user.name, "edit"), groups=group).text
    boss.submit(boss.get("/admin/tools/group/add/"), name=group, roles="hr")
    boss.submit(boss.open("principal", user.name, "edit"), groups=group)
    assert outcomes(user, name) == ["miss", "hit"]
    refused = boss.submit(boss.open("group", group, "delete"))
    assert refused.status == 409 and f"is used by Principal/{user.name}" in refused.text
    boss.submit(boss.open("group", group, "edit"), roles="")
    assert user.call(name).outcome == HIDDEN


def test_edits_of_a_tenant_and_a_source_reach_the_upstream(gateway, callee, boss, upstream):
    tenant, source, name = gateway.tenant(attributes={"company": "old"}), unique("source"), unique("tool")
    headers = {"headers": {"X-Company": "{attributes.company}"}}
    gateway.apply(
        manifest("Source", source, url=upstream.url, identity=headers),
        tool(name, {"source": source, "endpoint": "/read"}, cache=SHARED),
    )
    user = gateway.user(tenant=tenant).on(callee)
    assert user.call(name).result["as"]["x-company"] == "old"
    boss.submit(boss.open("tenant", tenant, "edit"), attributes="company: new")
    assert user.call(name).result["as"]["x-company"] == "new"
    assert f"Tenant/{tenant} updated admin:boss" in boss.get(f"/admin/tools/policyversion/?tenant={tenant}").text
    editor = boss.open("source", source, "edit")
    boss.submit(editor, manifest=editor.fields["manifest"].replace("X-Company", "X-Firm") + "  schemaVersion: v7")
    assert user.call(name).result["as"]["x-firm"] == "new"
    assert "production v7" in boss.get(f"/admin/tools/schemaversion/?source={source}").text


def test_an_approval_is_given_expired_and_deleted(boss, make, user):
    name, approval = make(cache=SHARED, security={"requiresApproval": True}), unique("approval")
    assert user.call(name).outcome == HIDDEN
    boss.post("/admin/tools/approval/add/", name=approval, principal=user.name, tool=name)
    assert outcomes(user, name) == ["miss", "hit"]
    boss.submit(boss.open("approval", approval, "edit"), expiresAt="2020-01-01T00:00")
    assert user.call(name).outcome == HIDDEN
    boss.submit(boss.open("approval", approval, "edit"), expiresAt="2999-01-01T00:00")
    assert user.call(name).outcome == "miss"
    boss.submit(boss.open("approval", approval, "delete"))
    assert user.call(name).outcome == HIDDEN


def test_a_plugin_is_bound_edited_and_unbound(boss, upstream, make, user):
    name, plugin = make(cache=SHARED), unique("plugin")
    for word in ("one", "two"):
        upstream.answer(f"/{word}/v1/process", {"result": {"by": word}})
    user.call(name)
    references = {"pluginRef": {"name": plugin, "version": "1.0.0"}, "toolRef": {"name": name, "version": "1.0.0"}}
    for each in (
        manifest("Plugin", plugin, endpoint=f"{upstream.url}/one"),
        manifest("PluginBinding", plugin, **references),
    ):
        boss.post(f"/admin/tools/{each['kind'].lower()}/add/", manifest=json.dumps(each))
    assert user.call(name).result == {"by": "one"}
    editor = boss.open("plugin", plugin, "edit")
    boss.submit(editor, manifest=editor.fields["manifest"].replace("/one", "/two"))
    assert user.call(name).result == {"by": "two"}
    boss.submit(boss.open("pluginbinding", plugin, "delete"))
    assert user.call(name).result["target"] == "/read"


def test_a_provider_is_added_and_edited_and_its_logins_ended(callee, boss, upstream, make):
    key, provider, name = ec.generate_private_key(ec.SECP256R1()), unique("provider"), make(cache=SHARED)
    upstream.answer("/keys", {"keys": [ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "k"}]})
    claims = {"iss": provider, "aud": "ours", "sub": "ann", "sid": "s1", "tenant": "default", "exp": 2**33}
    user = Client(callee, jwt.encode(claims, key, "ES256", {"kid": "k"}))
    assert user.call(name).outcome == "AUTHENTICATION_FAILED"
    spec = {"issuer": provider, "audience": "ours", "jwksUrl": f"{upstream.url}/keys", "tenants": ["default"]}
    boss.post("/admin/tools/identityprovider/add/", manifest=json.dumps(manifest("IdentityProvider", provider, **spec)))
    assert user.call(name).outcome == "miss"
    listing = boss.post("/admin/tools/revocation/add/", provider=provider, claim="sid", value="s1")
    assert user.call(name).outcome == "AUTHENTICATION_FAILED"
    boss.post(re.search(r'formaction="([^"]*)"', listing.markup)[1])
    assert user.call(name).outcome == "hit"
    editor = boss.open("identityprovider", provider, "edit")
    boss.submit(editor, manifest=editor.fields["manifest"].replace("ours", "theirs"))
    assert user.call(name).outcome == "AUTHENTICATION_FAILED"
    boss.submit(boss.open("identityprovider", provider, "delete"))


def test_the_list_of_tokens_shows_the_roles_that_each_holds(callee, boss):
    role = unique("role")
    holder = callee.user(roles=[role])
    assert role in boss.get(f"/admin/tools/token/?q={holder.name}").text


def test_a_token_is_shown_once_and_revoked_in_bulk(callee, boss, make, user):
    name = make(cache=SHARED)
    issued = boss.submit(boss.get("/admin/tools/token/add/"), principal=user.name)
    secret = re.search(r"tp_[\w-]{43}", issued.markup)[0]
    assert "no-store" in issued.headers["Cache-Control"] and secret not in boss.cookies.output()
    listing = boss.get(f"/admin/tools/token/?q={user.name}")
    assert secret not in listing.markup
    assert Client(callee, secret).call(name).outcome == "miss"
    boss.post("/admin/tools/token/bulk/", action="revoke", selected=re.findall(r"<code>(\w{16})<", listing.markup))
    assert {each.call(name).outcome for each in (user, Client(callee, secret))} == {"AUTHENTICATION_FAILED"}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("tool={name}", "miss hit miss"),
        ("module={module}", "miss hit miss"),
        ("tenant={tenant}", "hit hit miss"),
        ("tool={name}&tenant=default", "miss hit hit"),
        ("all=on", "miss miss miss"),
    ],
)
def test_a_flush_reaches_what_it_names_and_no_more(gateway, callee, operator, make, user, query, expected):
    module, tenant = unique("module"), gateway.tenant()
    name, other, stranger = (
        make(cache=SHARED, module=module),
        make(cache=SHARED),
        gateway.user(tenant=tenant).on(callee),
    )
    calls = [(user, name), (user, other), (stranger, name)]
    assert [caller.call(called).outcome for caller, called in calls] == ["miss"] * 3
    done = operator.post("/admin/cachegov/flushjob/confirm/?" + query.format(name=name, module=module, tenant=tenant))
    assert [caller.call(called).outcome for caller, called in calls] == expected.split()
    assert "By admin:operator" in done.text and "Job done" in done.text


@pytest.mark.parametrize(("query", "complaint"), [("", "Name one of"), ("tool=absent", "nothing was flushed")])
def test_a_flush_of_nothing_is_refused(operator, query, complaint):
    assert complaint in operator.post(f"/admin/cachegov/flushjob/confirm/?{query}").text
