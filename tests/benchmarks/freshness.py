"""A warm PostgreSQL hit that asks the database whether it still holds, against a hit that only trusts its TTL."""

import psycopg

from tests.benchmarks.load import HIT, Load, compare, mcp_request
from tests.benchmarks.source import LAST_ROW
from tests.benchmarks.stage import against_peer, staged
from tests.support.manifests import manifest, tool
from tests.support.servers import PostgresServer

# 2 KB as a result.
SETUP = f"""
CREATE ROLE reader LOGIN;
CREATE TABLE orders AS SELECT n AS id, 'Customer ' || n AS customer, n * 1.25 AS total FROM generate_series(1, 70) n;
INSERT INTO orders VALUES (99, '{LAST_ROW}', 0);
GRANT SELECT ON orders TO reader;
"""


def run(folder, scale):
    for backend in ("Redis", "memory"):
        with staged(folder, backend) as stage, PostgresServer("autovacuum=off") as postgres:
            with psycopg.connect(postgres.url()) as connection:
                connection.execute(SETUP)
            execution = {"type": "postgres", "source": "db", "sql": "SELECT * FROM orders ORDER BY id"}
            stage.server.apply(
                manifest("Source", "db", type="postgres", url=postgres.url(user="reader"), maxAgeSeconds=3600),
                tool("query_orders", execution, cache={"enabled": True}, security={"allowedRoles": ["analyst"]}),
            )
            ours = Load(stage.server, folder, [mcp_request(stage.user.token, "query_orders")], (LAST_ROW, HIT))
            rates = compare(ours, stage.calls(stage.start_peer()))
        yield against_peer(f"Warm PostgreSQL hit with exact freshness, {backend}", *rates, 2)
