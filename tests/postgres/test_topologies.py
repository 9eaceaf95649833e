"""A pooler, a standby, a restore, a crash, and a source that hangs."""

import os
import shutil
import signal
import subprocess

import pytest

from tests.postgres.sources import LIST, rows, warm
from tests.support.programs import program
from tests.support.servers import PostgresServer, free_port, is_listening, private_folder, unprivileged
from tests.support.waiting import at_once, eventually

A, B = [["a-one"], ["a-two"]], [["b-one"]]


@pytest.fixture
def pooled(db):
    """The source is reached through PgBouncer in transaction mode, with two server connections."""
    folder, port = private_folder(), free_port()
    (folder / "users").write_text(f'"{db.login}" ""\n')
    (folder / "ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={db.server.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {folder}/users\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    with subprocess.Popen([program("pgbouncer"), "-q", folder / "ini"], **unprivileged()) as db.pooler:
        try:
            eventually(lambda: is_listening(port))
            db.configure(url=f"postgresql://{db.login}@127.0.0.1:{port}/{db.name}")
            yield db
        finally:
            db.pooler.kill()
    shutil.rmtree(folder)


def test_every_mode_works_behind_pgbouncer(pooled, tracked):
    db = pooled
    if tracked:
        db.track()
    read, query = db.tool(LIST), db.tool(mode="query", cache={})
    write = db.tool("UPDATE devices SET name = :name", mode="write", arguments=["name"])
    calls = at_once([lambda user=user: user.call(query, {"sql": LIST}) for user in [db.alice, db.bob] * 10])
    assert [rows(call.result()) for call in calls] == [A, B] * 10
    for name in ("é", "x", "y"):
        assert db.bob.call(write, {"name": name}).result["rowsAffected"] == 1
        assert (warm(db.alice, read), warm(db.bob, read)) == (A, [[name]])
    db.run("INSERT INTO unrelated VALUES (1)")
    assert db.bob.call(read).outcome == ("hit" if tracked else "miss")
    assert len(warm(db.alice, db.tool(mode="schema"))) == 2
    assert db.alice.call(db.tool("SELECT pg_sleep(200)", execution={"timeoutMs": 1000})).response.status == 504
    assert eventually(lambda: not db.running("PgSleep"))


def test_while_a_source_hangs_there_is_no_hit_and_afterwards_there_is(pooled):
    db = pooled
    name = db.tool(LIST, execution={"timeoutMs": 1000})
    # So that the tool's second is not spent on connecting.
    rows(db.alice.call(db.tool(LIST)))
    warm(db.alice, name)
    db.pooler.send_signal(signal.SIGSTOP)
    for _ in range(2):
        answer = db.alice.call(name)
        assert answer.error == "UPSTREAM_UNREACHABLE"
        assert db.gateway.audit(answer.id)["reason"] == "source_unverified"
    db.pooler.send_signal(signal.SIGCONT)
    assert eventually(lambda: db.alice.call(name).outcome == "hit")


@pytest.fixture
def own_server():
    with PostgresServer("autovacuum=off") as server:
        yield server


def test_a_standby_bypasses_the_cache_unless_the_source_is_ttl(make_database, own_server):
    db = make_database(server=own_server)
    db.track()
    with PostgresServer() as standby:
        standby.stop()
        shutil.rmtree(standby.data)
        standby.run("pg_basebackup", "-d", own_server.url(), "-D", standby.data, "-R", "-c", "fast", "--no-sync")
        standby.start()
        db.configure(url=standby.url(db.name, db.login))
        name = db.tool(LIST)
        answers = [db.alice.call(name) for _ in range(2)]
        assert [(rows(answer), answer.provenance["reason"]) for answer in answers] == [(A, "standby")] * 2
        assert "standby" in db.findings()
        db.configure(url=standby.url(db.name, db.login), freshness="ttl")
        assert warm(db.alice, name) == A
        db.run("REVOKE SELECT ON devices FROM ROLE_")
        assert eventually(lambda: db.alice.call(name).error) == "AUTHORIZATION_DENIED"


def test_no_entry_survives_a_restore_that_repeats_transaction_ids(make_database, own_server, tracked):
    db, backup = make_database(server=own_server), own_server.folder / "backup"
    if tracked:
        db.track()
    name, snapshots = db.tool(LIST), []
    own_server.stop("fast")
    own_server.run("cp", "-a", own_server.data, backup)
    for value in ("before", "after"):
        own_server.start()
        with db.connect() as writer:
            writer.execute("UPDATE devices SET name = %s", [value])
            snapshots.append(writer.execute("SELECT pg_current_snapshot()").fetchone())
        assert warm(db.bob, name) == [[value]]
        own_server.stop()
        assert db.bob.call(name).error == "UPSTREAM_UNREACHABLE"
        shutil.rmtree(own_server.data)
        own_server.run("cp", "-a", backup, own_server.data)
    assert snapshots[0] == snapshots[1]


def test_no_entry_survives_a_restore_from_a_dump(db):
    db.track()
    name, dump = db.tool(LIST), db.server.folder / f"{db.name}.dump"
    db.server.run("pg_dump", "-Fc", "-f", dump, db.admin_url)
    db.run("UPDATE devices SET name = 'lost'")
    assert warm(db.bob, name) == [["lost"]]
    db.server.run("dropdb", "--force", f"--maintenance-db={db.server.url()}", db.name)
    db.server.run("pg_restore", "--create", "-d", db.server.url(), dump)
    assert warm(db.bob, name) == B


def test_no_entry_survives_a_crash_that_empties_the_log(make_database, own_server):
    db = make_database(server=own_server)
    db.track()
    name = db.tool(LIST)
    warm(db.bob, name)
    db.run("UPDATE devices SET name = 'new'")
    os.kill(db.admin.info.backend_pid, signal.SIGKILL)
    eventually(lambda: (own_server.folder / "log").read_text().count("ready to accept connections") == 2)
    assert rows(db.bob.call(name)) == [["new"]]
