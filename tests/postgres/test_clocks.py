"""What changes with no commit is not reused, on the system's PostgreSQL and on the newest."""

import pytest

from tests.postgres.sources import DEVICES, LIST, rows, warm
from tools.connectors.postgres.query import allowed

SETUP = f"""{DEVICES}
CREATE EXTENSION pgcrypto;
CREATE FUNCTION plain() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
CREATE FUNCTION moment() RETURNS timestamptz LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN "now" (); END';
CREATE FUNCTION is_past(date) RETURNS bool LANGUAGE sql RETURN $1 < current_date;
CREATE OPERATOR <<< (RIGHTARG = date, FUNCTION = is_past);
"""
MOVING = [
    "now()",
    "pg_catalog.statement_timestamp()",
    "timeofday()",
    "localtime",
    "age(timestamp '2000-01-01')",
    "random()",
    "gen_random_bytes(4)",
    "moment()",
    "<<< date '2000-01-01'",
    "'UTC today'::text::timestamptz",
    "'tomorrow 10:00'::text::timestamp",
    "pg_stat_get_db_xact_commit(1)",
]
MOVING_ON_THE_NEWEST = ["uuidv7(interval '-1 hour')", "uuidv4()", "random_normal()", "array_shuffle('{1,2}'::int[])"]
STILL = [
    "plain()",
    "current_setting('app.tenant')",
    "to_char(timestamptz '2000-01-01', 'YYYY')",
    "(SELECT random FROM (SELECT 'unknown' AS random) t)",
]
WITH_TTL = {"enabled": True, "ttlSeconds": 30}


@pytest.mark.parametrize("server", ["cluster", "newest"])
def test_a_policy_a_view_or_declared_sql_bypasses_the_cache_if_its_value_moves(request, make_database, server):
    db = make_database(SETUP, server=request.getfixturevalue(server))
    policed, viewed, query = db.tool(LIST, cache=WITH_TTL), db.tool("TABLE v"), db.tool(mode="query")
    moving = MOVING + MOVING_ON_THE_NEWEST * (server == "newest")
    for value in moving + STILL:
        test = f"({value}) IS NOT NULL"
        db.run(f"ALTER POLICY own ON devices USING ({test}); CREATE OR REPLACE VIEW v AS SELECT {test} AS found")
        calls = [(policed, {}), (viewed, {}), (query, {"sql": "TABLE v"}), (db.tool(f"SELECT {test}"), {})]
        if value in STILL:
            assert all(warm(db.alice, *call) for call in calls)
        else:
            reasons = [db.alice.call(*call).provenance["reason"] for call in calls]
            assert reasons == ["clock_policy", *["volatile_sql"] * 3], value


def test_an_argument_that_names_a_moving_time_bypasses_the_cache(db, interface):
    name, alice = db.tool("SELECT :at::timestamptz", arguments=["at"]), db.alice.on(interface=interface)
    for at in ("now", "Yesterday 10:00 UTC"):
        assert [alice.call(name, {"at": at}).provenance["reason"] for _ in range(2)] == ["volatile_sql"] * 2
    assert warm(alice, name, {"at": "2027-01-02"}) == [["2027-01-02T00:00:00+00:00"]]


def test_a_tool_with_a_ttl_may_lag_the_clock_and_still_reflects_every_commit(db):
    name = db.tool("SELECT count(*) FROM devices WHERE now() > '2000-01-01'", cache=WITH_TTL)
    assert warm(db.alice, name) == [[2]]
    db.run("DELETE FROM devices")
    assert rows(db.alice.call(name)) == [[0]]


def test_each_volatile_function_that_a_caller_may_use_is_known_as_one(make_database, newest):
    volatile = {
        name for (name,) in make_database(server=newest).run("SELECT proname FROM pg_proc WHERE provolatile = 'v'")
    }
    assert volatile & allowed.FUNCTIONS <= allowed.VOLATILE_FUNCTIONS
