"""Who a call runs as, and how the gateway logs in."""

import pytest

from tests.postgres.sources import DEVICES, IDENTITY, LIST, rows, warm
from tests.support.manifests import manifest
from tests.support.servers import PostgresServer
from tests.support.waiting import at_once, eventually

A, B = [["a-one"], ["a-two"]], [["b-one"]]


@pytest.mark.parametrize(
    "escape",
    [
        "ALTER ROLE ROLE_ SUPERUSER",
        "ALTER ROLE ROLE_ BYPASSRLS",
        "ALTER TABLE devices OWNER TO ROLE_",
        "CREATE ROLE ROLE__owner ROLE ROLE_; ALTER TABLE devices OWNER TO ROLE__owner",
    ],
)
def test_a_role_that_escapes_row_level_security_is_refused_by_name(db, escape):
    db.run(escape)
    for name in (db.tool(LIST), db.tool("DELETE FROM devices", mode="write")):
        answer = db.alice.call(name)
        assert answer.error == "AUTHORIZATION_DENIED" and db.role in answer.message


def test_an_owner_is_accepted_once_its_policies_are_forced(db):
    db.run("ALTER TABLE devices OWNER TO ROLE_, FORCE ROW LEVEL SECURITY")
    assert rows(db.bob.call(db.tool(LIST))) == B


@pytest.mark.parametrize("role", ["none", "postgres", "nobody", "x'; RESET ROLE; --"])
def test_a_role_that_cannot_be_taken_is_refused(db, role):
    db.run("GRANT SELECT ON devices TO LOGIN_")
    user = db.user(role=role)
    assert user.call(db.tool(LIST)).error == "AUTHORIZATION_DENIED"


def test_a_function_wrongly_marked_immutable_does_not_keep_the_last_tenant(make_database):
    db = make_database(maxConcurrency=1)
    db.run("""
        CREATE FUNCTION me() RETURNS text LANGUAGE plpgsql IMMUTABLE AS
            $$ BEGIN RETURN current_setting('app.tenant'); END $$;
        CREATE FUNCTION names() RETURNS SETOF text LANGUAGE plpgsql STABLE AS
            $$ BEGIN RETURN QUERY SELECT name FROM devices ORDER BY id; END $$;
        ALTER POLICY own ON devices USING (tenant = me())""")
    for name in (db.tool(LIST, cache={}), db.tool("SELECT names()", cache={})):
        assert [rows(user.call(name)) for user in [db.alice] * 7 + [db.bob]] == [A] * 7 + [B]


def test_on_one_connection_a_caller_inherits_nothing(make_database):
    db = make_database(maxConcurrency=1)
    state = """SELECT pg_backend_pid(), coalesce(current_setting('app.left', true), ''), to_regclass('pg_temp.kept'),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'), array_agg(name) FROM devices"""
    look = db.tool(state, cache={})
    clean = rows(db.bob.call(look))
    db.run("CREATE PROCEDURE keep() LANGUAGE plpgsql AS 'BEGIN CREATE TEMP TABLE kept AS TABLE devices; END'")
    leave = "SELECT set_config('app.left', 'x', false), pg_advisory_lock(1)"
    for sql, mode, error in [
        ("SELECT 1/0", "read", "VALIDATION_FAILED"),
        (f"{leave}, 1 / (id - 2) FROM devices", "read", "VALIDATION_FAILED"),
        (leave, "read", None),
        (leave, "write", None),
        ("CALL keep()", "write", None),
    ]:
        assert db.alice.call(db.tool(sql, mode=mode)).error == error
        assert rows(db.bob.call(look)) == clean


def test_calls_wait_for_a_connection_when_the_server_has_no_more(db):
    db.run("ALTER ROLE LOGIN_ CONNECTION LIMIT 2")
    name, alice = db.tool("SELECT 1 FROM pg_sleep(0.1)", cache={}), db.alice
    assert [rows(call.result()) for call in at_once([lambda: alice.call(name)] * 8)] == [[[1]]] * 8


@pytest.fixture(scope="module")
def guarded():
    """Every role but `postgres` needs its password."""
    with PostgresServer("autovacuum=off") as server:
        server.stop("fast")
        rules = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (server.data / "pg_hba.conf").write_text(rules)
        server.start()
        yield server


