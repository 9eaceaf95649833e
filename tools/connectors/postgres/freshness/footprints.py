"""Finds what a transaction has read, through views, functions and policies, and whether a check can vouch for it."""

from typing import Any, NamedTuple

from tools.connectors.postgres.connection.failures import Overtaken
from tools.connectors.postgres.connection.session import Session
from tools.connectors.postgres.connection.statements import Statement, own
from tools.connectors.postgres.freshness import proofs
from tools.connectors.postgres.query.queries import names_a_moving_time
from tools.connectors.postgres.shapes import PostgresExecution
from tools.manifests.kinds import ToolSpec

# By the id of a table or an index.
Scans = dict[str, int]


class Footprint(NamedTuple):
    proof: bytes | None = None
    unstorable: str | None = None


def count_scans(session: Session) -> Scans:
    """The counters still hold the scans of the connection's earlier transactions."""
    return session.ask_aside(own("scans")) or {}


def footprint_of(session: Session, scans_before: Scans | None, tool: ToolSpec, statement: Statement) -> Footprint:
    """After the statement. With no `scans_before`, no proof is wanted."""
    reads_schema = PostgresExecution.of(tool).mode == "schema"
    locked = session.ask_aside(own("locks")) or []
    # A caught exception gives its locks back, and leaves its scans counted.
    scans = {} if scans_before is None else count_scans(session).items() - scans_before.items()
    # The log's record of DDL covers the catalogs, as far as a schema tool reads them.
    read = session.ask_aside(own("footprint", [] if reads_schema else [*locked, *(int(id) for id, _ in scans)]))
    if read["overtaken"]:
        raise Overtaken
    if scans_before is None:
        return Footprint()
    moment = proofs.read_moment(session)
    if moment.is_standby:
        return Footprint(unstorable="standby")
    if read["outside"]:
        return Footprint(unstorable=read["outside"])
    if reason := _clock_reason(session, read, tool, statement):
        return Footprint(unstorable=reason)
    if read["untracked"] is None and proofs.is_installed(session):
        return Footprint(proofs.prove(session, moment, read["tables"], reads_schema=reads_schema).encode())
    return Footprint(proofs.Proof(moment).encode())


def _clock_reason(session: Session, read: dict[str, Any], tool: ToolSpec, statement: Statement) -> str | None:
    """A tool's own TTL says how far its result may lag the clock. No TTL extends what a policy grants."""
    tables: list[int] = read["secured"] or []
    views: list[int] = []
    texts: list[str] = []
    if not tool.cache.ttl_seconds:
        if any(names_a_moving_time(value.decode()) for value in statement.values if value):
            return "volatile_sql"
        # A caller's own SQL has been judged by the parser, and a schema tool's is ours.
        views, texts = read["views"] or [], [statement.sql] if PostgresExecution.of(tool).mode == "read" else []
    if subjects := (tables or views or texts) and session.ask_aside(own("clocks", tables, views, texts)):
        return "clock_policy" if any(subject.startswith("policy") for subject in subjects) else "volatile_sql"
    return None
