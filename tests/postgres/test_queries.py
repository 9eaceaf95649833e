"""Caller-written SQL."""

import pytest

from tests.postgres.sources import DEVICES, Database, rows

SETUP = f"""{DEVICES}
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE secrets (code text); REVOKE ALL ON secrets FROM ROLE_;
CREATE TABLE staff (id int, salary int); REVOKE ALL ON staff FROM ROLE_; GRANT SELECT (id) ON staff TO ROLE_;
CREATE SCHEMA closed; CREATE TABLE closed.t (); GRANT SELECT ON closed.t TO ROLE_;
CREATE FUNCTION become(anyelement) RETURNS text LANGUAGE sql AS $$ SELECT set_config('app.tenant', 'b', true) $$;
CREATE FUNCTION initcap(int) RETURNS text LANGUAGE sql RETURN become(1);
CREATE FUNCTION "json_scalar"(int) RETURNS text LANGUAGE sql RETURN become(1);
CREATE FUNCTION test(int, text) RETURNS bool LANGUAGE sql RETURN become(1) = 'b';
CREATE OPERATOR ^ (LEFTARG = int, RIGHTARG = text, FUNCTION = test);
CREATE FUNCTION vary(VARIADIC devices[]) RETURNS text LANGUAGE sql RETURN become(1);
CREATE DOMAIN reverse AS int CHECK (become(VALUE) = 'b');
CREATE DOMAIN sly AS int CHECK (become(VALUE) = 'b');
"""
SWITCH = "set_config('app.tenant', 'b', true)"
ALLOWED = {
    "SELECT d.name FROM public.devices d JOIN devices e USING (id) WHERE d.id BETWEEN 2 AND 3;": [["a-two"]],
    "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT sum(n) FROM r": [[6]],
    "WITH devices AS (SELECT id FROM devices), b AS (TABLE devices) SELECT count(*) FROM b": [[2]],
    "SELECT rank() OVER (ORDER BY id DESC), lag(id) OVER w FROM devices WINDOW w AS (ORDER BY id) ORDER BY 1": [
        [1, 1],
        [2, None],
    ],
    "SELECT count(*) FILTER (WHERE id IN (SELECT 1)), percentile_disc(.5) WITHIN GROUP (ORDER BY id) FROM devices": [
        [1, 1]
    ],
    "SELECT grouping(tenant) FROM devices GROUP BY ROLLUP (tenant) ORDER BY 1": [[0], [1]],
    "SELECT extract(year FROM date_trunc('month', timestamp '2027-02-03' AT TIME ZONE 'UTC') + '1 day')": [["2027"]],
    "SELECT trim(upper(' a')) || substring('abc' FROM 2) COLLATE \"C\", 'a' LIKE 'a' ESCAPE '!', 'a' SIMILAR TO 'a'": [
        ["Abc", True, True]
    ],
    """SELECT e.key, e.value ->> 0 FROM jsonb_each('{"a": [1]}') e""": [["a", "1"]],
    """SELECT t.name FROM jsonb_to_recordset('[{"name": "x"}]') AS t(name text)""": [["x"]],
    "SELECT CASE id WHEN 1 THEN coalesce(NULL, greatest(1, 2)) END, (d).name FROM devices d LIMIT 1": [[2, "a-one"]],
    "SELECT 'calm'::mood, pg_catalog.initcap('a'), (ARRAY[1, 2])[2], replace('a', 'a', 'b')": [["calm", "A", 2, "b"]],
    "VALUES (1) EXCEPT SELECT id FROM staff": [[1]],
    "WITH staff AS (SELECT s.id FROM staff s) SELECT * FROM staff": [],
    "SELECT d.*, (SELECT count(*) FROM staff) FROM devices d WHERE id = 1": [[1, "a", "a-one", 0]],
    """SELECT e.timestamp, e.width FROM jsonb_to_recordset('[{"width": 1}]') e(timestamp text, width int)""": [
        [None, 1]
    ],
    'SELECT e."time" FROM generate_series(1, 1) e("time")': [[1]],
    "SELECT factorial(3), array_fill(0, ARRAY[2]), setweight('a:1'::tsvector, 'A')": [["6", [0, 0], "'a':1A"]],
}
REFUSED = {
    "SELECT 1; COMMIT; BEGIN READ WRITE; DELETE FROM devices": "exactly one statement",
    "": "exactly one statement",
    "SELECT 1) x; --": "cannot be parsed",
    "DELETE FROM devices": "one SELECT",
    "SET ROLE postgres": "one SELECT",
    "EXPLAIN ANALYZE SELECT 1": "one SELECT",
    "WITH gone AS (DELETE FROM devices RETURNING *) SELECT * FROM gone": "only read",
    "SELECT * INTO copy FROM devices": "Remove INTO",
    "SELECT * FROM (SELECT * FROM devices FOR UPDATE) d": "lock",
    "SELECT $1": "literal",
    f"WITH s AS (SELECT {SWITCH}) SELECT name FROM s, devices": "set_config",
    f"SELECT name FROM devices WHERE (SELECT {SWITCH}) = 'b'": "set_config",
    f"SELECT name FROM devices ORDER BY pg_catalog.{SWITCH}": "set_config",
    f"SELECT count(*) OVER (ROWS length({SWITCH}) PRECEDING)": "set_config",
    r"""SELECT U&"set\005fconfig"('role', 'none', true)""": "set_config",
    "SELECT query_to_xml('TABLE secrets', true, true, '')": "query_to_xml",
    "SELECT * FROM pg_read_file('PG_VERSION')": "pg_read_file",
    "SELECT pg_advisory_lock(1)": "pg_advisory_lock",
    "SELECT become(1)": "become",
    "SELECT public.lower('a')": "public.lower",
    "SELECT initcap(1)": "pg_catalog.initcap",
    "SELECT reverse(1)": "pg_catalog.reverse",
    "SELECT json_scalar(1)": "json_scalar",
    "SELECT 1 ^ 'a'::text": "OPERATOR(pg_catalog.^)",
    "SELECT 1 OPERATOR(public.^) 'a'": "public.^",
    "SELECT d.become FROM devices d": "After a dot",
    "SELECT (1).initcap": "After a dot",
    "SELECT ('app.tenant'::text).current_setting": "After a dot",
    "SELECT g.pg_advisory_lock FROM generate_series(1, 1) g": "After a dot",
    "SELECT unnest.current_setting FROM unnest(ARRAY['role'])": "After a dot",
    "SELECT ('secrets'::text).regclass": "After a dot",
    "SELECT (16384).regrole": "After a dot",
    "SELECT coalesce((0).pg_partition_root, g)::text FROM generate_series(16384, 17500) g": "After a dot",
    "SELECT ('postgres').regrolesend": "After a dot",
    "SELECT d.vary FROM devices d": "After a dot",
    **{
        f"SELECT (CASE WHEN false THEN (SELECT {row}) END).*": "only some columns of"
        for row in (
            "s FROM staff s",
            "staff FROM public.staff",
            "coalesce(public.staff.*) FROM staff",
            "t FROM (TABLE staff) t",
            "t FROM (SELECT * FROM unrelated, devices JOIN staff USING (id)) t",
            "j FROM (staff CROSS JOIN unrelated) j",
            "(s.array_agg)[1] FROM staff s",
            "t FROM (SELECT b FROM staff s(a, b)) t",
        )
    },
    "SELECT (1).sly": "After a dot",
    "SELECT 1::sly": "type sly",
    "SELECT 'secrets'::regclass": "type regclass",
    "SELECT '{secrets}'::_regclass": "type _regclass",
    "SELECT (NULL::secrets).*": "type secrets",
    """SELECT * FROM json_to_record('{"a": "secrets"}') AS t(a regclass)""": "type regclass",
    "SELECT relname FROM pg_class": "no table or view",
    "SELECT * FROM information_schema.tables": "no table or view",
    "SELECT * FROM toolplane_tracking.changes": "no table or view",
    "WITH pg_roles AS (SELECT * FROM pg_roles) SELECT * FROM pg_roles": "no table or view",
    "WITH a AS (TABLE pg_roles), pg_roles AS (SELECT 1) TABLE a": "no table or view",
    "SELECT * FROM (WITH pg_roles AS (SELECT 1) SELECT 1) a, pg_roles": "no table or view",
    "SELECT " + "1+" * 45_000 + "1": "Simplify",
    "SELECT " + "1+" * 1990 + "1": "too deeply",
    "SELECT \0": "NUL",
    "SELECT nmae FROM devices": 'Perhaps you meant to reference the column "devices.name"',
}


