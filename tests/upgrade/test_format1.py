"""Today's code opens what release 0.1.0 stored, and finds it whole."""

import time
from collections import Counter
from types import SimpleNamespace

import jwt
import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import ec

from tests.admin.staff import Staff
from tests.postgres.sources import rows, warm
from tests.support.gateway import Client, Installation
from tests.support.manifests import manifest
from tests.support.servers import PostgresServer, RedisServer
from tests.support.upstream import Upstream
from tests.support.waiting import eventually
from tests.upgrade.release import Release

SQLITE_COLUMNS = """SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
    WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'"""
POSTGRES_COLUMNS = "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'public'"
STOCK_STAMP = "SELECT value FROM cachegov_stamp WHERE target = 'tool:get_stock'"


def columns_of(installation):
    tables = {}
    for table, column in installation.sql(
        POSTGRES_COLUMNS if "DATABASE_URL" in installation.environment else SQLITE_COLUMNS
    ):
        tables.setdefault(table, []).append(f'"{column}"')
    return tables


def rows_of(installation, tables):
    return {
        (table, repr(row))
        for table, columns in tables.items()
        for row in installation.sql(f"SELECT {', '.join(columns)} FROM {table}")
    }


def documents(text):
    return list(yaml.safe_load_all(text))


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def old(request):
    with Upstream() as upstream, PostgresServer("autovacuum=off") as source:
        yield Release(request.param, upstream, source)


@pytest.fixture(scope="module")
def upgrade(old, request, tmp_path_factory):
    """The upgraded installation's server, and what was seen on the way, before any test could change it."""
    url = request.getfixturevalue("control_postgres").new_database() if old.folder.name == "postgresql" else None
    settings = {"DATABASE_URL": url, "ERP_SECRET": "secret", "AUDIT_RETENTION_DAYS": 365_000}
    with (
        RedisServer() as redis,
        Installation(tmp_path_factory.mktemp("old"), bare=True, REDIS_URL=redis.url, **settings) as installation,
    ):
        old.restore(installation, redis)
        tables = columns_of(installation)
        seen = SimpleNamespace(rows_before=rows_of(installation, tables), stamp=installation.sql(STOCK_STAMP))
        seen.init = installation.run("init")
        seen.rows_after = rows_of(installation, tables)
        # Its commits would end entries of the source.
        installation.postpone("prune_tracking_logs")
        seen.server = installation.serve()
        seen.stats, seen.records = seen.server.stats(), seen.server.records("action=call")
        yield seen


@pytest.fixture
def server(upgrade):
    return upgrade.server


@pytest.fixture
def holder(old, server, interface):
    return lambda token: Client(server, old.tokens[token], interface=interface)


def test_init_keeps_every_value_of_every_row(upgrade):
    assert len(upgrade.rows_before) > 300
    assert upgrade.rows_before - upgrade.rows_after == set()


def test_the_export_is_the_old_one(old, server):
    assert documents(server.installation.run("export").stdout) == documents(old.read("export.yaml"))


def test_applying_the_old_export_changes_nothing(old, server):
    history = server.installation.sql("SELECT count(*) FROM tools_revision")
    server.installation.run("apply", "-f", "-", input=old.read("export.yaml"))
    assert server.installation.sql("SELECT count(*) FROM tools_revision") == history


def test_the_old_export_fills_a_new_installation(old, install):
    installation = install()
    installation.run("apply", "-f", "-", input=old.read("export.yaml"))
    assert documents(installation.run("export").stdout) == documents(old.read("export.yaml"))


def test_tokens_open_what_they_opened_and_no_more(old, server, holder):
    expected = {
        ("ada", "get_ledger"): None,
        ("ada", "get_payroll"): None,
        ("bob", "get_rates"): None,
        ("bob", "get_ledger"): "RESOURCE_NOT_FOUND",
        ("bob", "get_payroll"): "RESOURCE_NOT_FOUND",
        ("narrowed", "get_rates"): None,
        ("narrowed", "get_ledger"): "RESOURCE_NOT_FOUND",
        ("revoked", "get_rates"): "AUTHENTICATION_FAILED",
        ("inactive", "get_rates"): "AUTHENTICATION_FAILED",
    }
    assert {(token, name): holder(token).call(name).error for token, name in expected} == expected
    statuses = [server.request("GET", "/api/cache/stats", token=old.tokens[name]).status for name in ("admin", "ada")]
    assert statuses == [200, 403]


def test_tools_keep_their_versions_environments_identity_plugins_and_redaction(old, holder):
    ada = holder("ada")
    order = ada.call("get_order", {"id": "7"}).result
    assert (order["target"], order["as"]["x-tenant"]) == ("/v1/7", "acme")
    assert old.upstream.calls[-1].headers["authorization"] == "Bearer secret"
    assert ada.call("get_order@2.0.0", {"id": "7"}).result["target"] == "/v2/7"
    assert holder("staging").call("get_order", {"id": "7"}).result["target"] == "/staging/v1/7"
    old.upstream.answer("/v1/process", lambda seen: (200, {}, {"result": seen.json["config"]}))
    assert ada.call("get_summary").result == {"words": 3}
    old.upstream.answer("/staff", {"name": "Eve", "salary": 1, "pay.bonus": 2})
    assert holder("bob").call("redacted").result == {"name": "Eve", "salary": "[redacted]", "pay.bonus": "[redacted]"}


