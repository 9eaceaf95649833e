"""A result reflects every commit made before its request, whoever wrote it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.postgres.sources import DEVICES, LIST, call_until_rekeyed, rows, warm
from tests.support.servers import PostgresServer
from tests.support.waiting import eventually, in_background
from tools.connectors.postgres.freshness.tracking import track_script

PARTITIONS = """
CREATE TABLE events (n int) PARTITION BY RANGE (n);
CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF events FOR VALUES FROM (10) TO (20);
"""
COUNTER = "CREATE FUNCTION counted() RETURNS bigint LANGUAGE plpgsql STABLE AS $$ {} $$;"
COUNTED = COUNTER.format("BEGIN RETURN (SELECT count(*) FROM unrelated); END")
CAUGHT = COUNTER.format("""DECLARE found bigint; BEGIN
    SELECT count(*) INTO found FROM unrelated; RAISE 'undo'; EXCEPTION WHEN raise_exception THEN RETURN found; END""")
ADD = "INSERT INTO unrelated VALUES (1)"
BOTH, DENIED = [["a-one"], ["a-two"]], "AUTHORIZATION_DENIED"
# What is set up, what the tool reads, what changes, and the next call's rows or error.
CHANGES = {
    "insert": ("", LIST, "INSERT INTO devices VALUES (4, 'a', 'new')", [*BOTH, ["new"]]),
    "update": ("", LIST, "UPDATE devices SET name = 'x' WHERE id = 1", [["x"], ["a-two"]]),
    "delete": ("", LIST, "DELETE FROM devices WHERE id = 1", [["a-two"]]),
    "merge": ("", LIST, "MERGE INTO devices USING (SELECT 1) s(n) ON id = n WHEN MATCHED THEN DELETE", [["a-two"]]),
    "truncate": ("", LIST, "TRUNCATE devices", []),
    "replica role": ("", LIST, "SET session_replication_role = replica; DELETE FROM devices", []),
    "cascade": (
        "CREATE TABLE ports (device int REFERENCES devices ON DELETE CASCADE); INSERT INTO ports VALUES (1);",
        "SELECT * FROM ports",
        "DELETE FROM devices",
        [],
    ),
    "partition": (PARTITIONS, "SELECT * FROM events", "INSERT INTO low VALUES (1)", [[1]]),
    "parent": (PARTITIONS, "SELECT * FROM low", "INSERT INTO events VALUES (1)", [[1]]),
    "pruned partition": (PARTITIONS, "SELECT * FROM events WHERE n = 11", "INSERT INTO high VALUES (11)", [[11]]),
    "view": ("CREATE VIEW v AS SELECT * FROM unrelated;", "SELECT * FROM v", ADD, [[1]]),
    "function": (COUNTED, "SELECT counted()", ADD, [[1]]),
    "caught exception": (CAUGHT, "SELECT counted()", ADD, [[1]]),
    "policy's table": (
        "CREATE POLICY banned ON devices AS RESTRICTIVE USING (id NOT IN (SELECT n FROM unrelated));",
        LIST,
        ADD,
        [["a-two"]],
    ),
    "refresh": (
        f"CREATE MATERIALIZED VIEW m AS SELECT * FROM unrelated; {ADD};",
        "SELECT * FROM m",
        "REFRESH MATERIALIZED VIEW m",
        [[1]],
    ),
    "alter table": (f"{ADD};", "SELECT * FROM unrelated", "ALTER TABLE unrelated ADD m int DEFAULT 2", [[1, 2]]),
    "alter policy": ("", LIST, "ALTER POLICY own ON devices USING (id = 2)", [["a-two"]]),
    "drop policy": ("", LIST, "DROP POLICY own ON devices", []),
    "replaced function": (
        COUNTED,
        "SELECT counted()",
        COUNTER.format("BEGIN RETURN 7; END").replace("CREATE", "CREATE OR REPLACE"),
        [[7]],
    ),
    "revoke": ("", LIST, "REVOKE SELECT ON devices FROM ROLE_", DENIED),
    "lost login membership": ("", LIST, "REVOKE ROLE_ FROM LOGIN_", DENIED),
    "lost group membership": (
        "CREATE ROLE ROLE__g ROLE ROLE_; REVOKE ALL ON devices FROM ROLE_; GRANT SELECT ON devices TO ROLE__g;",
        LIST,
        "REVOKE ROLE__g FROM ROLE_",
        DENIED,
    ),
    "reassigned function": (
        f"""{COUNTED} CREATE ROLE ROLE__old; CREATE ROLE ROLE__new; GRANT SELECT ON unrelated TO ROLE__old;
        ALTER FUNCTION counted SECURITY DEFINER; ALTER FUNCTION counted OWNER TO ROLE__old""",
        "SELECT counted()",
        "REASSIGN OWNED BY ROLE__old TO ROLE__new",
        DENIED,
    ),
    "login's setting": (
        "ALTER ROLE LOGIN_ SET app.rate = '1'",
        "SELECT current_setting('app.rate')",
        "ALTER ROLE LOGIN_ SET app.rate = '2'",
        [["2"]],
    ),
    "bypassrls": ("", LIST, "ALTER ROLE ROLE_ BYPASSRLS", DENIED),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_next_call_is_fresh_after(make_database, tracked, change):
    setup, read, write, expected = CHANGES[change]
    db = make_database()
    db.run(setup or "SELECT")
    if tracked:
        db.track()
    name = db.tool(read)
    assert warm(db.alice, name) != expected
    db.run(write)
    answer = db.alice.call(name)
    assert (answer.error or rows(answer)) == expected


# Changes that only the catalogs show, once the event triggers are silent.
SILENT_CHANGES = {
    **{name: CHANGES[name] for name in ("alter table", "alter policy", "drop policy", "replaced function", "revoke")},
    "revoked column": (
        "REVOKE ALL ON devices FROM ROLE_; GRANT SELECT (id, name) ON devices TO ROLE_",
        LIST,
        "REVOKE SELECT (name) ON devices FROM ROLE_",
        DENIED,
    ),
    "revoked function": (COUNTED, "SELECT counted()", "REVOKE ALL ON FUNCTION counted FROM PUBLIC", DENIED),
    "revoked built-in": ("", "SELECT md5(name) FROM devices", "REVOKE ALL ON FUNCTION md5(text) FROM PUBLIC", DENIED),
    "revoked schema": ("", "TABLE public.devices", "REVOKE ALL ON SCHEMA public FROM PUBLIC", DENIED),
    "replaced view": ("CREATE VIEW v AS SELECT 1 AS n", "TABLE v", "CREATE OR REPLACE VIEW v AS SELECT 2 AS n", [[2]]),
    "rewritten column": (ADD, "TABLE unrelated", "ALTER TABLE unrelated ALTER n TYPE int USING n + 1", [[2]]),
    "dropped partition": (f"{PARTITIONS} INSERT INTO events VALUES (1)", "TABLE events", "DROP TABLE low", []),
    "new child": (
        "CREATE TABLE child AS SELECT 1 AS n",
        "TABLE unrelated",
        "ALTER TABLE child INHERIT unrelated",
        [[1]],
    ),
    "namesake": (
        "CREATE SCHEMA ROLE_ AUTHORIZATION ROLE_",
        "TABLE unrelated",
        "SET LOCAL ROLE ROLE_; CREATE TABLE ROLE_.unrelated AS SELECT 5",
        [[5]],
    ),
    "renamed label": (
        "CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE moods AS SELECT 'calm'::mood",
        "TABLE moods",
        "ALTER TYPE mood RENAME VALUE 'calm' TO 'still'",
        [["still"]],
    ),
    "paused trigger": (
        "",
        "TABLE unrelated",
        f"""ALTER TABLE unrelated DISABLE TRIGGER ALL; {ADD};
        ALTER TABLE unrelated ENABLE ALWAYS TRIGGER toolplane_tracking""",
        [[1]],
    ),
}
SILENCERS = {
    "setting": "SET event_triggers = off; {}",
    "replica role": "SET session_replication_role = replica; {}",
    "disabled": """ALTER EVENT TRIGGER toolplane_tracking_ddl DISABLE; {};
        ALTER EVENT TRIGGER toolplane_tracking_ddl ENABLE ALWAYS""",
}


@pytest.mark.parametrize(
    ("silencer", "change"),
    [*(("setting", change) for change in SILENT_CHANGES), ("replica role", "revoke"), ("disabled", "revoke")],
)
def test_the_next_call_is_fresh_after_ddl_that_evades_event_triggers(make_database, newest, silencer, change):
    setup, read, write, expected = SILENT_CHANGES[change]
    db = make_database(server=newest)
    db.run(setup or "SELECT")
    db.track()
    name = db.tool(read)
    assert warm(db.alice, name) != expected
    db.run("CREATE TEMP TABLE scratch (n int PRIMARY KEY)")
    assert db.alice.call(name).outcome == "hit"
    db.run(SILENCERS[silencer].format(write))
    answer = db.alice.call(name)
    assert (answer.error or rows(answer)) == expected


def test_a_schema_tool_stays_warm_under_writes_and_notices_ddl_that_evades_event_triggers(make_database, newest):
    db = make_database(server=newest)
    db.track()
    name = db.tool(mode="schema")
    assert len(warm(db.alice, name)) == 2
    db.run(ADD)
    assert db.alice.call(name).outcome == "hit"
    db.run("SET event_triggers = off; REVOKE ALL ON devices FROM ROLE_")
    assert len(rows(db.alice.call(name))) == 1


def test_the_next_call_is_fresh_after_copy(db, tracked):
    if tracked:
        db.track()
    name = db.tool("SELECT * FROM unrelated")
    assert warm(db.alice, name) == []
    with db.admin.cursor().copy("COPY unrelated FROM STDIN") as copy:
        copy.write_row([5])
    assert rows(db.alice.call(name)) == [[5]]


def test_a_transaction_that_was_open_during_the_read_is_noticed_when_it_commits(db, tracked):
    if tracked:
        db.track()
    name = db.tool(LIST)
    with db.connect() as writer, writer.transaction():
        writer.execute("UPDATE devices SET name = 'late' WHERE id = 1")
        db.run(ADD)
        assert warm(db.alice, name) == BOTH
    assert rows(db.alice.call(name)) == [["late"], ["a-two"]]


def test_ten_thousand_reads_that_each_start_after_a_commit_are_never_stale(make_database, tracked):
    db = make_database(f"{DEVICES} CREATE TABLE counters AS SELECT id, 0 AS n FROM generate_series(0, 2) id;")
    if tracked:
        db.track()
    name, alice, committed, stop = db.tool("SELECT n FROM counters ORDER BY id"), db.alice, [0] * 3, threading.Event()

    def write(index):
        with db.connect() as connection:
            while not stop.wait(0.15):
                with connection.transaction():
                    connection.execute("UPDATE counters SET n = n + 1 WHERE id = %s", [index])
                    stop.wait(0.01 * index)
                committed[index] += 1

    def read(_):
        floor = list(committed)
        answer = alice.call(name)
        return any(seen < least for (seen,), least in zip(rows(answer), floor, strict=True)), answer.outcome

    writers = [in_background(write, index) for index in range(3)]
    try:
        with ThreadPoolExecutor(8) as pool:
            stale, outcomes = zip(*pool.map(read, range(10_000)), strict=True)
    finally:
        stop.set()
    assert [writer.result() for writer in writers] == [None] * 3
    assert sum(stale) == 0
    assert {"hit", "miss"} <= set(outcomes) and min(committed) > 1


def test_tracked_entries_stay_warm_under_unrelated_writes(db):
    db.run("CREATE MATERIALIZED VIEW m AS SELECT 1")
    db.track()
    db.configure(maxAgeSeconds=600)
    name = db.tool(LIST)
    # The connection that computes has just scanned the other table.
    assert rows(db.alice.call(db.tool("SELECT * FROM unrelated"))) == []
    outcomes = []
    for _ in range(150):
        db.run(f"{ADD}; CREATE TEMP TABLE scratch (n int PRIMARY KEY); DROP TABLE scratch; REFRESH MATERIALIZED VIEW m")
        outcomes.append(db.alice.call(name).outcome)
    assert outcomes == ["miss"] + ["hit"] * 149


@pytest.mark.parametrize(
    "gap",
    [
        "DROP TABLE unrelated; CREATE TABLE unrelated (n int)",
        "ALTER TABLE unrelated DISABLE TRIGGER ALL",
        "ALTER TABLE unrelated ENABLE TRIGGER toolplane_tracking",
        "ALTER EVENT TRIGGER toolplane_tracking_ddl DISABLE; ALTER TABLE unrelated DISABLE TRIGGER ALL",
        "DROP SCHEMA toolplane_tracking CASCADE",
        "REVOKE USAGE ON SCHEMA toolplane_tracking FROM LOGIN_",
    ],
)
def test_what_is_no_longer_provably_tracked_falls_back_to_the_snapshot(db, gap):
    db.track()
    name = db.tool("SELECT count(*) FROM unrelated")
    warm(db.alice, name)
    db.run(f"{gap}; SET session_replication_role = replica; {ADD}")
    assert warm(db.alice, name) == [[1]]
    db.run(ADD)
    assert rows(db.alice.call(name)) == [[2]]


def test_an_entry_older_than_the_pruned_log_is_not_served(db):
    db.track()
    name = db.tool(LIST)
    warm(db.alice, name)
    db.run("DELETE FROM devices")
    db.run("SELECT toolplane_tracking.prune(0)")
    assert db.run("SELECT * FROM toolplane_tracking.changes") == []
    assert warm(db.alice, name) == []
    db.run(ADD)
    assert db.alice.call(name).outcome == "hit"


def test_a_transaction_that_outlasts_the_log_leaves_entries_warm_until_it_commits(db):
    db.track()
    name = db.tool(LIST)
    with db.connect() as writer, writer.transaction():
        writer.execute("DELETE FROM devices")
        db.run(ADD)
        db.run("SELECT toolplane_tracking.prune(0)")
        warm(db.alice, name)
        db.run(ADD)
        assert db.alice.call(name).outcome == "hit"
    db.run("DELETE FROM toolplane_tracking.changes WHERE table_id = 'unrelated'::regclass")
    db.run("SELECT toolplane_tracking.prune(0)")
    assert rows(db.alice.call(name)) == []


def test_a_write_that_was_prepared_before_a_crash_is_noticed_when_it_commits(make_database):
    with PostgresServer("autovacuum=off", "max_prepared_transactions=2") as server:
        db = make_database(server=server)
        db.track()
        name = db.tool(LIST)
        db.run("BEGIN; DELETE FROM devices WHERE id = 1; PREPARE TRANSACTION 'first'")
        db.run("BEGIN; DELETE FROM devices WHERE id = 2; PREPARE TRANSACTION 'second'")
        db.admin.close()
        server.stop()
        server.start()
        db.admin = db.connect()
        assert db.run("TABLE toolplane_tracking.changes") == []
        assert warm(db.alice, name) == BOTH
        db.run("COMMIT PREPARED 'first'")
        assert rows(db.alice.call(name)) == [["a-two"]]
        db.run("SELECT toolplane_tracking.prune(60)")
        warm(db.alice, name)
        db.run(ADD)
        assert db.alice.call(name).outcome == "hit"
        db.run("COMMIT PREPARED 'second'")
        assert rows(db.alice.call(name)) == []


def test_a_partition_that_is_left_half_detached_is_gone_on_the_next_call(db):
    db.run(f"{PARTITIONS} INSERT INTO events VALUES (1), (11)")
    db.track()
    name = db.tool("SELECT * FROM events ORDER BY 1")
    warm(db.alice, name)
    with db.connect() as reader, reader.transaction():
        reader.execute("TABLE events")
        detaching = in_background(db.run, "ALTER TABLE events DETACH PARTITION low CONCURRENTLY")
        eventually(lambda: reader.execute("SELECT FROM pg_inherits WHERE inhdetachpending").rowcount)
        db.admin.cancel_safe()
        with pytest.raises(psycopg.errors.QueryCanceled):
            detaching.result()
    assert rows(db.alice.call(name)) == [[11]]


def test_a_schema_tool_stays_warm_under_writes_and_notices_a_reassigned_table(db):
    db.run("CREATE ROLE ROLE__new; CREATE TABLE mine (n int); ALTER TABLE mine OWNER TO ROLE_")
    db.track()
    name, search = db.tool(mode="schema"), {"search": "mine"}
    assert len(warm(db.alice, name, search)) == 1
    db.run(ADD)
    assert db.alice.call(name, search).outcome == "hit"
    db.run("REASSIGN OWNED BY ROLE_ TO ROLE__new")
    assert rows(db.alice.call(name, search)) == []


def test_the_log_is_closed_despite_default_privileges_and_stays_open_to_earlier_logins(db):
    db.run("CREATE ROLE ROLE__app; CREATE ROLE ROLE__second")
    for kind in ("TABLES", "SCHEMAS", "FUNCTIONS"):
        db.run(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO ROLE__app, PUBLIC")
    db.track()
    db.run(track_script(db.server.url(db.name, f"{db.role}_second")))
    rights = """SELECT has_schema_privilege('{0}', 'toolplane_tracking', 'USAGE'),
        has_function_privilege('{0}', 'toolplane_tracking.prune(int)', 'EXECUTE'),
        has_table_privilege('{0}', 'toolplane_tracking.changes', 'SELECT, DELETE, TRIGGER')"""
    assert db.run(rights.format("ROLE__app")) == [(False, False, False)]
    assert db.run(rights.format("LOGIN_")) == db.run(rights.format("ROLE__second")) == [(True, True, False)]


def test_writers_need_no_grants_and_do_not_wait_for_each_other(db):
    db.track()
    with db.connect() as first, db.connect() as second, first.transaction(), second.transaction():
        for writer in (first, second):
            writer.execute(f"SET lock_timeout = 1; SET ROLE {db.role}; {ADD}; {ADD}")
    with db.connect() as writer, pytest.raises(psycopg.errors.InsufficientPrivilege):
        writer.execute(f"SET ROLE {db.role}; DELETE FROM toolplane_tracking.changes")
    assert db.run("SELECT count(*) FROM toolplane_tracking.changes WHERE table_id = 'unrelated'::regclass") == [(2,)]


@pytest.mark.parametrize(
    "reload",
    [
        "TRUNCATE unrelated; INSERT INTO unrelated VALUES (2)",
        "ALTER TABLE unrelated ALTER n TYPE bigint USING 2",
        "DROP TABLE unrelated; CREATE TABLE unrelated AS SELECT 2",
    ],
)
def test_a_read_that_waited_for_a_reload_does_not_see_an_empty_table(db, reload):
    db.run(ADD)
    name, alice = db.tool("SELECT * FROM unrelated", cache={}), db.alice
    with db.connect() as loader, loader.transaction():
        loader.execute(reload)
        reading = in_background(alice.call, name)
        eventually(lambda: db.running("Lock"))
    assert rows(reading.result()) == [[2]]


def test_a_waiter_that_arrived_after_a_commit_does_not_take_the_earlier_result(db, tracked):
    if tracked:
        db.track()
    name, alice = db.tool("SELECT count(*), pg_advisory_xact_lock_shared(1) IS NULL FROM unrelated"), db.alice
    db.run("SELECT pg_advisory_lock(1)")
    early = in_background(alice.call, name)
    eventually(lambda: db.running("Lock"))
    db.run(ADD)
    late = in_background(alice.call, name)
    eventually(lambda: db.gateway.waiting() == 2)
    db.run("SELECT pg_advisory_unlock(1)")
    assert (rows(early.result())[0][0], rows(late.result())[0][0]) == (0, 1)


@pytest.mark.parametrize(
    "condition", ["until > now()", "until > CURRENT_TIMESTAMP", "outer_test(until)", "id IN (SELECT id FROM live)"]
)
def test_a_grant_that_runs_out_is_gone_on_the_next_call(db, tracked, condition):
    db.run(f"""
        ALTER TABLE devices ADD until timestamptz;
        CREATE FUNCTION "Inner"(t timestamptz) RETURNS bool LANGUAGE sql STABLE RETURN t > clock_timestamp();
        CREATE FUNCTION outer_test(t timestamptz) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RETURN "Inner"(t); END';
        CREATE VIEW live AS SELECT id FROM devices WHERE until > now();
        CREATE POLICY timed ON devices AS RESTRICTIVE USING ({condition})""")
    if tracked:
        db.track()
    name, alice = db.tool(LIST), db.alice
    db.run("UPDATE devices SET until = now() + CASE id WHEN 1 THEN interval '0.3 s' ELSE '1 day' END")
    assert alice.call(name).provenance["reason"] == "clock_policy"
    eventually(lambda: db.run("SELECT until < now() FROM devices WHERE id = 1")[0][0])
    assert rows(alice.call(name)) == [["a-two"]]


def test_a_foreign_table_or_a_sequence_bypasses_the_cache(db):
    db.run("""
        CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE FOREIGN TABLE outside (line text) SERVER files OPTIONS (filename 'PG_VERSION');
        CREATE SEQUENCE tickets; GRANT SELECT ON tickets TO ROLE_""")
    assert db.alice.call(db.tool("SELECT * FROM outside")).provenance["reason"] == "foreign_table"
    assert db.alice.call(db.tool("SELECT last_value FROM tickets")).provenance["reason"] == "sequence"


def test_no_entry_outlives_the_sources_maximum_age(make_database):
    db = make_database(maxAgeSeconds=1)
    name = db.tool("SELECT clock_timestamp()", cache={"enabled": True, "ttlSeconds": 600})
    first = rows(db.alice.call(name))
    assert eventually(lambda: rows(db.alice.call(name)) != first)


def test_ttl_skips_the_data_check_and_still_notices_a_revoked_grant(make_database, tracked):
    db = make_database(freshness="ttl")
    if tracked:
        db.track()
    name = db.tool(LIST)
    warm(db.alice, name)
    db.run("TRUNCATE devices")
    assert rows(db.alice.call(name)) == BOTH
    db.run("REVOKE SELECT ON devices FROM ROLE_")
    assert eventually(lambda: db.alice.call(name).error) == DENIED


def test_each_schema_version_is_recorded_once(db):
    name = db.tool(LIST)
    first = db.alice.call(name)
    for change in (ADD, "TRUNCATE unrelated", "CREATE TEMP TABLE t (n int)", "ALTER TABLE devices ADD x int", ADD):
        db.run(change)
        warm(db.alice, name)
    call_until_rekeyed(db.alice, name, first)
    # Versions are recorded in the background, in one queue with the flushes of writes.
    assert db.alice.call(db.tool(ADD, mode="write", cache={"flushOn": [name]})).error is None
    assert db.gateway.installation.sql(f"SELECT count(*) FROM tools_schemaversion WHERE source = '{db.source}'") == [
        (2,)
    ]