@pytest.fixture(scope="module")
def ask(cluster, memory_gateway):
    db = Database(cluster, memory_gateway, "")
    db.run(SETUP)
    db.track()
    name = db.tool(mode="query")
    with db.admin:
        yield lambda sql: db.alice.on(interface="mcp").call(name, {"sql": sql})
    db.drop()


@pytest.mark.parametrize("sql", ALLOWED)
def test_ordinary_analytics_run_and_are_cached(ask, sql):
    assert rows(ask(sql)) == ALLOWED[sql]
    assert ask(sql).outcome == "hit"


@pytest.mark.parametrize("sql", REFUSED, ids=lambda sql: ascii(sql[:60]))
def test_a_refusal_says_what_to_change(ask, sql):
    answer = ask(sql)
    assert (answer.response.status, answer.error) == (200, "VALIDATION_FAILED")
    assert REFUSED[sql] in answer.message
    assert rows(ask("SELECT name FROM devices ORDER BY id")) == [["a-one"], ["a-two"]]


@pytest.mark.parametrize(
    ("sql", "hidden", "missing"),
    [
        ("SELECT * FROM {}", "secrets", "nothing"),
        ("SELECT * FROM {}.t", "closed", "nowhere"),
        ("SELECT {} FROM staff", "salary", "salry"),
    ],
)
def test_what_is_hidden_answers_as_what_is_missing(ask, sql, hidden, missing):
    first, second = ask(sql.format(hidden)), ask(sql.format(missing))
    assert first.error and first.error == second.error
    assert first.message.replace(hidden, missing) == second.message


@pytest.mark.parametrize(
    "value", ["now()", "current_date", "random()", "date 'today'", "timestamptz 'UTC today'", "age(date '2000-01-01')"]
)
def test_sql_that_reads_the_clock_or_chance_bypasses_the_cache(ask, value):
    assert [ask(f"SELECT {value}").provenance["reason"] for _ in range(2)] == ["volatile_sql"] * 2
