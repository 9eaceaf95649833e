"""The boundaries of reuse, with PostgreSQL as the source."""

import pytest

from tests.postgres.sources import DEVICES, LIST, call_until_rekeyed, rows
from tests.support.gateway import Client
from tests.support.manifests import manifest, unique
from tests.support.servers import RedisServer
from tests.support.waiting import at_once, eventually

SCOPES = ["shared", "role", "group", "principal"]
A, B = [["a-one"], ["a-two"]], [["b-one"]]


class World:
    """Changes go through one server, and calls through the other where there are two."""

    def __init__(self, db, servers, interface):
        self.db, self.servers, self.interface, self.control = db, servers, interface, servers[0]
        self.tenant, self.group = self.control.tenant(attributes={"dbRole": db.role}), unique("group")
        self.control.apply(manifest("Group", self.group, tenant=self.tenant, attributes={"company": "a"}))

    def define(self, scope="shared", sql=LIST, **spec):
        self.name = self.db.tool(sql, cache={"enabled": True, "scope": scope}, **spec)

    def rights(self, **spec):
        return {"tenant": self.tenant, "roles": ["analyst"], "groups": [self.group]} | spec

    def stranger(self, company):
        tenant = self.control.tenant(attributes={"dbRole": self.db.role, "company": company})
        return {"tenant": tenant, "groups": []}

    def user(self, **spec):
        return self.control.user(**self.rights(**spec)).on(self.servers[-1], self.interface)

    def call(self, user):
        answer = user.call(self.name)
        return answer.error or (answer.outcome, rows(answer))

    def warm(self, user):
        assert (self.call(user.on(self.control)), self.call(user)) == (("miss", A), ("hit", A))
        return user


@pytest.fixture
def world(request, make_database, gateway, interface):
    replicas = [request.getfixturevalue("redis_replica")] if "REDIS_URL" in gateway.installation.environment else []
    db = make_database(gateway=gateway)
    # Each backend meets one kind of check over REST, and the other over MCP.
    if bool(replicas) == (interface == "rest"):
        db.track()
    return World(db, [gateway, *replicas], interface)


def test_in_every_scope_another_tenant_gets_its_own_result(world):
    for scope in SCOPES:
        world.define(scope)
        world.warm(world.user())
        assert world.call(world.user(**world.stranger("b"))) == ("miss", B)
        assert world.call(world.user(**world.stranger("a"))) == ("miss", A)


def test_a_staging_token_gets_stagings_result(world, make_database):
    staging = make_database(f"{DEVICES} DELETE FROM devices; GRANT SELECT ON devices TO {world.db.role}")
    world.db.configure(environments={"staging": {"url": staging.server.url(staging.name, world.db.login)}})
    world.define()
    user = world.warm(world.user())
    token = world.control.token(user.name, environment="staging")["token"]
    assert (world.call(Client(user.server, token, interface=user.interface)), world.call(user)) == (
        ("miss", []),
        ("hit", A),
    )


def test_in_every_scope_a_changed_role_group_or_attribute_is_computed_again_or_refused(world):
    for scope in SCOPES:
        world.control.apply(manifest("Group", world.group, tenant=world.tenant, attributes={"company": "a"}))
        world.define(scope, security={"allowedRoles": ["analyst", "manager"]})
        user = world.warm(world.user())
        for change, expected in [
            (manifest("Principal", user.name, **world.rights(roles=["manager"])), ("miss", A)),
            (manifest("Group", world.group, tenant=world.tenant, attributes={"company": "b"}), ("miss", B)),
            (manifest("Principal", user.name, **world.rights(attributes={"company": "c"})), ("miss", [])),
            (manifest("Principal", user.name, **world.rights(groups=[])), "AUTHORIZATION_DENIED"),
            (manifest("Principal", user.name, **world.rights(roles=["guest"])), "RESOURCE_NOT_FOUND"),
        ]:
            world.control.apply(change)
            assert world.call(user) == expected