def test_a_disabled_subject_and_an_ended_login_stay_refused_at_every_provider_of_their_issuer(old, server, request):
    key = ec.generate_private_key(ec.SECP256R1())
    old.upstream.answer("/keys", {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), True) | {"kid": "k"}]})

    def error(**claims):
        usual = {"iss": "https://login.example", "aud": "toolplane", "tenant": "acme", "exp": int(time.time()) + 600}
        return Client(server, jwt.encode(usual | claims, key, "ES256", {"kid": "k"})).call("get_rates").error

    second = {"issuer": "https://login.example", "audience": "second", "jwksUrl": f"{old.upstream.url}/keys"}
    server.apply(manifest("IdentityProvider", "second", tenants=["acme"], **second))
    request.addfinalizer(lambda: server.delete("identityproviders", "second"))
    for audience in ("toolplane", "second"):
        assert error(aud=audience, sub="eve", sid="open-login") is None
        assert error(aud=audience, sub="eve", sid="ended-login") == "AUTHENTICATION_FAILED"
        assert error(aud=audience, sub="disabled-subject") == "AUTHENTICATION_FAILED"


def test_staff_sign_in_with_the_rights_that_they_had(old, server):
    for name, status in {"owner": 200, "boss": 200, "operator": 403, "viewer": 403}.items():
        staff = Staff(server)
        assert staff.log_in(name, old.password).path == "/admin/"
        assert staff.get("/admin/auth/user/add/").status == status
    tuners = """SELECT g.name FROM auth_group g JOIN auth_group_permissions ON group_id = g.id
        JOIN auth_permission p ON p.id = permission_id WHERE codename = 'tune_tool'"""
    assert server.installation.sql(tuners) == [("Administrator",)]


def test_the_admin_shows_old_history_flushes_and_requests(old, server):
    staff = Staff(server)
    staff.log_in("owner", old.password)
    page = staff.open("tool", "get_rates")
    assert "description: r3" in page.text and "description: r1" in staff.get(page.link("#1 created")).text
    assert "tool get_prices" in staff.get("/admin/cachegov/flushjob/").text
    for call in old.calls:
        assert call["tool"] in staff.get(f"/admin/cachegov/auditrecord/{call['id']}/change/").text


def test_every_call_has_its_record_the_spools_too(old, upgrade):
    found = [(each["requestId"], each["principal"], each["tool"], each["outcome"]) for each in upgrade.records]
    assert sorted(found) == [(each["id"], each["principal"], each["tool"], each["outcome"]) for each in old.calls]


def test_the_statistics_count_each_old_call_once(old, upgrade):
    names = {"hit": "hits", "miss": "misses", "bypass": "bypassed", "refused": "refused"}
    counted = {outcome: upgrade.stats[name] for outcome, name in names.items()}
    assert (counted, upgrade.stats["workers"]) == (Counter(each["outcome"] for each in old.calls), 1)


def test_explain_and_verify_read_the_old_records(old, server):
    hits = [each for each in old.calls if each["outcome"] == "hit"]
    assert {each["kept"] for each in hits} == {"database", "spool"}
    for hit in hits:
        assert "Every part of the two keys is equal" in server.installation.run("cache", "explain", hit["id"]).stdout
    verdict = server.installation.json("verify")
    assert (verdict["checked"] >= len(hits), verdict["unverifiable"], verdict["violationCount"]) == (True, 0, 0)


def test_the_flush_that_a_dead_worker_owed_is_made(upgrade, server):
    assert server.installation.sql(STOCK_STAMP) != upgrade.stamp
    eventually(lambda: server.metric("flush_intents") == 0)


def test_an_old_entry_is_its_answer_or_a_miss_and_a_flushed_one_stays_flushed(old, holder):
    for path in ("rates", "prices", "stock"):
        old.upstream.answer(f"/{path}", {path: "new"})
    ada = holder("ada")
    rates = ada.call("get_rates")
    is_old = rates.provenance["originRequestId"] == old.calls[0]["id"]
    assert (rates.error, rates.result) == (None, {"rates": "old" if is_old else "new"})
    assert (ada.call("get_prices").result, ada.call("get_stock").result) == ({"prices": "new"}, {"stock": "new"})


def test_a_source_tracked_by_the_old_release_stays_fresh_and_warm_and_can_be_tracked_again(old, server):
    ada, run = Client(server, old.tokens["ada"]), server.installation.run
    for name in ("before", "after"):
        warm(ada, "list_devices")
        old.at_source("INSERT INTO unrelated VALUES (1)")
        assert ada.call("list_devices").outcome == "hit"
        old.at_source(f"UPDATE devices SET name = '{name}'")
        assert rows(ada.call("list_devices")) == [[name]]
        run("source", "check", "inventory")
        run("source", "track", "inventory", "--admin-url", old.source.url())


def test_init_names_the_tools_whose_behaviour_changes_and_only_once(upgrade):
    def named(words):
        (line,) = (line for line in upgrade.init.stderr.splitlines() if words in line)
        return {name.partition("@")[0] for name in line.rpartition(": ")[2].split(", ")}

    assert named("flush their whole source") == {"write_without_rule"}
    assert named("Cache-Control") == {"read_without_ttl"}
    assert {"open_schema", "no_schema"} <= named("refuse arguments") and "get_stock" not in named("refuse arguments")
    assert named("If an import guessed it") == {"set_stock"}
    # `tenant_in_path` declares its argument, so its callers still fill the slot.
    assert "identity templates" not in upgrade.init.stderr
    assert named("defaults") == {"mcp_defaults"}
    assert "redacted" in named("Redaction")
    assert upgrade.server.installation.run("init").stderr == ""
