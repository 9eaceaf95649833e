"""A large installation. `run_in` runs `fill` or `survey` in an installation of their own.

At scale 1 it has a million audit records over 29 days, 5,000 tools and 200 tenants, with matching roll-ups.
"""

import json
import time
from pathlib import Path

from tests.support.manifests import manifest, tool

REQUESTS = "/admin/cachegov/auditrecord/"


def run_in(installation, *arguments):
    script = f"import sys; sys.path.append({str(Path(__file__).parents[2])!r}); from tests.admin import large; "
    call = f"print(large.json.dumps(large.{arguments[0]}(*{arguments[1:]!r})))"
    return json.loads(installation.run("shell", "-v0", "-c", script + call).stdout)


def fill(scale):
    """Replaces the records of an earlier fill, and gives the paths of the pages."""
    from django.db import connection, transaction

    from tools.identity import tokens
    from tools.manifests.applying import apply
    from tools.manifests.documents import Document

    tools, tenants = max(20, int(5000 * scale)), max(4, int(200 * scale))
    apply([Document(each, "") for each in _manifests(tools, tenants)], "fill")
    apply([Document(_tool(1, ttl=61), "")], "fill")
    tokens.issue("agent-1", "fill")
    with transaction.atomic(), connection.cursor() as cursor:
        for statement in _statements(connection.vendor, max(200, int(200_000 * scale)) * 5, tools, tenants):
            cursor.execute(statement)
    if connection.vendor == "postgresql":
        # As autovacuum would.
        connection.cursor().execute("VACUUM ANALYZE")
    return _paths()


def survey(paths):
    """For each page: its status, its number of queries, its counts, and its plans for the large tables."""
    from django.contrib.auth.models import User
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    client, found = Client(SERVER_NAME="127.0.0.1"), {}
    client.force_login(User.objects.get(username="boss"))
    explain = "EXPLAIN QUERY PLAN" if connection.vendor == "sqlite" else "EXPLAIN"
    for name, path in paths.items():
        with CaptureQueriesContext(connection) as captured:
            status = client.get(path).status_code
        queries, plans = [query["sql"] for query in captured], []
        with connection.cursor() as cursor:
            if connection.vendor == "postgresql":
                # It would rightly read a small table whole. The question is whether it has to.
                cursor.execute("SET enable_seqscan = off")
            for sql in queries:
                if 'FROM "cachegov_auditrecord"' in sql or 'FROM "cachegov_rollup"' in sql:
                    cursor.execute(f"{explain} {sql}")
                    plans.append({"sql": sql, "plan": "\n".join(row[-1] for row in cursor.fetchall())})
        counts = [sql for sql in queries if "COUNT(" in sql]
        found[name] = {"status": status, "queries": len(queries), "counts": counts, "plans": plans}
    return found


def _tool(number, ttl=60):
    """Every fifth is uncached, and flushes two others."""
    cache = {"enabled": True, "ttlSeconds": ttl} if number % 5 else {"flushOn": [f"tool-{number + n}" for n in (1, 2)]}
    schema = {"properties": {name: {"type": "string", "description": f"The {name} to look for."} for name in "abcdef"}}
    execution = {"source": f"source-{number % 10}", "endpoint": f"/things/{number}"}
    spec = {"description": "Looks things up. " * 8, "inputSchema": schema, "cache": cache}
    return tool(f"tool-{number}", execution, module=f"module-{number % 50}", **spec)


def _manifests(tools, tenants):
    yield from (manifest("Source", f"source-{n}", url="https://source.test", schemaVersion="1") for n in range(10))
    yield from (_tool(number) for number in range(tools))
    for n in range(tenants):
        yield manifest("Tenant", f"tenant-{n}")
        yield manifest("Group", f"group-{n}", tenant=f"tenant-{n}")
        yield manifest("Approval", f"approval-{n}", principal=f"agent-{n}", tool="tool-1")
    yield from (manifest("Principal", f"agent-{n}", tenant=f"tenant-{n % tenants}") for n in range(5 * tenants))


