"""The parts that read text, against generated input and against the server's own output."""

import time
from types import SimpleNamespace

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.connectors.postgres.connection.failures import SqlRefused
from tools.connectors.postgres.connection.urls import connection_options, url_problem
from tools.connectors.postgres.query.declared import declare, number_parameters
from tools.connectors.postgres.query.queries import check_query
from tools.connectors.postgres.results import cursors
from tools.connectors.postgres.results.redaction import redact_tables
from tools.connectors.postgres.results.values import array_reader, composite_reader
from tools.errors import Misconfigured, UpstreamError, ValidationFailed

AWKWARD = st.lists(st.sampled_from([*"{}(),\"\\' \n:aé", "NULL", ":x", "--", "/*"])).map("".join)
WORDS = "SELECT FROM WITH a b . :a :: ( ) [ ] , ; * 1 'x' AS + lower int -- \n ' \" $$ é ROWS CAST IN U&'\\ E'\\xff'"


@pytest.mark.parametrize(
    ("sql", "numbered", "names"),
    [
        ("SELECT 'é', :a, :limit, :a::int", "SELECT 'é',  $1,  $2,  $1::int", ["a", "limit"]),
        ("SELECT $x$:a$x$, E'\\':a', \":a\" /* /* */ :a */ -- :a", None, []),
        ("SELECT a[1:n], a[i:n], a[f(1):n], a[name:n], a[: n], f(x:=y)", None, []),
        (
            "SELECT a[:i], a[:i:n], a[1 : :j], ARRAY[:i, :j]",
            "SELECT a[ $1], a[ $1:n], a[1 :  $2], ARRAY[ $1,  $2]",
            ["i", "j"],
        ),
        ("SELECT 1 LIMIT:n", "SELECT 1 LIMIT $1", ["n"]),
    ],
)
def test_only_real_parameters_are_numbered(sql, numbered, names):
    declared = number_parameters(sql)
    assert (declared.sql, [slot.name for slot in declared.slots]) == (numbered or sql, names)


@given(AWKWARD)
def test_nothing_inside_a_string_is_a_parameter(text):
    literal = "'" + text.replace("'", "''") + "'"
    assert declare(f"SELECT {literal}, :y", writes=False).sql == f"SELECT {literal},  $1"


@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=8).map(" ".join) | st.text())
def test_any_text_is_one_statement_or_is_refused(text):
    for check in (check_query, lambda sql: declare(sql, writes=False)):
        try:
            assert check(f"SELECT {text}").sql.startswith("SELECT")
        except SqlRefused as refusal:
            assert refusal.message


def test_arrays_and_rows_are_read_as_the_server_wrote_them(cluster):
    with psycopg.connect(cluster.url()) as connection:

        @given(st.lists(st.none() | AWKWARD, min_size=2))
        def check(items):
            sql = "SELECT %s::text[]::text, ROW(%s::text, %s::text[])::text"
            array, row = connection.execute(sql, [items, items[0], items]).fetchone()
            read_array = array_reader(str, ",")
            assert read_array(array) == items
            assert composite_reader([("a", str), ("b", read_array)])(row) == {"a": items[0], "b": items}

        check()


@given(st.text())
def test_any_url_is_refused_or_gives_a_fixed_login(text):
    url = f"postgresql://u@{text}/d"
    assert url_problem(url) or connection_options(url, "")["password"] == ""


def test_a_password_needs_tls_beyond_loopback():
    url = "postgresql://u@db.example.com/d"
    assert connection_options(url, "secret")["sslmode"] == "verify-full"
    assert connection_options(f"{url}?sslmode=require", "secret")["sslmode"] == "require"
    with pytest.raises(Misconfigured):
        connection_options(f"{url}?sslmode=prefer", "secret")


def test_a_cursor_expires(monkeypatch):
    call = SimpleNamespace(audience="someone", arguments={})
    call.arguments["cursor"] = cursor = cursors.seal(call, 7, b"d" * cursors.DIGEST_BYTES)
    assert (len(cursor), cursors.position_of(call).rows) == (cursors.CURSOR_LENGTH, 7)
    later = time.time() + cursors.CURSOR_SECONDS
    monkeypatch.setattr(cursors, "time", SimpleNamespace(time=lambda: later))
    with pytest.raises(ValidationFailed, match="expired"):
        cursors.position_of(call)


def test_a_table_that_a_plugin_reshaped_is_still_redacted():
    hidden = "[redacted]"
    value = {"tables": [{"columns": ["id", "pay"], "rows": [[1, 2], {"pay": 3}]}], "pay": 4}
    expected = {"tables": [{"columns": ["id", "pay"], "rows": [[1, hidden], {"pay": hidden}]}], "pay": hidden}
    assert redact_tables(value, ("pay",)) == (expected, {"pay"})
    for unclear in ("pay: 4", {"columns": ["id", "pay"], "rows": [[2]]}):
        with pytest.raises(UpstreamError):
            redact_tables(unclear, ("pay",))
