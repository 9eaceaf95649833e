"""One connection. It uses psycopg's libpq layer, where every wait can have a deadline and rows arrive one at a time."""

import select
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from math import ceil
from time import monotonic
from typing import Any

import psycopg
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from tools.connectors.postgres.connection.failures import CommitUnknown
from tools.connectors.postgres.connection.statements import Statement
from tools.errors import Cancelled, Misconfigured, UpstreamError, UpstreamTimeout
from tools.values import jsonvalue

OLDEST_VERSION = 15
MAX_CONNECT_SECONDS = 10
# libpq takes in a whole row or error, whatever its size, and keeps that much memory until the connection closes.
MAX_MESSAGE_BYTES = 16 * 2**20
# How soon a wait notices its cancellation.
_SLICE_SECONDS = 0.05
# Advisory locks outlive a transaction.
UNLOCK = "SELECT pg_catalog.pg_advisory_unlock_all()"
BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# For the connector's own SQL: no name in it may resolve to a user's object, and it is too short to gain from JIT.
OWN_SQL_SETTINGS = ("SET LOCAL search_path = pg_catalog, pg_temp", "SET LOCAL jit = off")
_STEP_ASIDE = ("SAVEPOINT aside", *OWN_SQL_SETTINGS)
_STEP_BACK = ("ROLLBACK TO aside", "RELEASE aside")

Row = tuple[bytes | None, ...]