def _statements(vendor, records, tools, tenants):
    """Calls come in runs of five with one key. A third go to ten popular tools, and a tenth come from one tenant.

    At every scale the newest run is uncached and has a failure, so that no dashboard panel is empty.
    """
    step = 29 * 86_400 * 10**6 // records
    first = int(time.time() * 1e6) - (records - 1) * step

    def hexadecimal(value, width):
        return f"printf('%0{width}x', {value})" if vendor == "sqlite" else f"lpad(to_hex({value}), {width}, '0')"

    def request_id(n):
        return f"{hexadecimal(f'{first} + ({n}) * {step}', 14)} || '{'0' * 18}'"

    yield from ("DELETE FROM cachegov_auditrecord", "DELETE FROM cachegov_rollup")
    yield f"""
        CREATE TEMPORARY TABLE calls AS
        WITH RECURSIVE numbers(n) AS (
            SELECT CAST(0 AS bigint) UNION ALL SELECT n + 1 FROM numbers WHERE n < {records - 1}),
        runs AS (
            SELECT n, CASE WHEN n >= {records - 5} THEN 0 WHEN n / 5 % 3 = 0 THEN n / 15 % 10
                    ELSE n / 5 * 7919 % 1000003 % {tools} END AS t,
                CASE WHEN ({records - 1} - n) / 5 % 10 = 0 THEN 1 ELSE n / 5 * 104729 % 999983 % {tenants} END AS o
            FROM numbers)
        SELECT n, ({first} + n * {step}) / 1000000 AS second, 'tool-' || t AS tool, 'module-' || (t % 50) AS module,
            'tenant-' || o AS tenant, 'agent-' || (o + n % 5 * {tenants}) AS principal,
            CASE WHEN t % 5 = 0 THEN 'bypass' WHEN n % 5 = 0 THEN 'miss'
                WHEN n % 50 = 1 THEN 'coalesced' ELSE 'hit' END AS outcome,
            CASE WHEN t % 5 = 0 AND ({records} - n) % 97 = 2 THEN 'UPSTREAM_ERROR' ELSE '' END AS error,
            CASE WHEN t % 5 = 0 OR n % 5 = 0 THEN 80000 ELSE 300 END AS micros,
            CASE WHEN n % 5 = 0 THEN 0 ELSE 80000 END AS saved
        FROM runs"""
    stamps = ",".join(f'"{"0123456789abcdef" * size}"' for size in (1, 1, 0, 1, 2, 0, 0, 0, 1))
    boundary = f"""'["result","' || tenant || '","production","","shared","","'
        || module || '","' || tool || '","1.0.0",{stamps}]'"""
    evidence = {"rowCount": 3, "byteCount": 2048, "truncated": False, "redacted": [], "filters": ["a"]}
    evidence |= {"sourceTime": None, "traceId": "0" * 32}
    provenance = json.dumps({"computedAt": "2027-01-01T00:00:00Z", "expiresAt": None, "evidence": evidence})[1:-1]
    yield f"""
        INSERT INTO cachegov_auditrecord (id, interface, action, outcome, reason, status, error, tenant, principal,
            environment, via, role, module, tool, trace_id, origin_id, key, arguments, boundary, provenance, micros,
            saved_micros)
        SELECT {request_id("n")}, 'mcp', 'call', outcome, CASE outcome WHEN 'bypass' THEN 'cache_disabled' ELSE '' END,
            CASE error WHEN '' THEN 200 ELSE 502 END, error, tenant, principal, 'production', 'jwt', '', module, tool,
            CASE WHEN n % 10 = 0 THEN {hexadecimal("n", 32)} END,
            CASE WHEN outcome IN ('hit', 'coalesced') THEN {request_id("n - n % 5")} END,
            {hexadecimal("n / 5", 64)}, tool, {boundary},
            CASE WHEN outcome IN ('miss', 'bypass') THEN '{provenance}' ELSE '' END, micros, saved
        FROM calls"""
    groupings = [
        (span, tenant, module, "")
        for span in (60, 3600, 86_400)
        for tenant in ("", "tenant")
        for module in ("", "module")
    ]
    groupings += [
        (86_400, "", "module", "tool"),
        (86_400, "tenant", "module", "tool"),
        (0, "", "module", "tool"),
        (0, "", "", ""),
    ]
    for span, *columns in groupings:
        start = f"second / {span} * {span}" if span else "0"
        kept = f"WHERE second > {int(time.time()) - 2 * 86_400}" if span == 60 else ""
        yield f"""
            INSERT INTO cachegov_rollup (span, start, tenant, module, tool, outcome, calls, micros, saved_micros)
            SELECT {span}, {start}, {", ".join(name or "''" for name in columns)},
                CASE error WHEN '' THEN outcome ELSE 'error' END, count(*), sum(micros), sum(saved)
            FROM calls {kept} GROUP BY 2, 3, 4, 5, 6"""


