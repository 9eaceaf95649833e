"""Made the files beside it, by using release 0.1.0 (commit c595268) and then killing it. They are never edited.

    mkdir /tmp/release && git archive c595268 | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release .venv/bin/python tests/upgrade/format1/make.py

So the `tests` imported here are that release's too. The keys and tokens in the files open nothing else.
"""

import base64
import json
import re
import shutil
import socket
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg

import toolplane
from tests.admin.staff import PASSWORD, create_staff
from tests.support.gateway import Client, Installation
from tests.support.manifests import manifest, tool
from tests.support.servers import PostgresServer, RedisServer
from tests.support.upstream import Upstream
from tests.support.waiting import eventually, in_background

HERE = Path(__file__).resolve().parent
CLOSED = {"type": "object", "additionalProperties": False}
FOR_DECADES = {"enabled": True, "ttlSeconds": 2**31 - 1, "scope": "shared"}
STAFF = """
from django.contrib.auth.models import Group, User
User.objects.create_superuser("owner", password={!r})
Group.objects.get(name="Cache operator").permissions.remove(
    *Group.objects.get(name="Cache operator").permissions.filter(codename="tune_tool"))
"""


def taking(**properties):
    return CLOSED | {"properties": properties}


def manifests(http, database, revision):
    """Every kind. Each differs from one revision to the next."""
    text, erp = {"type": "string"}, {"source": "erp"}
    rows = {"type": "postgres", "source": "inventory"}
    login = {"role": "reader", "settings": {"app.tenant": "{tenant}"}}
    credential = {"authType": "bearer", "credentialRef": "ERP_SECRET"}
    ada = {"tenant": "acme", "groups": ["sales"], "roles": ["finance"], "attributes": {"desk": revision}}
    return [
        manifest("Tenant", "acme", attributes={"name": "Äcme 'Ltd' 株", "rate": 1.5, "revision": revision}),
        manifest("Tenant", "globex"),
        manifest("Group", "sales", tenant="acme", roles=["sales"], attributes={"regions": ["north", f"r{revision}"]}),
        manifest("Principal", "ada", **ada),
        manifest("Principal", "bob", tenant="globex", roles=["sales"]),
        manifest("Principal", "left", tenant="acme", active=revision == 1),
        manifest(
            "Source",
            "erp",
            url=http,
            security=credential,
            identity={"headers": {"X-Tenant": "{tenant}"}},
            environments={"staging": {"url": f"{http}/staging", "region": "eu"}},
            schemaVersion=f"v{revision}",
        ),
        manifest("Source", "inventory", type="postgres", url=database, identity=login),
        manifest("Source", "desk", type="mcp", url=f"{http}/mcp"),
        # Tools that say all that they mean.
        tool(
            "get_rates",
            {"endpoint": f"{http}/rates"},
            inputSchema=CLOSED,
            cache=FOR_DECADES,
            description=f"r{revision}",
        ),
        tool("get_prices", {"endpoint": f"{http}/prices"}, inputSchema=CLOSED, cache=FOR_DECADES),
        tool("get_stock", {"endpoint": f"{http}/stock"}, inputSchema=CLOSED, cache=FOR_DECADES),
        tool(
            "set_stock",
            {"endpoint": f"{http}/set", "method": "POST"},
            inputSchema=CLOSED,
            cache={"flushOn": ["get_stock"]},
        ),
        tool("get_order", erp | {"endpoint": "/v1/{id}"}, module="orders", inputSchema=taking(id=text)),
        tool(
            "get_order", erp | {"endpoint": "/v2/{id}"}, module="orders", version="2.0.0", inputSchema=taking(id=text)
        ),
        tool("get_ledger", erp | {"endpoint": "/ledger"}, inputSchema=CLOSED, security={"allowedRoles": ["finance"]}),
        tool("get_payroll", erp | {"endpoint": "/payroll"}, inputSchema=CLOSED, security={"requiresApproval": True}),
        tool("get_summary", erp | {"endpoint": "/summary"}, inputSchema=CLOSED),
        tool("list_devices", rows | {"sql": "SELECT name FROM devices"}, inputSchema=CLOSED, cache={"enabled": True}),
        # Tools that lean on what 0.1.0 did by default.
        tool("write_without_rule", erp | {"endpoint": "/orders", "method": "POST"}, inputSchema=CLOSED),
        tool("read_without_ttl", erp | {"endpoint": "/orders"}, inputSchema=CLOSED, cache={"enabled": True}),
        tool("open_schema", erp | {"endpoint": "/search"}, inputSchema={"type": "object", "properties": {"q": text}}),
        tool("no_schema", erp | {"endpoint": "/search"}),
        tool("tenant_in_path", erp | {"endpoint": "/companies/{tenant}/orders"}, inputSchema=taking(tenant=text)),
        tool(
            "mcp_defaults",
            {"type": "mcp", "source": "desk", "tool": "tickets"},
            inputSchema=taking(limit={"type": "integer", "default": 10}),
            annotations={"readOnlyHint": True},
        ),
        tool(
            "redacted",
            erp | {"endpoint": "/staff"},
            inputSchema=CLOSED,
            security={"redact": [{"field": "salary"}, {"field": "pay.bonus", "exceptRoles": ["finance"]}]},
        ),
        manifest("Approval", "ada-payroll", principal="ada", tool="get_payroll", expiresAt=f"299{revision}-01-01"),
        manifest("Plugin", "shorten", {"version": "1.0.0"}, endpoint=http, timeoutMilliseconds=5000 + revision),
        manifest(
            "PluginBinding",
            "shorten-summary",
            pluginRef={"name": "shorten", "version": "1.0.0"},
            toolRef={"name": "get_summary", "version": "1.0.0"},
            config={"words": revision},
        ),
    ]


