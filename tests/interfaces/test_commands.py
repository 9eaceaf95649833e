import json
import sqlite3
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.gateway import BIN, Client, clean_environment
from tests.support.manifests import CACHED, manifest, tool, unique

ROOT = Path(__file__).parents[2]


def run_bare(folder, *arguments, **environment):
    return subprocess.run(arguments, cwd=folder, env=clean_environment() | environment, capture_output=True, text=True)


def test_init_makes_a_private_folder_and_is_safe_to_repeat(install):
    installation, other = install(bare=True), install(bare=True)
    installation.run("init")
    other.run("init")
    key = (installation.data / "secret.key").read_text()
    installation.apply(manifest("Tenant", "acme"))
    installation.run("init")
    assert (installation.data / "secret.key").read_text() == key != (other.data / "secret.key").read_text()
    assert [each["metadata"]["name"] for each in installation.json("get", "tenants")] == ["acme"]
    paths = [installation.data, installation.data / "secret.key", installation.data / "toolplane.sqlite3"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600, 0o600]


@pytest.mark.parametrize("command", [["cache", "flush", "--all"], ["tool", "get"], ["serve"]])
def test_commands_fail_before_init_and_create_nothing(tmp_path, command):
    done = run_bare(tmp_path, BIN / "toolplane", *command)
    assert (done.returncode, "toolplane init" in done.stderr, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CACHE_MEMORY_MAX_ENTRIES", "-1"),
        ("REDIS_URL", "localhost:6379"),
        ("REDIS_URL", "redis://:hunter2@host:port"),
        ("DATABASE_URL", "mysql://user:hunter2@host/db"),
        ("CELERY_BROKER_URL", "hunter2"),
        ("ERP_BASE_URL", "erp.example"),
        ("INSECURE_AUTH_ALLOWED_HOSTS", "http://erp"),
    ],
)
def test_a_malformed_variable_stops_start_up_named_but_not_quoted(tmp_path, name, value):
    done = run_bare(tmp_path, BIN / "toolplane", "init", **{name: value})
    assert (done.returncode, len(done.stderr.splitlines()), name in done.stderr, value in done.stderr) == (
        1,
        1,
        True,
        False,
    )


def test_a_tools_folder_in_the_working_directory_does_no_harm_or_is_named(install):
    installation = install()
    (installation.folder / "tools").mkdir()
    (installation.folder / "tools" / "__init__.py").touch()
    assert installation.serve().request("GET", "/readyz").status == 200
    hidden = run_bare(installation.folder, sys.executable, "-m", "toolplane", "get", "tools")
    assert (hidden.returncode, "`tools`" in hidden.stderr, "Traceback" in hidden.stderr) == (1, True, False)


def test_the_three_names_are_one_program(memory_gateway):
    installation = memory_gateway.installation
    programs = [[BIN / "toolplane"], [BIN / "bridgectl"], [sys.executable, ROOT / "manage.py"]]
    outputs = [
        run_bare(installation.folder, *each, "-o", "yaml", "cache", "stats", **installation.environment)
        for each in programs
    ]
    assert [yaml.safe_load(done.stdout)["kind"] for done in outputs] == ["CacheStats"] * 3


def test_remote_settings_are_refused(memory_gateway):
    run = memory_gateway.installation.run
    for done in (
        run("cache", "flush", "--all", "--token", "x", check=False),
        run("--context=prod", "tool", "get", check=False),
        run("tool", "get", check=False, BRIDGE_SERVER="http://127.0.0.1:1"),
    ):
        assert (done.returncode, "HTTP routes" in done.stderr, done.stdout) == (1, True, "")


def test_a_token_from_the_command_works_at_once_and_is_stored_hashed(gateway):
    installation, principal = gateway.installation, unique("user")
    gateway.apply(manifest("Principal", principal))
    issued = installation.json("token", "create", "--principal", principal, "--expires", "30d", "--scope", "admin")
    assert (set(issued), gateway.request("GET", "/api/audit", token=issued["token"]).status) == ({"id", "token"}, 200)
    listed = installation.run("token", "list").stdout
    assert (issued["id"] in listed, issued["token"] in listed) == (True, False)


@pytest.mark.parametrize(
    "command",
    [
        ["token", "create", "--principal", "nobody"],
        ["token", "create", "--principal", "a", "--expires", "soon"],
        ["token", "revoke", "unknown"],
        ["token", "end-login", "nobody", "sid"],
        ["call", "a", "--as", "nobody"],
        ["call", "a", "--as", "a", "--arguments", "[1]"],
        ["cache", "flush"],
        ["cache", "explain", "unknown"],
        ["source", "check", "unknown"],
        ["serve", "--port", "99999"],
    ],
    ids=" ".join,
)
def test_a_failure_is_one_sentence_and_a_non_zero_exit(memory_gateway, command):
    done = memory_gateway.installation.run(*command, check=False)
    assert (done.returncode, done.stdout, done.stderr.startswith("Error: "), len(done.stderr.splitlines())) == (
        1,
        "",
        True,
        1,
    )


