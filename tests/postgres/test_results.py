"""Values, caps, cursors, parameters, writes, redaction and the schema mode."""

import json
import re
from decimal import Decimal
from pathlib import Path

import pytest

from tests.postgres.sources import LIST, rows, warm
from tests.support.redaction import RULES, staff_record
from tests.support.waiting import eventually

TYPES = """
CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE pair AS (label text, numbers positive[], doc jsonb);
"""
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
FORMS = {
    "true": True,
    "NULL::int": None,
    "9007199254740991::bigint": 9007199254740991,
    "9007199254740993::bigint": "9007199254740993",
    "-9007199254740992::bigint": "-9007199254740992",
    "1.10::numeric": "1.10",
    "'NaN'::numeric": "NaN",
    "0.1::float8 + 0.2": Decimal("0.30000000000000004"),
    "1e300::float8": Decimal("1e300"),
    "'-Infinity'::float4": "-Infinity",
    f"'{UUID}'::uuid": UUID,
    r"'\x00ff'::bytea": r"\x00ff",
    "interval '1 year 2 months -3 days 4.5 seconds'": "P1Y2M-3DT4.5S",
    "date '0044-03-15 BC'": "0044-03-15 BC",
    "date 'infinity'": "infinity",
    "time '24:00'": "24:00:00",
    "timetz '01:02:03+02'": "01:02:03+02:00",
    "timestamp '12345-01-02 03:04:05.000006'": "12345-01-02T03:04:05.000006",
    "timestamptz '2027-01-02 03:04:05.5+02'": "2027-01-02T01:04:05.5+00:00",
    "ARRAY[timestamp '2027-01-02 03:04:05', NULL]": ["2027-01-02T03:04:05", None],
    r"""ARRAY[['NULL', ''], ['a,"b\', NULL]]""": [["NULL", ""], ['a,"b\\', None]],
    "'[0:1]={1,2}'::int[]": [1, 2],
    "'{}'::int[]": [],
    "ARRAY[box '(1,1),(0,0)', box '(2,2),(0,0)']": ["(1,1),(0,0)", "(2,2),(0,0)"],
    "'1 2'::int2vector": "1 2",
    """'{"n": 12345678901234567890123.5}'::jsonb""": {"n": Decimal("12345678901234567890123.5")},
    r"""'"\ud800"'::json""": r'"\ud800"',
    "(repeat('[', 999) || repeat(']', 999))::json": "[" * 999 + "]" * 999,
    "int4range(1, 5)": "[1,5)",
    "'calm'::mood": "calm",
    "5::positive": 5,
    """ARRAY[('a "b", (c)', '{1,2}', '{"k": ""}')::pair, ('', NULL, NULL)::pair]""": [
        {"label": 'a "b", (c)', "numbers": [1, 2], "doc": {"k": ""}},
        {"label": "", "numbers": None, "doc": None},
    ],
    "ROW(1, 'a b')": '(1,"a b")',
    "'é😀'": "é😀",
}
NUMBERS = "CREATE TABLE numbers AS SELECT generate_series(1, 10) AS n;"


def pages(client, name, arguments=None):
    cursor, found = None, []
    while cursor or not found:
        answer = client.call(name, {**(arguments or {}), "cursor": cursor})
        found.append(rows(answer))
        cursor = answer.result["nextCursor"]
        assert answer.result["truncated"] == answer.provenance["evidence"]["truncated"] == bool(cursor)
    return found


def test_each_value_has_one_exact_form_whatever_the_databases_settings(make_database, interface):
    db = make_database(TYPES)
    odd = [
        "DateStyle = German",
        "bytea_output = escape",
        "TimeZone = 'Asia/Tokyo'",
        "standard_conforming_strings = off",
    ]
    db.run("".join(f"ALTER DATABASE {db.name} SET {setting};" for setting in odd))
    [row] = warm(db.alice.on(interface=interface), db.tool(f"SELECT {', '.join(FORMS)}"))
    assert dict(zip(FORMS, row, strict=True)) == FORMS


def test_columns_are_kept_with_equal_names_and_with_no_rows(db):
    columns = [{"name": "x", "type": "integer"}, {"name": "x", "type": "text[]"}]
    result = db.alice.call(db.tool("SELECT 1 AS x, ARRAY['a'] AS x WHERE false; -- none")).result
    assert result == {"columns": columns, "rows": [], "truncated": False, "nextCursor": None}
    assert rows(db.alice.call(db.tool("SELECT FROM devices -- no columns"))) == [[], []]


