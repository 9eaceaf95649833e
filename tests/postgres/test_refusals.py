"""What a caller learns when the database turns a call down, or when a commit goes wrong."""

import pytest

from tests.postgres.sources import DEVICES, LIST, rows
from tests.support.waiting import eventually, in_background

ADD = "INSERT INTO unrelated VALUES (1)"
SETUP = f"""{DEVICES}
CREATE FUNCTION refuse(code text) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
    RAISE 'only 3 left' USING ERRCODE = code, HINT = 'Order fewer', DETAIL = 'b-one has the rest'; END $$;
CREATE TABLE stock (n int NOT NULL CONSTRAINT enough CHECK (n >= 0), cost text); INSERT INTO stock VALUES (3, 'b-one');
CREATE TABLE closed (); REVOKE ALL ON closed FROM ROLE_;
CREATE MATERIALIZED VIEW later AS SELECT 1 WITH NO DATA;
"""
RAISED = "only 3 left. Order fewer"
# The SQL, and its status, error and reason.
REFUSALS = {
    **{
        f"SELECT refuse('{code}')": (422, "UPSTREAM_REFUSED", RAISED)
        for code in ("P0001", "P0002", "45000", "PT402", "55000", "0A000", "28000", "53400", "57014")
    },
    "SELECT refuse('22023')": (400, "VALIDATION_FAILED", RAISED),
    "SELECT refuse('42501')": (403, "AUTHORIZATION_DENIED", RAISED),
    "SELECT refuse('23514')": (409, "CONFLICT", RAISED),
    "UPDATE stock SET n = n - 4": (409, "CONFLICT", '"enough"'),
    "UPDATE stock SET n = NULL": (409, "CONFLICT", "not-null"),
    "INSERT INTO devices VALUES (3, 'a', 'mine')": (409, "CONFLICT", "devices_pkey"),
    "UPDATE devices SET tenant = 'b'": (403, "AUTHORIZATION_DENIED", "row-level security policy"),
    "DELETE FROM closed": (403, "AUTHORIZATION_DENIED", "permission denied"),
    "TABLE later": (422, "UPSTREAM_REFUSED", "has not been populated"),
}


@pytest.mark.parametrize("server", ["cluster", "newest"])
def test_a_refusal_gives_the_databases_reason_and_no_row(request, make_database, server):
    db = make_database(SETUP, server=request.getfixturevalue(server))
    for sql, (status, error, reason) in REFUSALS.items():
        name = db.tool(sql, mode="write")
        answers = db.alice.call(name), db.alice.on(interface="mcp").call(name)
        assert [answer.response.status for answer in answers] == [status, 200], sql
        for answer in answers:
            assert answer.error == error and reason in answer.message, sql
            assert b"b-one" not in answer.response.body and b"request id" not in answer.response.body


def test_a_tool_that_redacts_quotes_neither_a_reason_nor_a_hint(make_database, interface):
    db = make_database(SETUP)
    name = db.tool("SELECT refuse('45000')", security={"redact": [{"field": "name"}]})
    answer = db.alice.on(interface=interface).call(name)
    assert answer.error == "UPSTREAM_REFUSED" and "45000" in answer.message
    assert b"3 left" not in answer.response.body and b"fewer" not in answer.response.body


def test_a_hint_about_declared_sql_names_no_column(make_database):
    db = make_database(SETUP)
    answer = db.alice.call(db.tool("SELECT cos FROM stock"))
    assert answer.error == "TOOL_MISCONFIGURED" and "cost" not in answer.message


def test_a_write_that_committed_is_a_success_though_its_session_cannot_be_cleaned(db, interface):
    db.run("REVOKE ALL ON FUNCTION pg_advisory_unlock_all FROM PUBLIC")
    name = db.tool(f"{ADD} RETURNING pg_advisory_lock(1)", mode="write")
    assert db.alice.on(interface=interface).call(name).result["rowsAffected"] == 1
    assert db.run("TABLE unrelated") == [(1,)]
    assert eventually(lambda: not db.run("SELECT FROM pg_locks WHERE locktype = 'advisory'"))


def test_a_write_whose_rows_do_not_fit_is_a_success(db):
    name = db.tool(f"{ADD} RETURNING repeat('x', 5000)", mode="write", execution={"maxBytes": 1000})
    result = db.alice.call(name).result
    assert (result["rows"], result["truncated"], result["rowsAffected"]) == ([], True, 1)


@pytest.mark.parametrize("end", ["connection", "timeout"])
def test_a_commit_that_is_not_answered_is_reported_as_unknown(db, end):
    db.run("""
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(200); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON unrelated INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION stall()""")
    # So that the time is not spent on connecting.
    rows(db.alice.call(db.tool(LIST)))
    name = db.tool(ADD, mode="write", execution={"timeoutMs": 2000 if end == "timeout" else 60_000})
    writing = in_background(db.alice.call, name)
    if end == "connection":
        eventually(lambda: db.running("PgSleep"))
        db.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'LOGIN_'")
    answer = writing.result()
    assert answer.error == "UPSTREAM_UNREACHABLE" and b"happened" in answer.response.body
    assert end == "timeout" or "may or may not have happened" in answer.message