def configure(server, upstream, source):
    """Gives the tokens, by what is special about each."""
    installation = server.installation
    provider = {"issuer": "https://login.example", "audience": "toolplane", "jwksUrl": f"{upstream.url}/keys"}
    for revision in (1, 2, 3):
        login = manifest("IdentityProvider", "login", **provider, tenants=["acme"], jwksCacheSeconds=100 * revision)
        installation.apply(*manifests(upstream.url, source.url(user="gateway"), revision), login)
        if revision == 1:
            inactive = server.token("left")
    server.apply(manifest("Tenant", "deleted"))
    server.delete("tenants", "deleted")
    tokens = {
        "ada": server.token("ada"),
        "bob": server.token("bob", expiresAt="2999-01-01T00:00:00Z"),
        "narrowed": server.token("ada", roles=["sales"]),
        "staging": server.token("ada", environment="staging"),
        "admin": server.token("robot", scopes=["admin"]),
        "revoked": server.token("ada"),
        "inactive": inactive,
    }
    installation.run("token", "revoke", tokens["revoked"]["id"])
    installation.run("token", "disable-subject", "login", "disabled-subject")
    installation.run("token", "end-login", "login", "ended-login")
    create_staff(installation)
    installation.run("shell", "-c", STAFF.format(PASSWORD))
    installation.run("source", "track", "inventory", "--admin-url", source.url())
    (HERE / "tracking.sql").write_text(installation.run("source", "track", "inventory", "--print").stdout)
    return {name: issued["token"] for name, issued in tokens.items()}