def test_rotating_a_file_credential_replaces_the_pooled_connections(make_database, guarded):
    security = {"credentialRef": "ROTATED_PASSWORD", "credentialSource": "file"}
    db = make_database(server=guarded, security=security)
    name, file = db.tool("SELECT pg_backend_pid()"), db.gateway.installation.folder / "credentials/ROTATED_PASSWORD"
    backends = []
    for password in ("first 'one'", "second"):
        db.run(f"ALTER ROLE LOGIN_ PASSWORD $${password}$$")
        file.write_text(password + "\n")
        backends += [rows(db.alice.call(name))[0][0] for _ in range(2)]
    assert backends[0] == backends[1] != backends[2] == backends[3]
    assert eventually(lambda: not db.run(f"SELECT FROM pg_stat_activity WHERE pid = {backends[0]}"))
    file.write_text("wrong")
    assert db.alice.call(name).error == "UPSTREAM_UNREACHABLE"


def test_a_source_cannot_borrow_the_gateways_own_password(make_database, guarded, install, tmp_path):
    (tmp_path / "pass").write_text("*:*:*:*:own\n")
    (tmp_path / "pass").chmod(0o600)
    (tmp_path / "service").write_text("[own]\npassword=own\n")
    files = {"PGPASSFILE": tmp_path / "pass", "PGSERVICEFILE": tmp_path / "service", "PGSERVICE": "own"}
    gateway = install(PGPASSWORD="own", GIVEN="own", **files).serve()
    db = make_database(f"{DEVICES} ALTER ROLE LOGIN_ PASSWORD 'own'", server=guarded, gateway=gateway)
    name = db.tool(LIST)
    assert db.alice.call(name).error == "UPSTREAM_UNREACHABLE"
    db.configure(security={"credentialRef": "GIVEN"})
    assert warm(db.alice, name) == A


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"url": "postgresql://u:hunter2@127.0.0.1/d"}, "must not hold a password"),
        ({"url": "postgresql://u@127.0.0.1/d?password=hunter2"}, "must not hold a password"),
        ({"url": "postgresql://u@127.0.0.1/d?passfile=hunter2"}, "only these options"),
        ({"url": "postgresql://u@127.0.0.1/d?service=hunter2"}, "only these options"),
        ({"url": "postgresql://u@%2Ftmp/d"}, "over TCP"),
        ({"url": "postgresql://127.0.0.1/d"}, "the form"),
        ({"url": "postgresql://u@127.0.0.1/shop_{tenant}"}, "cannot hold a template"),
        ({"environments": {"staging": {"url": "postgresql://{tenant}@127.0.0.1/d"}}}, "cannot hold a template"),
        ({"environments": {"staging": {"url": "http://127.0.0.1"}}}, "environments.staging.url"),
        ({"identity": {"settings": {"role": "postgres"}}}, "with a dot"),
        ({"identity": {"settings": {"a.b": "1", "A.b": "2"}}}, "twice"),
        ({"identity": {"headers": {"X-Tenant": "{tenant}"}}}, "does not apply"),
    ],
)
def test_an_unsafe_source_is_refused(memory_gateway, change, words):
    spec = {"type": "postgres", "url": "postgresql://u@127.0.0.1/d", "identity": IDENTITY} | change
    response = memory_gateway.post(manifest("Source", "refused", **spec))
    assert response.status == 400 and words in response.json["message"] and b"hunter2" not in response.body


def test_an_unsafe_tool_is_refused(db):
    for made, words in [
        (db.manifest("SELECT 1; COMMIT; BEGIN READ WRITE; DELETE FROM devices"), "exactly one statement"),
        (db.manifest("WITH d AS (DELETE FROM devices RETURNING 1) TABLE d"), "set mode to write"),
        (db.manifest("COMMIT", mode="write"), "must be an INSERT"),
        (db.manifest("SELECT :stauts", arguments=["status"]), ":stauts is not among"),
        (db.manifest("SELECT :cursor", arguments=["cursor"]), "paging"),
        (db.manifest("SELECT $1"), "as :name"),
        (db.manifest("SELECT 1" + "::int" * 999), "too deeply"),
        (db.manifest("SELECT 1" + "+1" * 1999), "too deeply"),
        (db.manifest("SELECT " + "f(" * 1999 + ")" * 1999), "too deeply"),
        (db.manifest(), "is required"),
        (db.manifest("SELECT 1", mode="query"), "does not apply"),
        (db.manifest(mode="query", security={"redact": [{"field": "name"}]}), "column privileges"),
    ]:
        response = db.gateway.post(made)
        assert response.status == 400 and words in response.json["message"]
