import json
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import psycopg
import pytest

from cachegov.store.redis import SCAN_COUNT
from tests.support.gateway import BIN, kill_group
from tests.support.manifests import CACHED, manifest, tool
from tests.support.servers import RedisServer
from tests.support.waiting import eventually


@pytest.fixture
def broker():
    with RedisServer() as server:
        yield server


@pytest.fixture
def server(install, redis, broker, upstream, control_postgres):
    server = install(
        REDIS_URL=redis.url, CELERY_BROKER_URL=broker.url, DATABASE_URL=control_postgres.new_database()
    ).serve()
    server.apply(*(tool(module, {"endpoint": upstream.url}, module=module, cache=CACHED) for module in ("sales", "hr")))
    return server


def celery(server, role="worker"):
    options = ["--concurrency", "1", "--without-mingle", "--without-gossip"] if role == "worker" else []
    return server.installation.spawn(BIN / "celery", "-A", "toolplane", role, *options)


def multiply(redis, module, count):
    """Adds entries beside the module's real one, in the same generation."""
    (key,) = redis.client.keys(f"*:entry:{module}:*")
    redis.client.eval("for n = 2, ARGV[2] do redis.call('SET', ARGV[1] .. n, 'x') end", 0, key, count)


@contextmanager
def stalling_jobs(server):
    """A job hangs when it reports its fifth batch, and that report is never committed."""
    with psycopg.connect(server.installation.environment["DATABASE_URL"], autocommit=True) as database:
        database.execute(f"""
            CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(300); RETURN NEW; END';
            CREATE TRIGGER stall BEFORE UPDATE ON cachegov_flushjob
                FOR EACH ROW WHEN (NEW.examined >= {5 * SCAN_COUNT}) EXECUTE FUNCTION stall()""")
        stalled = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
        yield lambda: database.execute(f"SELECT {stalled}").rowcount
        database.execute(f"SELECT pg_terminate_backend(pid) {stalled}")
        database.execute("DROP TRIGGER stall ON cachegov_flushjob")


def job(server, job_id):
    return server.admin("GET", f"/api/cache/jobs/{job_id}").json


def test_a_module_flush_completes_although_its_celery_worker_is_killed(server, redis):
    user = server.user()
    user.call("sales"), user.call("hr")
    multiply(redis, "sales", 100_000)
    flushed = server.admin("POST", "/api/cache/flush?module=sales").json
    assert (flushed["deleted"], user.call("sales").outcome) == (None, "miss")

    with stalling_jobs(server) as is_stalled:
        doomed = celery(server)
        eventually(is_stalled, 90)
        kill_group(doomed)
    halfway = job(server, flushed["job"])
    assert (halfway["state"], 0 < halfway["progress"] < 1, redis.client.dbsize() > 2) == ("running", True, True)

    celery(server)
    done = eventually(lambda: (now := job(server, flushed["job"]))["state"] == "done" and now, 120, pause=0.3)
    # The batch that was being deleted at the kill goes uncounted.
    assert (97_000 <= done["deleted"] <= 100_000, redis.client.dbsize()) == (True, 2)
    assert [user.call(name).outcome for name in ("sales", "hr")] == ["hit", "hit"]


def test_a_flush_holds_during_a_broker_outage_and_its_job_runs_afterwards(server, redis, broker):
    user = server.user()
    user.call("sales")
    broker.kill()
    flushed = server.admin("POST", "/api/cache/flush?all=true").json
    assert user.call("sales").outcome == "miss"
    broker.start()
    celery(server)
    eventually(lambda: job(server, flushed["job"])["deleted"] == 1, 120, pause=0.5)


def test_the_command_shows_the_jobs_progress(server, redis):
    server.user().call("sales")
    multiply(redis, "sales", 20_000)
    celery(server)
    done = server.installation.run("cache", "flush", "-m", "sales", "-o", "json")
    assert (json.loads(done.stdout)["deleted"], "100%|" in done.stderr) == (20_000, True)


def test_beat_schedules_the_periodic_tasks_and_a_worker_runs_them(server, redis, broker, upstream):
    user = server.user()
    user.call("sales"), user.call("hr")
    server.apply(tool("sales", {"endpoint": upstream.url}, module="sales", cache=CACHED, description="edited"))
    celery(server), celery(server, "beat")
    environment = server.installation.environment
    order = [BIN / "celery", "-A", "toolplane", "call", "toolplane.periodic", "--args", '["sweep_orphans"]']
    subprocess.run(order, env=environment, cwd=server.installation.folder, check=True, capture_output=True)
    eventually(lambda: redis.client.dbsize() == 1, 90)
    assert user.call("hr").outcome == "hit"

    with psycopg.connect(environment["DATABASE_URL"], autocommit=True) as database:
        eventually(lambda: database.execute("SELECT 1 FROM cachegov_rollup").fetchone(), 90, pause=0.5)


def test_with_no_broker_the_server_sweeps_rolls_up_and_prunes(install, redis, upstream):
    server = install(REDIS_URL=redis.url, AUDIT_RETENTION_DAYS=1).serve()
    server.apply(tool("read", {"endpoint": upstream.url}, cache=CACHED))
    user = server.user()
    old, kept = user.call("read"), user.call("read")
    server.apply(manifest("Principal", user.name, roles=["new"]))
    server.audit(kept.id)
    with closing(
        sqlite3.connect(server.installation.data / "toolplane.sqlite3", timeout=30, isolation_level=None)
    ) as database:
        two_days_ago = f"{int(old.id[:14], 16) - 2 * 86_400 * 10**6:014x}{old.id[14:]}"
        database.execute("UPDATE cachegov_auditrecord SET id = ? WHERE id = ?", [two_days_ago, old.id])
        database.execute("DELETE FROM cachegov_schedule")

        def calls():
            return [row[0] for row in database.execute("SELECT id FROM cachegov_auditrecord WHERE action = 'call'")]

        eventually(lambda: redis.client.dbsize() == 0 and calls() == [kept.id])
        totals = "SELECT outcome, calls FROM cachegov_rollup WHERE span = 0 AND tool = ''"
        eventually(lambda: dict(database.execute(totals)) == {"miss": 1, "hit": 1})