def test_a_withdrawn_approval_and_a_revoked_token_are_refused(world):
    world.define(security={"requiresApproval": True})
    user = world.user()
    world.control.apply(manifest("Approval", world.name, principal=user.name, tool=world.name))
    world.warm(user)
    world.control.delete("approvals", world.name)
    assert world.call(user) == "RESOURCE_NOT_FOUND"
    world.define()
    world.warm(user)
    assert world.control.admin("DELETE", f"/api/auth/tokens/{user.token_id}").status == 204
    assert world.call(user) == "AUTHENTICATION_FAILED"


def test_a_changed_schema_or_credential_version_is_computed_again_and_explained(world):
    world.define()
    user = world.warm(world.user())
    answer = user.call(world.name)
    for words, change in [
        ("schema version", lambda: world.db.run("ALTER TABLE devices ADD note text")),
        ("schema version", lambda: world.db.configure(schemaVersion="2")),
        ("credential version", lambda: world.db.configure(security={"credentialVersion": "2"})),
    ]:
        change()
        earlier, answer = answer, user.call(world.name)
        assert answer.outcome == "miss"
        # Where reading the catalogs is slow, a new schema version reaches the key some calls late.
        if answer.provenance["key"] == earlier.provenance["key"]:
            answer = call_until_rekeyed(user, world.name, earlier)
        # A listing has every server load its records, which the explanation compares.
        assert world.control.records(f"tool={world.name}")[0]["outcome"] == "miss"
        assert words in world.control.audit(answer.id)["explanation"]


def test_cold_callers_at_one_moment_share_a_computation_only_with_their_equals(world):
    world.define("role", "SELECT name FROM devices, pg_advisory_xact_lock_shared(1) ORDER BY id")
    kinds = [({}, A), ({"roles": ["manager"]}, A), ({"attributes": {"company": "b"}}, B), (world.stranger("a"), A)]
    callers = [(world.user(**rights).on(server), seen) for rights, seen in kinds for server in world.servers * 2]
    world.db.run("SELECT pg_advisory_lock(1)")
    calls = at_once([lambda user=user: world.call(user) for user, _ in callers])
    eventually(lambda: world.control.waiting() == len(callers) and world.db.running("Lock") == len(kinds))
    world.db.run("SELECT pg_advisory_unlock(1)")
    outcomes, results = zip(*(call.result() for call in calls), strict=True)
    assert list(results) == [seen for _, seen in callers]
    assert sorted(outcomes) == ["coalesced"] * (len(callers) - len(kinds)) + ["miss"] * len(kinds)


def test_no_secret_argument_or_result_is_left_anywhere(install, make_database):
    with RedisServer() as redis:
        installation = install(REDIS_URL=redis.url, PASSWORD="MARKsecret", TOOLPLANE_LOG_LEVEL="debug")
        db = make_database(gateway=installation.serve(), security={"credentialRef": "PASSWORD"})
        db.run("INSERT INTO devices VALUES (9, 'MARKattribute', 'MARKresult')")
        user, query = db.user("MARKattribute"), db.tool(mode="query")
        names = [db.tool(f"SELECT {value}, :q FROM devices", arguments=["q"]) for value in ("name", "name::int")]
        for client in (user, user.on(interface="mcp")):
            assert [client.call(name, {"q": "MARKargument"}).error for name in names] == [None, "VALIDATION_FAILED"]
            for sql in ("SELECT 'MARK', name FROM devices", "MARK", 'SELECT "MARK"()', 'TABLE "MARK"'):
                assert b"MARK" in client.call(query, {"sql": sql}).response.body
        assert installation.json("verify")["violations"] == []
        places = {
            "audit": str(db.gateway.records("")).encode(),
            "redis": b"".join(key + (redis.client.dump(key) or b"") for key in redis.client.scan_iter()),
            "logs": installation.logs().encode() + db.gateway.admin("GET", "/metrics").body,
        }
    for place, content in places.items():
        assert content and b"MARK" not in content, place