def use_and_kill(server, upstream, tokens):
    """Gives each call. Some end in the roll-ups, some in a tally that awaits them, and some only in the spool."""
    installation, calls = server.installation, []

    def call(who, *names, interface="rest", kept="database"):
        for name in names:
            answer = Client(server, tokens[who], interface=interface).call(name)
            outcome = "refused" if answer.error else answer.outcome
            calls.append({"id": answer.id, "principal": who, "tool": name, "outcome": outcome, "kept": kept})

    for path in ("rates", "prices", "stock"):
        upstream.answer(f"/{path}", {path: "old"})
    for flush in (["--all"], ["-m", "orders", "--tenant", "acme"]):
        installation.run("cache", "flush", *flush)
    call("ada", "get_rates", "get_rates", "get_prices", "get_stock", "list_devices", "write_without_rule")
    call("bob", "get_rates", "get_ledger", interface="mcp")
    installation.run("cache", "flush", "get_prices")
    server.stats()
    installation.run("verify")
    call("ada", "read_without_ttl", "get_stock")
    server.audit(calls[-1]["id"])

    url = installation.environment.get("DATABASE_URL")
    with upstream.holding("/set"):
        in_background(Client(server, tokens["ada"]).call, "set_stock")
        eventually(lambda: upstream.seen("/set"))
        with closing(psycopg.connect(url) if url else sqlite3.connect(installation.data / "toolplane.sqlite3")) as lock:
            lock.execute("LOCK TABLE cachegov_auditrecord" if url else "BEGIN IMMEDIATE")
            call("ada", "get_rates", "redacted", kept="spool")
            call("bob", "read_without_ttl", "read_without_ttl", interface="mcp", kept="spool")
            server.kill()
    assert installation.sql("SELECT * FROM cachegov_flushintent") and installation.sql("SELECT * FROM cachegov_tally")
    loaded = {row[0] for row in installation.sql("SELECT id FROM cachegov_auditrecord")}
    assert all((each["id"] in loaded) == (each["kept"] == "database") for each in calls)
    return calls


def dump(installation, control):
    if url := installation.environment.get("DATABASE_URL"):
        text = control.run("pg_dump", "--inserts", "--no-owner", "--no-privileges", url).stdout
        # These lines belong to one version of pg_dump.
        return re.sub(r"(?m)^(--.*|SET .*|\\.*|)\n", "", text)
    with closing(sqlite3.connect(installation.data / "toolplane.sqlite3")) as database:
        return "\n".join(database.iterdump()) + "\n"


def make(database):
    with ExitStack() as stack:
        upstream, redis, control, source = map(
            stack.enter_context, (Upstream(), RedisServer(), PostgresServer(), PostgresServer())
        )
        with psycopg.connect(source.url()) as connection:
            connection.execute((HERE / "source.sql").read_text())
        url = control.new_database() if database == "postgresql" else None
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        installation = stack.enter_context(Installation(folder, DATABASE_URL=url, REDIS_URL=redis.url, ERP_SECRET="s"))
        server = installation.serve()
        tokens = configure(server, upstream, source)
        export = installation.run("export").stdout
        calls = use_and_kill(server, upstream, tokens)

        entries = {
            key.decode(): base64.b64encode(redis.client.get(key)).decode() for key in redis.client.keys("*:entry:*")
        }
        files = {
            "control.sql": dump(installation, control).replace(f"'{socket.gethostname()}'", "'gateway-host'"),
            "export.yaml": export,
            "secret.key": (installation.data / "secret.key").read_text(),
            "redis.json": json.dumps(entries, indent=1) + "\n",
            "facts.json": json.dumps({"password": PASSWORD, "tokens": tokens, "calls": calls}, indent=1) + "\n",
            # Without the zeros that fill a segment.
            **{f"spool/{path.name}": path.read_text().rstrip("\0") for path in installation.data.glob("spool/*")},
        }
        shutil.rmtree(HERE / database, ignore_errors=True)
        (HERE / database / "spool").mkdir(parents=True)
        for name, text in files.items():
            for port, host in ((upstream.server_port, "http-source.test"), (source.port, "postgres-source.test")):
                text = text.replace(f"127.0.0.1:{port}", host)
            (HERE / database / name).write_text(text)


if __name__ == "__main__":
    assert not Path(toolplane.__file__).is_relative_to(HERE.parents[2]), "Set PYTHONPATH to the release's code."
    make("sqlite")
    make("postgresql")
