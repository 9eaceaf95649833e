"""A warm hit against the query that it saves, and what tracking costs writers."""

import http.client
import json
import re
import time
from contextlib import closing
from statistics import median

from tests.benchmarks.report import Row
from tests.postgres.sources import Database, warm
from tests.support.gateway import Installation
from tests.support.servers import PostgresServer

SALES = """
CREATE TABLE sales AS
    SELECT n AS id, 'a' AS tenant, n % 20 AS region, (n % 1000) / 10.0 AS amount FROM generate_series(1, {rows}) n;
ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON sales USING (tenant = current_setting('app.tenant'));
CREATE TABLE unrelated (n int);
"""
AGGREGATE = "SELECT region, count(*), sum(amount) FROM sales GROUP BY region ORDER BY region"
FLOOR = 50


def run(folder, scale):
    # Writers pay for their commits, as they would in production.
    with PostgresServer("autovacuum=off", "fsync=on") as server, Installation(folder) as installation:
        gateway = installation.serve()
        yield from _hits(server, gateway, scale)
        yield from _writers(server, gateway, scale)


def _hits(server, gateway, scale):
    rows = int(1_000_000 * scale)
    db = Database(server, gateway, SALES.format(rows=rows), maxAgeSeconds=3600)
    db.run("VACUUM ANALYZE sales")
    name, calls = db.tool(AGGREGATE), max(10, int(2000 * scale))
    with db.admin, db.connect() as direct:
        direct.execute(f"SET ROLE {db.role}; SET app.tenant = 'a'")
        query = median(_seconds(lambda: direct.execute(AGGREGATE).fetchall()) for _ in range(9))
        yield Row(f"Aggregate over {rows:,} rows, sent straight to PostgreSQL, median", f"{query * 1000:.1f} ms")
        yield _hit_row("untracked", db, name, calls, query)
        db.track()
        yield _hit_row("tracked", db, name, calls, query)
        busy = "tracked, each after an unrelated commit"
        yield _hit_row(busy, db, name, calls, query, lambda: db.run("INSERT INTO unrelated VALUES (1)"))


def _hit_row(label, db, name, calls, query, before_each=lambda: None):
    warm(db.alice, name)
    headers = {"Authorization": f"Bearer {db.alice.token}", "Content-Type": "application/json"}
    with closing(http.client.HTTPConnection("127.0.0.1", db.gateway.port)) as connection:

        def hit():
            connection.request("POST", "/api/tools/invoke", json.dumps({"name": name}).encode(), headers)
            assert json.load(connection.getresponse())["provenance"]["outcome"] == "hit"

        times = []
        for _ in range(calls):
            before_each()
            times.append(_seconds(hit))
    ratio = query / median(times)
    measured = f"{median(times) * 1000:.2f} ms, {ratio:.0f} times faster"
    return Row(f"Warm exact hit over REST, {label}, median", measured, f"{FLOOR} times", ratio >= FLOOR)


def _writers(server, gateway, scale):
    """The two databases take turns, so that drift in the machine falls on both."""
    plain, tracked = databases = [Database(server, gateway, "") for _ in range(2)]
    for db in databases:
        server.run("pgbench", "-i", "-q", "-s", max(1, int(10 * scale)), db.admin_url)
    with plain.admin, tracked.admin:
        tracked.track()
    rounds = [[_pgbench(db, max(1, int(10 * scale))) for db in databases] for _ in range(3)]
    without, with_it = map(median, zip(*rounds, strict=True))
    yield Row(
        "pgbench TPC-B, 4 clients, without and with tracking, median of 3",
        f"{without:,.0f} and {with_it:,.0f} transactions/s ({with_it / without - 1:+.0%})",
    )


def _pgbench(db, seconds):
    output = db.server.run("pgbench", "-n", "-c", 4, "-M", "prepared", "-T", seconds, db.admin_url).stdout
    return float(re.search(r"tps = ([\d.]+)", output)[1])


def _seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