def test_arguments_are_bound_as_values(db):
    sql = """SELECT :text, :n + 1, :big, :part * 2, NOT :flag, 2 = ANY(:ids), :words::text[], :doc::jsonb, :ids2::jsonb,
        :absent IS NULL OR 1 = :absent, ':text', (ARRAY[1, 2, 3])[2:n], '50%' FROM (SELECT 3 AS n) t /* :x */"""
    text, words = "'; DROP TABLE devices; --", ['a"\\', None, "{,}"]
    given = {"text": text, "n": 1, "big": 10**30, "part": 1.5, "flag": True, "ids": [1, 2], "words": words}
    given |= {"doc": {"a": [1]}, "ids2": [1]}
    name = db.tool(sql, arguments=[*given, "absent"])
    assert rows(db.alice.call(name, given)) == [
        [text, 2, str(10**30), "3.0", False, True, words, {"a": [1]}, [1], True, ":text", [2, 3], "50%"]
    ]
    for bad in ({"text": "a\0b"}, {"n": "one"}):
        assert db.alice.call(name, given | bad).error == "VALIDATION_FAILED"


def test_pages_hold_every_row_once(make_database):
    db = make_database(NUMBERS)
    for size, lengths in {4: [4, 4, 2], 5: [5, 5], 10: [10]}.items():
        found = pages(db.alice, db.tool("SELECT n FROM numbers ORDER BY n", execution={"maxRows": size}))
        assert list(map(len, found)) == lengths
        assert [n for page in found for (n,) in page] == list(range(1, 11))


def test_pages_of_a_callers_sql_hold_every_row_once(db):
    name = db.tool(mode="query", execution={"maxRows": 400})
    for count in (0, 64, 65, 320, 1000):
        found = pages(db.alice, name, {"sql": rf"SELECT n, n, 'é$$\' FROM generate_series(1, {count}) n -- it's all"})
        assert [row for page in found for row in page] == [[n, n, "é$$\\"] for n in range(1, count + 1)]


def test_the_byte_cap_holds_for_the_whole_result_after_redaction(db):
    sql = "SELECT n, 1 AS pay, repeat('é', n % 7) FROM generate_series(1, 300) n"
    name = db.tool(sql, execution={"maxBytes": 900}, security={"redact": [{"field": "pay"}]})
    assert 850 - 30 < db.alice.call(name).provenance["evidence"]["byteCount"] <= 900
    assert [row[0] for page in pages(db.alice, name) for row in page] == list(range(1, 301))