def test_serve_refuses_a_port_that_another_server_has(memory_gateway):
    assert (
        "Cannot listen" in memory_gateway.installation.run("serve", "--port", memory_gateway.port, check=False).stderr
    )


def test_call_shares_redis_with_the_servers_and_is_audited_under_both_names(redis_gateway, upstream):
    name, user = unique("tool"), redis_gateway.user()
    redis_gateway.apply(tool(name, {"endpoint": upstream.url}, cache=CACHED))
    done = redis_gateway.installation.run("call", name, "--arguments", '{"a": 1}', "--as", user.name, "-o", "json")
    answer = json.loads(done.stdout)
    assert (answer["result"]["target"], answer["provenance"]["outcome"], done.stderr) == ("/?a=1", "miss", "")
    assert user.call(name, {"a": 1}).outcome == "hit"
    record = redis_gateway.audit(answer["provenance"]["requestId"])
    assert (record["principal"], record["via"].startswith("command"), record["interface"]) == (
        user.name,
        True,
        "command",
    )


def test_explain_justifies_a_hit_and_says_what_changed_for_a_miss(gateway, upstream):
    name, plain, user = unique("tool"), unique("tool"), gateway.user()
    gateway.apply(tool(name, {"endpoint": upstream.url}, cache=CACHED), tool(plain, {"endpoint": upstream.url}))
    first, hit = user.call(name), user.call(name)
    gateway.admin("POST", f"/api/cache/flush?tool={name}")
    flushed = user.call(name)
    explained = gateway.installation.json("cache", "explain", flushed.id)
    assert (explained["changed"], explained["comparedWith"], "flush" in explained["explanation"]) == (
        ["flushStamps"],
        first.id,
        True,
    )
    assert f"request {first.id}" in gateway.installation.run("cache", "explain", hit.id).stdout
    for answer, words in (
        (first, "first recorded"),
        (user.call(plain), "not enabled"),
        (Client(gateway, "x").call(name), "Refused"),
    ):
        assert words in gateway.audit(answer.id)["explanation"]


def test_verify_fails_on_a_record_that_crossed_a_boundary(install, upstream):
    server = install().serve()
    server.apply(tool("read", {"endpoint": upstream.url}, cache=CACHED))
    user = server.user()
    hit = (user.call("read"), user.call("read"))[1]
    assert server.installation.json("verify")["checked"] == 1
    with sqlite3.connect(server.installation.data / "toolplane.sqlite3", timeout=30) as database:
        database.execute("UPDATE cachegov_auditrecord SET tenant = 'other' WHERE id = ?", [hit.id])
    done = server.installation.run("verify", check=False)
    assert (done.returncode, hit.id in done.stdout, "tenant" in done.stdout) == (1, True, True)


def test_source_check_reports_each_environment(memory_gateway, upstream):
    name = unique("source")
    memory_gateway.apply(
        manifest("Source", name, url=upstream.url, environments={"staging": {"url": "http://127.0.0.1:1"}})
    )
    done = memory_gateway.installation.run("source", "check", name, "-o", "json", check=False)
    levels = {finding["environment"]: finding["level"] for finding in json.loads(done.stdout)}
    assert (done.returncode, levels) == (1, {"production": "ok", "staging": "error"})


def test_unsafe_settings_are_named_by_check_and_logged_as_json_by_serve(install):
    installation = install(SECRET_KEY="short", ALLOWED_HOSTS="*")
    assert "toolplane.W001" in installation.run("check").stderr
    installation.serve()
    messages = [json.loads(line)["message"] for line in installation.logs().splitlines()]
    assert [message[:14] for message in messages[:2]] == ["toolplane.W001", "toolplane.W004"]


def test_each_policy_change_records_who_when_and_what(database):
    from tools.manifests.applying import apply
    from tools.manifests.documents import Document
    from tools.models import PolicyVersion, Revision

    tenant = unique("tenant")
    apply(
        [Document(manifest("Tenant", tenant), "test"), Document(manifest("Principal", tenant, tenant=tenant), "test")],
        "ada",
    )
    apply([Document(manifest("Principal", tenant, tenant=tenant, roles=["hr"]), "test")], "bob")
    versions = PolicyVersion.objects.filter(tenant=tenant).order_by("id")
    assert [(each.actor, each.summary) for each in versions] == [
        ("ada", f"Tenant/{tenant} created"),
        ("bob", f"Principal/{tenant} updated"),
    ]
    revisions = Revision.objects.filter(kind="Principal", name=tenant).order_by("id")
    assert [(each.number, each.actor, "hr" in each.body) for each in revisions] == [(1, "ada", False), (2, "bob", True)]


def test_the_migrations_match_the_models(install):
    assert "No changes" in install().run("makemigrations", "--check", "--dry-run").stdout
