"""A call's transaction, as the caller's database role and settings. All of it is local, so nothing is inherited."""

from time import monotonic
from typing import NamedTuple

import psycopg

from tools.connectors.base import Call
from tools.connectors.postgres.connection.failures import DatabaseDenied
from tools.connectors.postgres.connection.session import BEGIN_READ, UNLOCK, Session
from tools.connectors.postgres.connection.statements import Statement, own

LOCK_TIMEOUT_MS = 5000
_FIXED_SETTINGS = {
    # The text of values, and the meaning of quotes, which must be the one that our parser gives them.
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "iso_8601",
    "TimeZone": "UTC",
    "bytea_output": "hex",
    "extra_float_digits": "1",
    "standard_conforming_strings": "on",
    "row_security": "on",
    # Nobody reads notices, and they would count against the size of a result.
    "client_min_messages": "error",
}
_READ_SETTINGS = {
    # A parallel worker's locks are its own, so the tables that it read could not be listed.
    "max_parallel_workers_per_gather": "0",
    # Each page repeats the scan, which should begin in the same place.
    "synchronize_seqscans": "off",
}
# A write's own SQL may have left these in the session. Behind a pooler, the default encoding is not ours.
_RESET = ("RESET ALL", "SET NAMES 'UTF8'", "RESET ROLE", "CLOSE ALL", "DISCARD TEMP", "DISCARD SEQUENCES")
_WHO = Statement(
    "SELECT pg_catalog.json_build_array(current_user, pg_catalog.current_schemas(true), pg_catalog.now())", recurs=True
)


class Acting(NamedTuple):
    role: str
    search_path: list[str]
    began: str


def begin(session: Session, call: Call) -> Acting:
    context, source, writes = call.target.context, call.target.source, call.target.tool.writes
    left = max(1, int((call.deadline - monotonic()) * 1000))
    timeouts = {
        "statement_timeout": left,
        "lock_timeout": min(left, LOCK_TIMEOUT_MS),
        "idle_in_transaction_session_timeout": left + LOCK_TIMEOUT_MS,
    }
    settings = [*(_FIXED_SETTINGS | ({} if writes else _READ_SETTINGS) | timeouts).items(), *context.settings]
    if context.database_role is not None:
        settings.append(("role", context.database_role))
    try:
        # A cached plan can hold the last caller's value of a function that is wrongly marked IMMUTABLE.
        acting = Acting(
            *session.ask(
                "BEGIN READ WRITE" if writes else BEGIN_READ,
                "DISCARD PLANS",
                own("settings", settings),
                _WHO,
            )
        )
    except (psycopg.errors.InvalidParameterValue, psycopg.errors.InsufficientPrivilege) as error:
        raise DatabaseDenied(f"The database refused the caller's identity: {error.diag.message_primary}.") from None
    # The name `none` selects the login role, and a long name is cut short.
    if context.database_role not in (None, acting.role):
        raise DatabaseDenied(f"The database has no role {context.database_role!r} for the gateway to act as.")
    if source and source.identity.templates and (escapes := session.ask_aside(own("escapes", [acting.role]))):
        raise DatabaseDenied(
            f"The database role {acting.role} escapes row-level security: {escapes[acting.role]}.",
            "The operator must give callers a role to which the policies apply.",
        )
    return acting


def commit(session: Session) -> None:
    session.commit(*_RESET, UNLOCK)