def test_memory_stays_bounded_on_ten_million_rows_and_on_one_huge_value(make_database, install):
    db = make_database("CREATE UNLOGGED TABLE big AS SELECT generate_series(1, 10000000) n", gateway=install().serve())
    name = db.tool(mode="query")
    db.alice.call(name, {"sql": "SELECT 1"})

    def peak_kilobytes():
        pid = db.gateway.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return sum(int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{each}/status").read_text())[1]) for each in children)

    before, result = peak_kilobytes(), db.alice.call(name, {"sql": "SELECT * FROM big"}).result
    assert (len(result["rows"]), result["truncated"]) == (1000, True)
    for size in (2**21, 2**27):
        assert "maxBytes" in db.alice.call(name, {"sql": f"SELECT repeat('x', {size})"}).message
    # An error that quotes a huge value: as the plan is made, and in a later batch of rows.
    huge = "repeat(repeat('x', 1000), 100000)"
    for value in (huge, f"CASE n WHEN 100 THEN {huge} || n ELSE '1' END"):
        answer = db.alice.call(name, {"sql": f"SELECT ({value})::int FROM generate_series(1, 200) n"})
        assert answer.error == "VALIDATION_FAILED" and "invalid input syntax" in answer.message
    assert peak_kilobytes() - before < 50_000
    db.run("DROP TABLE big")


def test_the_rows_before_a_huge_one_are_delivered(db):
    name = db.tool("SELECT n, repeat('x', CASE n WHEN 3 THEN 12000000 END) FROM generate_series(1, 4) n")
    assert warm(db.alice, name) == [[1, None], [2, None]]
    assert "maxBytes" in db.alice.call(name, {"cursor": db.alice.call(name).result["nextCursor"]}).message


@pytest.mark.parametrize(
    "sql", ["SELECT {}::int", "INSERT INTO unrelated VALUES (1) RETURNING {}"], ids=["error", "returned row"]
)
def test_a_huge_message_from_the_database_ends_the_call_and_commits_nothing(db, sql):
    name = db.tool(sql.format("repeat(repeat('x', 1000), 50000)"), mode="write" if "INSERT" in sql else "read")
    assert "more than 16,777,216 bytes" in db.alice.call(name).message
    assert rows(db.alice.call(db.tool("TABLE unrelated"))) == []


def test_a_large_byte_cap_admits_a_large_row(db):
    name = db.tool("SELECT repeat('x', 17000000)", execution={"maxBytes": 18_000_000}, cache={})
    assert len(rows(db.alice.call(name))[0][0]) == 17_000_000


def test_paging_fails_rather_than_skip_or_repeat_a_row(make_database):
    db = make_database(NUMBERS)
    name = db.tool("SELECT n FROM numbers ORDER BY n", execution={"maxRows": 4})
    second = {"cursor": db.alice.call(name).result["nextCursor"]}
    db.run("DELETE FROM numbers WHERE n = 6")
    assert rows(db.alice.call(name, second)) == [[5], [7], [8], [9]]
    for change in ("INSERT INTO numbers VALUES (0)", "DELETE FROM numbers WHERE n < 2", "TRUNCATE numbers"):
        db.run(change)
        assert db.alice.call(name, second).error == "CONFLICT"


def test_paging_over_the_clock_advises_a_fixed_timestamp(db):
    name, sql = db.tool(mode="query", execution={"maxRows": 1}), {"sql": "SELECT id, now() FROM devices ORDER BY id"}
    answer = db.alice.call(name, sql | {"cursor": db.alice.call(name, sql).result["nextCursor"]})
    assert answer.error == "CONFLICT" and b"fixed timestamp" in answer.response.body


def test_a_cursor_works_on_another_replica_and_for_no_other_scope_or_policy(
    make_database, redis_gateway, redis_replica
):
    db = make_database(gateway=redis_gateway)
    name, tenant = db.tool(LIST, execution={"maxRows": 1}), redis_gateway.tenant()
    alice = db.user(tenant=tenant)
    cursor = alice.call(name).result["nextCursor"]
    assert rows(alice.on(redis_replica).call(name, {"cursor": cursor})) == [["a-two"]]
    refused = [other.call(name, {"cursor": cursor}) for other in (db.user(tenant=tenant), db.alice, db.bob)]
    refused += [alice.call(name, {"cursor": bad}) for bad in (cursor[::-1], cursor[:9], "é", "AAAA")]
    refused.append(alice.call(name, {"cursor": cursor, "other": 1}))
    redis_gateway.apply(
        {
            "apiVersion": "erpbridge.io/v1",
            "kind": "Tenant",
            "metadata": {"name": tenant},
            "spec": {"attributes": {"x": 1}},
        }
    )
    refused.append(alice.call(name, {"cursor": cursor}))
    assert {answer.error for answer in refused} == {"VALIDATION_FAILED"}


def test_a_write_commits_then_flushes_and_reports_its_rows(make_database):
    db = make_database(freshness="ttl")
    read = db.tool(LIST)
    rename = "UPDATE devices SET name = :name"
    write = db.tool(
        f"{rename} RETURNING id", mode="write", arguments=["name"], cache={"flushOn": [read]}, execution={"maxRows": 1}
    )
    warm(db.alice, read)
    result = db.alice.call(write, {"name": "x"}).result
    assert (result["rows"], result["rowsAffected"], result["truncated"], result["nextCursor"]) == ([[1]], 2, True, None)
    assert rows(db.alice.call(read)) == [["x"], ["x"]]
    assert db.bob.call(db.tool(rename, mode="write", arguments=["name"]), {"name": "y"}).result["rowsAffected"] == 1


def test_a_write_that_fails_at_its_commit_is_an_error_that_a_model_can_read(db):
    db.run("ALTER TABLE unrelated ADD UNIQUE (n) DEFERRABLE INITIALLY DEFERRED")
    answer = db.alice.on(interface="mcp").call(db.tool("INSERT INTO unrelated VALUES (1), (1)", mode="write"))
    assert (answer.response.status, answer.error) == (200, "CONFLICT")
    assert db.run("SELECT * FROM unrelated") == []


def test_a_read_cannot_write_through_a_function(db):
    db.run("CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM devices'")
    assert "read-only" in db.alice.call(db.tool("SELECT wipe()")).message
    assert db.run("SELECT count(*) FROM devices") == [(3,)]


def test_columns_and_members_inside_cells_are_redacted(db):
    hidden = {"security": {"redact": [{"field": "name"}]}}
    sql = "SELECT name, d, json_build_array(to_json(d)) AS doc FROM devices d WHERE id = 1"
    answer, device = db.alice.call(db.tool(sql, **hidden)), {"id": 1, "tenant": "a", "name": "[redacted]"}
    assert rows(answer) == [["[redacted]", device, [device]]]
    assert [column["name"] for column in answer.result["columns"]] == ["name", "d", "doc"]
    for leak in ("SELECT t FROM (SELECT name FROM devices) t", "SELECT name::int FROM devices"):
        answer = db.alice.call(db.tool(leak, **hidden))
        assert answer.error and b"a-one" not in answer.response.body


def test_a_field_is_redacted_in_any_case_and_shape_or_the_call_fails(db, interface):
    sql = """SELECT staff.salary, 1 AS "SSN", CAST(:doc AS text) AS doc FROM (SELECT 2 AS salary) staff"""
    name, user = db.tool(sql, arguments=["doc"], security=RULES), db.alice.on(interface=interface)
    [[salary, ssn, doc]] = rows(user.call(name, {"doc": json.dumps(staff_record("marker"))}))
    assert (salary, ssn, json.loads(doc)) == ("[redacted]", "[redacted]", staff_record("[redacted]"))
    assert "must be redacted" in user.call(name, {"doc": "id,ssn\n1,marker"}).message


@pytest.mark.parametrize("how", ["timeout", "disconnect"])
def test_a_statement_nobody_waits_for_is_stopped_in_the_database(db, how):
    name = db.tool("SELECT pg_sleep(200)", execution={"timeoutMs": 1000 if how == "timeout" else 200_000})
    # So that the time is not spent on connecting.
    rows(db.alice.call(db.tool(LIST)))
    if how == "timeout":
        assert db.alice.call(name).response.status == 504
    else:
        connection = db.alice.rpc("tools/call", {"name": name, "arguments": {}}, send=db.gateway.send)
        eventually(lambda: db.running("PgSleep"))
        connection.close()
    assert eventually(lambda: not db.running("PgSleep"))


def test_the_schema_mode_shows_only_what_the_role_may_read(db, tracked):
    db.run("""
        CREATE TABLE secrets (id int PRIMARY KEY); REVOKE ALL ON secrets FROM ROLE_;
        CREATE TABLE staff (
            id int PRIMARY KEY, pay int UNIQUE, device int REFERENCES devices, s int REFERENCES secrets);
        REVOKE ALL ON staff FROM ROLE_; GRANT SELECT (id, device, s) ON staff TO ROLE_;
        COMMENT ON TABLE staff IS 'People'; COMMENT ON COLUMN staff.device IS 'Their laptop';
        CREATE SCHEMA closed; CREATE TABLE closed.t (); GRANT SELECT ON closed.t TO ROLE_""")
    if tracked:
        db.track()
    name = db.tool(mode="schema", execution={"maxRows": 2})
    assert [[row[1] for row in page] for page in pages(db.alice, name)] == [["devices", "staff"], ["unrelated"]]
    [[*about, columns, primary, unique, foreign]] = warm(db.alice, name, {"search": "LAPTOP people"})
    assert (about, primary, unique) == (["public", "staff", "table", "People"], ["id"], [])
    assert columns[1] == {"name": "device", "type": "integer", "nullable": True, "comment": "Their laptop"}
    assert foreign == [{"columns": ["device"], "schema": "public", "table": "devices", "references": ["id"]}]
    assert warm(db.alice, name, {"search": "pay"}) == []
    db.run("INSERT INTO unrelated VALUES (1)")
    assert db.alice.call(name, {"search": "pay"}).outcome == ("hit" if tracked else "miss")
    db.run("GRANT SELECT (pay) ON staff TO ROLE_")
    assert len(rows(db.alice.call(name, {"search": "pay"}))) == 1