class Session:
    """Used by one thread at a time, which sets `deadline` and `cancelled`. Server errors are psycopg's."""

    def __init__(self, options: Mapping[str, Any], deadline: float) -> None:
        self.deadline, self.cancelled = deadline, threading.Event()
        self._max_bytes, self.is_closed = MAX_MESSAGE_BYTES, False
        seconds = max(2, min(MAX_CONNECT_SECONDS, ceil(deadline - monotonic())))
        self._connection = psycopg.connect(autocommit=True, connect_timeout=seconds, **options)
        self._pg = self._connection.pgconn
        self._prepared: dict[str, bytes] = {}
        self.affected: int | None = None
        # The pool's digest of the database's and the login's settings, as this session took them.
        self.defaults: str | None = None
        try:
            if self.version < OLDEST_VERSION:
                raise Misconfigured(f"The source needs PostgreSQL {OLDEST_VERSION} or later.")
            # A pooler announces a process id of its own making, and may move us away from a named statement.
            self._is_direct = self.run("SELECT pg_catalog.pg_backend_pid()")[0].get_value(0, 0) == (
                b"%d" % self._pg.backend_pid
            )
        except BaseException:
            self.close()
            raise

    @property
    def version(self) -> int:
        return self._pg.server_version // 10_000

    @property
    def is_idle(self) -> bool:
        """An idle connection has nothing to read, unless the server has hung up."""
        return self._pg.transaction_status == TransactionStatus.IDLE and not self._poll(select.POLLIN, 0)

    def check_wanted(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled

    def allow_rows_of(self, size: int) -> None:
        self._max_bytes = max(MAX_MESSAGE_BYTES, size)

    def run(self, *statements: Statement | str) -> list[PGresult]:
        """All in one round trip, with one result each."""
        return [self._check(result) for result in self._exchange(statements)]

    def commit(self, *cleaning: str) -> None:
        """In one round trip, so that behind a pooler the cleaning reaches the same session. Only COMMIT can fail it."""
        try:
            results = self._exchange(("COMMIT", *cleaning))
        except (psycopg.Error, UpstreamTimeout):
            raise CommitUnknown from None
        if any(result.status == ExecStatus.FATAL_ERROR for result in results):
            self.close()
        # After an ERROR, the transaction was rolled back. A session can be ended on either side of its commit.
        severity = results[0].error_field(DiagnosticField.SEVERITY_NONLOCALIZED)
        if results[0].status != ExecStatus.COMMAND_OK and severity != b"ERROR":
            raise CommitUnknown
        self._check(results[0])

    def ask(self, *statements: Statement | str) -> Any:
        """The JSON that the last statement gives."""
        return _json_of(self.run(*statements)[-1])

    def ask_aside(self, *statements: Statement | str) -> Any:
        """Within a transaction, out of reach of its search path, and leaving no lock or setting in it."""
        return _json_of(self.run(*_STEP_ASIDE, *statements, *_STEP_BACK)[-1 - len(_STEP_BACK)])

    def ask_alone(self, *statements: Statement | str) -> Any:
        """The same in a transaction of its own."""
        return _json_of(self.run(BEGIN_READ, *OWN_SQL_SETTINGS, *statements, "ROLLBACK")[-2])

    def describe(self, statement: Statement) -> PGresult:
        """The types of its parameters and columns. The server refuses more than one statement."""
        self._pg.send_prepare(b"", statement.sql.encode(), statement.types or None)
        self._check(*self._results())
        self._pg.send_describe_prepared(b"")
        return self._check(*self._results())

    def rows(self, statement: Statement) -> Iterator[Row]:
        """Must be read to its end. `affected` then holds the command's row count.

        libpq keeps single-row mode for the first statement of the next `run`, which must therefore give no rows.
        """
        self._pg.send_query_params(statement.sql.encode(), statement.values, statement.types or None)
        self._pg.set_single_row_mode()
        for result in self._results():
            if result.status == ExecStatus.SINGLE_TUPLE:
                row = tuple(result.get_value(0, column) for column in range(result.nfields))
                self._check_size(row)
                yield row
        self.affected = self._check(result).command_tuples

    def roll_back(self) -> None:
        self._max_bytes = MAX_MESSAGE_BYTES
        if self._pg.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            self.deadline, self.cancelled = monotonic() + 1, threading.Event()
            with suppress(psycopg.Error, UpstreamTimeout):
                self.run("ROLLBACK", UNLOCK)

    def close(self) -> None:
        """A server goes on working for a client that has left, so it is told to stop."""
        if self._pg.transaction_status == TransactionStatus.ACTIVE:
            with suppress(psycopg.Error):
                self._connection.cancel_safe(timeout=1)
        self._connection.close()
        self.is_closed = True

    def _exchange(self, statements: Iterable[Statement | str]) -> list[PGresult]:
        """The results, which end with the first error."""
        pg = self._pg
        # For each result to come, the statement that it prepares, if it does.
        expected: list[tuple[str, bytes] | None] = []
        pg.enter_pipeline_mode()
        for each in statements:
            sql, values, types, recurs = Statement(each) if isinstance(each, str) else each
            if recurs and self._is_direct:
                if (name := self._prepared.get(sql)) is None:
                    name = b"toolplane_%x" % hash(sql)
                    pg.send_prepare(name, sql.encode())
                    expected.append((sql, name))
                pg.send_query_prepared(name, values)
            else:
                pg.send_query_params(sql.encode(), values, types or None)
            expected.append(None)
        pg.pipeline_sync()
        results = [result for _ in expected for result in self._results()]
        self._next_result()
        pg.exit_pipeline_mode()
        answers: list[PGresult] = []
        # A connection that breaks gives fewer results, the last of them an error.
        for prepared, result in zip(expected, results, strict=True):
            if result.status == ExecStatus.FATAL_ERROR:
                return [*answers, result]
            if prepared:
                self._prepared[prepared[0]] = prepared[1]
            else:
                answers.append(result)
        return answers

    def _results(self) -> Iterator[PGresult]:
        while (result := self._next_result()) is not None:
            yield result

    def _next_result(self) -> PGresult | None:
        pg = self._pg
        while (sending := pg.flush()) or pg.is_busy():
            self.check_wanted()
            if (left := self.deadline - monotonic()) <= 0:
                raise UpstreamTimeout
            if self._poll(select.POLLIN | select.POLLOUT * sending, min(left, _SLICE_SECONDS)):
                pg.consume_input()
        return pg.get_result()

    def _check(self, result: PGresult, *_: PGresult) -> PGresult:
        if result.status == ExecStatus.FATAL_ERROR:
            self._check_size([result.error_message])
            raise psycopg.errors.error_from_result(result)
        return result

    def _check_size(self, parts: Iterable[bytes | None]) -> None:
        if sum(map(len, filter(None, parts))) > self._max_bytes:
            self.close()
            raise UpstreamError(
                f"The database sent a row or an error of more than {self._max_bytes:,} bytes. Nothing was changed.",
                "Use shorter values.",
            )

    def _poll(self, events: int, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._pg.socket, events)
        return bool(poll.poll(seconds * 1000))


def _json_of(result: PGresult) -> Any:
    return jsonvalue.decode((result.ntuples and result.get_value(0, 0)) or b"null")
