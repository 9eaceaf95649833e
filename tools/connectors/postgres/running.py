"""Runs one call in one transaction."""

import threading
import time
from contextlib import suppress
from math import inf

import psycopg
from psycopg.sql import quote

from tools.connectors.base import Call, SourceResult
from tools.connectors.postgres.connection import transactions
from tools.connectors.postgres.connection.failures import DatabaseDenied, Overtaken, failure_of
from tools.connectors.postgres.connection.pools import Pools
from tools.connectors.postgres.connection.session import OWN_SQL_SETTINGS, Session
from tools.connectors.postgres.connection.statements import Statement, own, own_sql
from tools.connectors.postgres.freshness import footprints
from tools.connectors.postgres.query.declared import Declared, Slot, declare
from tools.connectors.postgres.query.names import check_names
from tools.connectors.postgres.query.parameters import bind
from tools.connectors.postgres.query.queries import CheckedQuery, check_query
from tools.connectors.postgres.results import cursors
from tools.connectors.postgres.results.columns import columns_of
from tools.connectors.postgres.results.pages import RowPage
from tools.connectors.postgres.shapes import PostgresExecution, PostgresSource

READ_ATTEMPTS = 3
# No sweep can tell that a schema version has moved on, so entries must not stay for ever.
MAX_UNCHECKED_SECONDS = 86_400
# A row this far beyond the byte cap is stopped in the server, since libpq would have to hold all of it.
_ROW_SLACK_BYTES = 8 * 2**20
_FIRST_BATCH, _LARGEST_BATCH = 64, 4096


def run(pools: Pools, call: Call, cancelled: threading.Event) -> SourceResult:
    mode = PostgresExecution.of(call.target.tool).mode
    try:
        if mode == "write":
            return _write(pools, call)
        query = check_query(call.arguments["sql"]) if mode == "query" else None
        start = cursors.position_of(call)
        for _ in range(READ_ATTEMPTS - 1):
            with suppress(Overtaken):
                return _read(pools, call, cancelled, query, start)
        return _read(pools, call, cancelled, query, start)
    except psycopg.Error as error:
        raise failure_of(error, callers_sql=mode == "query", quote=not call.is_filtered) from None


def _write(pools: Pools, call: Call) -> SourceResult:
    with pools.borrow(call.target.context, call.deadline) as session:
        acting = transactions.begin(session, call)
        statement, page = _prepare(
            session, call, declare(PostgresExecution.of(call.target.tool).sql or "", writes=True), None
        )
        for row in session.rows(statement):
            page.add(row)
        value = page.of_write(session.affected)
        transactions.commit(session)
    return SourceResult(value, row_count=len(page.rows), truncated=page.truncated, source_time=acting.began)


def _read(
    pools: Pools, call: Call, cancelled: threading.Event, query: CheckedQuery | None, start: cursors.Position | None
) -> SourceResult:
    tool, source = call.target.tool, PostgresSource.of(call.target.source)
    is_volatile = query is not None and query.is_volatile
    proves = tool.cache.enabled and source.freshness == "exact"
    with pools.borrow(call.target.context, call.deadline, cancelled) as session:
        acting = transactions.begin(session, call)
        # A change since the pool's own test would be in this snapshot, and not in this session.
        if session.ask_aside(own("defaults")) != session.defaults:
            raise Overtaken
        hides_columns = query is not None and check_names(session, query, acting.search_path)
        scans = footprints.count_scans(session) if proves else None
        try:
            statement, page = _prepare(
                session,
                call,
                Declared(query.sql) if query else _declared_read(session, call),
                start,
                is_volatile=is_volatile,
            )
            _fetch(session, statement, page, callers_sql=query is not None)
        except (psycopg.errors.UndefinedColumn, psycopg.errors.InsufficientPrivilege):
            # PostgreSQL's two messages, and its hints, would tell which hidden columns exist.
            if not hides_columns:
                raise
            raise DatabaseDenied(
                "The SQL uses a column that does not exist, or that you may not read.",
                "Name only columns that the schema tool lists, and do not use *.",
            ) from None
        footprint = footprints.footprint_of(session, scans, tool, statement)
    value = page.of_read()
    return SourceResult(
        value,
        row_count=len(page.rows),
        truncated=page.truncated,
        source_time=acting.began,
        proof=footprint.proof,
        max_age=min(
            source.max_age_seconds if proves else MAX_UNCHECKED_SECONDS,
            cursors.MAX_PAGE_SECONDS if page.truncated else inf,
            start.expires_at - time.time() if start else inf,
        ),
        unstorable="volatile_sql" if is_volatile else footprint.unstorable,
    )


def _declared_read(session: Session, call: Call) -> Declared:
    execution = PostgresExecution.of(call.target.tool)
    if execution.mode == "read":
        return declare(execution.sql or "", writes=False)
    session.run(*OWN_SQL_SETTINGS)
    return Declared(own_sql("schema"), (Slot("search"),))


def _prepare(
    session: Session, call: Call, declared: Declared, start: cursors.Position | None, *, is_volatile: bool = False
) -> tuple[Statement, RowPage]:
    statement, description = bind(session, declared, call.arguments)
    columns = columns_of(session, description, redacting=bool(call.target.context.redactions))
    page = RowPage(call, columns, start, is_volatile=is_volatile)
    session.allow_rows_of(_largest_row(page))
    return statement, page


def _largest_row(page: RowPage) -> int:
    return 2 * page.max_bytes + _ROW_SLACK_BYTES


def _fetch(session: Session, statement: Statement, page: RowPage, *, callers_sql: bool) -> None:
    """Through a cursor, which can stop early and leave the transaction, with its locks, alive.

    A caller's SQL is planned and run behind a shield. Its rows are then fetched from the cursor's own store.
    """
    # A row that is too large comes as NULLs. OFFSET keeps that test apart from the statement's own conditions.
    guarded = f"""SELECT small.* FROM (SELECT * FROM ({statement.sql}\n) statement OFFSET 0) result LEFT JOIN LATERAL (
        SELECT true, result.*
        WHERE pg_catalog.octet_length(ROW(result.*)::pg_catalog.text) OPERATOR(pg_catalog.<) {_largest_row(page)}
        OFFSET 0) small ON true"""
    if callers_sql:
        session.run(*_shielded(f"DECLARE page SCROLL CURSOR FOR WITH kept AS MATERIALIZED ({guarded}) TABLE kept"))
    else:
        session.run(statement._replace(sql=f"DECLARE page NO SCROLL CURSOR FOR {guarded}"))
    fetched, batch = 0, _FIRST_BATCH
    while count := min(batch, page.wanted):
        session.check_wanted()
        if callers_sql:
            session.run(*_shielded(f"MOVE {count} IN page"), f"MOVE ABSOLUTE {fetched} IN page")
        for row in session.rows(Statement(f"FETCH {count} FROM page")):
            if row[0]:
                page.add(row[1:])
            else:
                page.truncated = True
        if session.affected != count:
            return
        fetched, batch = fetched + count, min(4 * batch, _LARGEST_BATCH)


def _shielded(command: str) -> tuple[str, str]:
    return f"SET LOCAL toolplane.command = {quote(command)}", own_sql("shielded")
