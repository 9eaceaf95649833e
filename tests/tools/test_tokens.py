from datetime import timedelta

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.support.gateway import Client
from tests.support.manifests import manifest, unique
from tools.identity import tokens
from tools.manifests.applying import apply
from tools.manifests.documents import Document
from tools.models import Token


def test_a_token_is_shown_with_the_roles_that_it_holds(gateway, make):
    name, group = unique("user"), unique("group")
    gateway.apply(manifest("Group", group, roles=["hr"]), manifest("Principal", name, roles=["sales"], groups=[group]))
    whole, narrow, revoked = (gateway.token(name, roles=roles) for roles in ([], ["hr"], []))
    assert [(each["roles"], each["onlyRoles"]) for each in (whole, narrow)] == [
        (["hr", "sales"], None),
        (["hr"], ["hr"]),
    ]
    assert Client(gateway, whole["token"]).call(make(security={"allowedRoles": ["hr"]})).error is None
    assert gateway.token(unique("new"), roles=["clerk"])["roles"] == ["clerk"]

    def shown(listing):
        return [each["roles"] for each in listing if each["name"] == name]

    gateway.admin("DELETE", f"/api/auth/tokens/{revoked['id']}")
    gateway.apply(manifest("Group", group, roles=["audit"]))
    assert shown(gateway.admin("GET", "/api/auth/tokens").json) == [["audit", "sales"], [], []]
    assert shown(gateway.installation.json("token", "list")) == [["audit", "sales"], [], []]
    gateway.apply(manifest("Principal", name, roles=["sales"], active=False))
    assert shown(gateway.admin("GET", "/api/auth/tokens").json) == [[], [], []]


def test_describing_tokens_takes_no_query_for_each(database):
    group, names = unique("group"), [unique("user") for _ in range(40)]
    manifests = [manifest("Group", group, roles=["hr"]), *(manifest("Principal", n, groups=[group]) for n in names)]
    apply([Document(each, "test") for each in manifests], "test")
    rows = [Token(principal=name, scopes=["mcp"]) for name in (*names, "deleted")]
    rows.append(Token(principal=names[0], scopes=["mcp"], expires_at=timezone.now() - timedelta(seconds=1)))
    with CaptureQueriesContext(connection) as queries:
        described = tokens.describe_all(rows)
    assert ([each["roles"] for each in described], len(queries)) == ([["hr"]] * 40 + [[], []], 2)
