"""`source check` for PostgreSQL."""

from collections.abc import Iterator
from time import monotonic
from typing import Any

import psycopg
from django.db import connection as control

from tools.access.context import ExecutionContext
from tools.connectors.base import Finding
from tools.connectors.postgres.connection.failures import failure_of
from tools.connectors.postgres.connection.pools import ConnectionFailed, Pools
from tools.connectors.postgres.connection.session import Session
from tools.connectors.postgres.connection.statements import own
from tools.connectors.postgres.freshness import proofs
from tools.connectors.postgres.shapes import PostgresSource
from tools.control.database import borrowed
from tools.errors import GatewayError

INSPECT_SECONDS = 20
_MAX_NAMES = 20


def inspect(pools: Pools, name: str, source: PostgresSource, context: ExecutionContext) -> list[Finding]:
    try:
        with pools.borrow(context, monotonic() + INSPECT_SECONDS) as session:
            survey = session.ask_alone(own("survey"))
            return [
                Finding("ok", "connection", f"PostgreSQL {survey['version']}, as {survey['login']}."),
                *_roles(session, source, survey),
                *_freshness(session, name, source, survey),
                *_unseen_changes(session, source, survey),
            ]
    except ConnectionFailed as error:
        return [Finding("error", "connection", error.detail)]
    except psycopg.Error as error:
        return [Finding("error", "connection", failure_of(error, callers_sql=False, quote=True).message)]
    except GatewayError as error:
        return [Finding("error", "connection", error.message)]


def _roles(session: Session, source: PostgresSource, survey: dict[str, Any]) -> Iterator[Finding]:
    template = source.identity.role
    varies = template is not None and "{" in template
    acting = survey["roles"] if varies else [template or survey["login"]]
    if not varies and acting[0] not in survey["roles"]:
        yield Finding("error", "roles", f"The login role cannot act as {template}.")
        return
    escapes = session.ask_alone(own("escapes", acting)) or {}
    refused = bool(source.identity.templates)
    for role, reason in escapes.items():
        effect = "Calls as this role are refused." if refused else "Every caller acts as this role."
        message = f"{role} escapes row-level security: {reason}. {effect}"
        yield Finding("error" if refused and not varies else "warning", "roles", message)
    if not escapes:
        yield Finding("ok", "roles", f"Row-level security applies to {_listed(acting)}.")
    if views := survey["unboundViews"]:
        yield Finding("warning", "views", f"These read their tables past row-level security: {_listed(views)}.")


def _freshness(session: Session, name: str, source: PostgresSource, survey: dict[str, Any]) -> Iterator[Finding]:
    if source.freshness == "ttl":
        yield Finding("ok", "freshness", "It is ttl: results are reused until they expire, whatever is written.")
        return
    if proofs.read_moment(session).is_standby:
        yield Finding("warning", "freshness", "The server is a standby, so calls bypass the cache. Set freshness: ttl.")
        return
    track = f"`toolplane source track {name}`"
    if not proofs.is_installed(session):
        yield Finding("warning", "tracking", f"Not installed: any commit in the cluster ends every entry. See {track}.")
    elif untracked := session.ask_alone(own("footprint", survey["tables"]))["untracked"]:
        advice = f"Any commit ends the entries that read them. {track} adds new tables."
        yield Finding("warning", "tracking", f"Untracked: {_listed(untracked)}. {advice}")
    else:
        yield Finding("ok", "tracking", f"All {len(survey['tables'])} tables are tracked.")
    if _control_started() == survey["started"]:
        yield Finding(
            "warning",
            "control database",
            "It shares this cluster, so the gateway's own commits keep untracked entries cold.",
        )


def _unseen_changes(session: Session, source: PostgresSource, survey: dict[str, Any]) -> Iterator[Finding]:
    exact = source.freshness == "exact"
    bypassed = "Calls that read it bypass the cache."
    for subject in session.ask_alone(own("clocks", survey["secured"], survey["views"], [])) or ():
        effect = bypassed if exact else "Results can lag by their TTL."
        if exact and subject.startswith("view"):
            effect += " A tool that sets ttlSeconds is cached, and can lag by that long."
        yield Finding("warning", "clock", f"The {subject} depends on the clock or on chance. {effect}")
    for table in survey["foreign"] if exact else ():
        yield Finding("warning", "foreign tables", f"{table} changes with no commit here. {bypassed}")


def _control_started() -> Any:
    if control.vendor != "postgresql":
        return None
    with borrowed(), control.cursor() as cursor:
        cursor.execute("SELECT extract(epoch FROM pg_postmaster_start_time())")
        return cursor.fetchone()[0]


def _listed(names: list[str]) -> str:
    more = len(names) - _MAX_NAMES
    return ", ".join(names[:_MAX_NAMES]) + (f" and {more} more" if more > 0 else "")
