"""`source`, `demo --postgres`, pruning, and the walk-through in the docs."""

import json
import os
import re
import subprocess
from pathlib import Path

from tests.postgres.sources import LIST, warm
from tests.support.gateway import BIN
from tests.support.programs import program
from tests.support.servers import free_port
from tests.support.waiting import eventually

DOCS = Path(__file__).parents[2] / "docs" / "postgresql.md"
LEFT = """SELECT (SELECT count(*) FROM pg_trigger WHERE tgname ~ 'toolplane') + (SELECT count(*) FROM pg_event_trigger)
    + (SELECT count(*) FROM pg_namespace WHERE nspname ~ 'toolplane')"""


def test_tracking_is_installed_reported_extended_and_removed(db):
    run, name = db.gateway.installation.run, db.tool(LIST)
    assert "Not installed" in db.findings()
    script = run("source", "track", db.source, "--print").stdout
    assert db.run(LEFT) == [(0,)]
    db.run(script)
    db.run("CREATE TABLE later (n int)")
    assert "Untracked: public.later." in db.findings()
    assert "pg_read_all_data" in run("source", "track", db.source, "--admin-url", db.admin_url).stdout
    assert "All 3 tables are tracked" in db.findings()
    warm(db.alice, name)
    run("source", "untrack", db.source, "--admin-url", db.admin_url)
    assert db.run(LEFT) == [(0,)]
    db.run("DELETE FROM devices")
    assert warm(db.alice, name) == []


def test_a_wrong_administrators_url_changes_nothing(db):
    for url, words in [(db.server.url(), "names the database"), (db.url, "permission denied"), ("hunter2", "not a")]:
        done = db.gateway.installation.run("source", "track", db.source, "--admin-url", url, check=False)
        assert done.returncode == 1 and words in done.stderr and "hunter2" not in done.stderr
    assert db.run(LEFT) == [(0,)]


def test_the_periodic_task_prunes_the_log(db):
    db.track()
    db.run("INSERT INTO unrelated VALUES (1); UPDATE toolplane_tracking.changes SET at = now() - interval '2 min'")
    db.run("DELETE FROM devices")
    task = "from cachegov.jobs.periodic import TASKS; TASKS['prune_tracking_logs'].run(None)"
    db.gateway.installation.run("shell", "-c", task)
    assert db.run("SELECT table_id::regclass::text FROM toolplane_tracking.changes") == [("devices",)]


def test_a_check_names_what_escapes_policies_or_the_freshness_test(make_database, redis_gateway, control_postgres):
    db = make_database(server=control_postgres, gateway=redis_gateway)
    db.run("""
        CREATE ROLE ROLE__loose BYPASSRLS ROLE LOGIN_;
        CREATE POLICY timed ON devices USING (now() > '2000-01-01');
        CREATE VIEW recent AS SELECT current_date;
        CREATE VIEW everything AS TABLE devices;
        CREATE VIEW bound WITH (security_invoker) AS TABLE devices""")
    found = db.findings()
    assert f"{db.role}_loose escapes" in found and f"{db.role} escapes" not in found
    assert "policy timed on public.devices" in found and "view public.recent" in found
    assert "security: public.everything." in found and "shares this cluster" in found
    db.configure(url=db.server.url("absent", db.login))
    assert 'database "absent" does not exist' in db.findings()


def test_the_demo_shows_each_provider_only_its_own_customers(install, cluster):
    installation, url = install(), cluster.new_database().replace("postgres@", "postgres:hunter%402@")
    demo = installation.spawn(BIN / "toolplane", "demo", "--postgres", url, "--port", free_port())
    eventually(lambda: demo.poll() is not None or "Serving until" in demo.log.read_text(), 90)
    output = demo.log.read_text()
    assert re.findall(r"^   \w+: (\w+)", output, re.M) == ["miss", "hit", "miss", "bypass", "miss", "miss"], output
    shown = [json.loads(line) for line in re.findall(r"^   (\[.*)", output, re.M)]
    assert shown[0] == shown[1] == [["Harbour Foods", 2], ["Linden Dental", 1]]
    assert shown[2] == [["Orchard Legal", 1], ["Quarry Logistics", 3]]
    assert shown[4] == [["Harbour Foods", 1], ["Linden Dental", 1]]
    assert all(b"hunter" not in file.read_bytes() for file in installation.data.rglob("*.sqlite3*"))


def test_the_walk_through_ends_with_a_cached_tool(install, cluster):
    section = DOCS.read_text().partition("## Walk-through")[2].partition("\n## ")[0]
    installation = install(
        ADMIN_URL=(url := cluster.new_database()),
        SOURCE_URL=url.replace("postgres@", "gateway@"),
        SHOP_PASSWORD="example",
        PORT=free_port(),
        PATH=os.pathsep.join([str(BIN), str(Path(program("psql")).parent), os.environ["PATH"]]),
    )
    script = "\n".join(re.findall(r"```sh\n(.*?)```", section, re.S))
    done = subprocess.run(
        ["sh", "-ec", script], env=installation.environment, cwd=installation.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert re.findall(r"outcome\W+(\w+)", done.stdout) == ["miss", "hit", "miss", "miss", "hit"]
    assert "globex" not in done.stdout