def _paths():
    from cachegov.models import AuditRecord, FlushJob, Verification
    from toolplane.admin.site import MENU
    from tools.models import Principal, Revision, Source, Tool

    hit = AuditRecord.objects.filter(outcome="hit", tool="tool-1").latest("id")
    cached, flusher = (f"/admin/tools/tool/{Tool.objects.get(name=f'tool-{n}').pk}" for n in (1, 0))
    revision = Revision.objects.filter(name="tool-1").earliest("id").pk
    job = FlushJob.objects.create(tool="tool-1", actor="fill", finished_at=hit.at)
    run = Verification.objects.create(checked=1, unverifiable=0, violation_count=0, violations=[])
    month = "?period=30d"
    plain = [f"/admin/{model._meta.app_label}/{model._meta.model_name}/" for part in MENU.values() for model in part]
    plain += [
        f"/admin/{query}"
        for query in ("", "?period=24h", month, f"{month}&tenant=tenant-1", f"{month}&module=module-0")
    ]
    plain += [f"/admin/tools/tool/{rest}" for rest in ("?q=tool-1", "?module=module-1&caching=on", "add/")]
    plain += [
        f"/admin/{model}/add/" for model in ("tools/token", "tools/approval", "tools/principal", "cachegov/flushjob")
    ]
    plain += [
        f"{REQUESTS}?{query}"
        for query in (
            *("outcome=coalesced", "tool=tool-1", "tenant=tenant-1", "principal=agent-1", "period=24h", f"q={10:032x}"),
            *("outcome=hit&tool=tool-15", "outcome=refused&tenant=tenant-1", "tool=tool-1&tenant=tenant-2&period=7d"),
            "until=2000-01-01T00:00",
        )
    ]
    return {path: path for path in plain} | {
        "a tool": f"{cached}/change/",
        "a tool that flushes": f"{flusher}/change/",
        "a tool's editor": f"{cached}/edit/",
        "try it": f"{cached}/try/",
        "a roll-back": f"{cached}/roll-back/{revision}/",
        "a revision": f"/admin/tools/revision/{revision}/change/",
        "a source": f"/admin/tools/source/{Source.objects.earliest('id').pk}/change/",
        "a principal": f"/admin/tools/principal/{Principal.objects.earliest('id').pk}/change/",
        "a hit": f"{REQUESTS}{hit.id}/change/",
        "a miss": f"{REQUESTS}{hit.origin_id}/change/",
        "a comparison": f"{REQUESTS}compare/?a={hit.id}&b={hit.origin_id}",
        "a result's reuses": f"{REQUESTS}?origin={hit.origin_id}",
        "older requests": f"{REQUESTS}?before={AuditRecord.objects.order_by('id')[100].id}",
        "a flush": f"/admin/cachegov/flushjob/{job.pk}/change/",
        "a verification": f"/admin/cachegov/verification/{run.pk}/change/",
    }
