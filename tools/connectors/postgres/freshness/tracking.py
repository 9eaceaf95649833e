"""Installs, prunes and removes the log of which tables each transaction wrote."""

import logging
from contextlib import closing
from functools import partial
from time import monotonic

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from tools.access.grants import source_context
from tools.connectors.base import Tracking
from tools.connectors.postgres.connection.pools import Pools
from tools.connectors.postgres.connection.statements import Statement, own_sql
from tools.connectors.postgres.connection.urls import database_of, login_of
from tools.connectors.postgres.freshness import proofs
from tools.connectors.postgres.shapes import PostgresSource
from tools.errors import GatewayError, UpstreamError, ValidationFailed
from tools.manifests.kinds import PRODUCTION, SourceSpec

# An entry that is older than the log falls back to the untracked test.
MAX_KEEP_SECONDS = 3600
PRUNE_SECONDS = 30
DUMP_NOTE = "A role that runs pg_dump and is not a superuser now needs pg_read_all_data."
logger = logging.getLogger(__name__)
# Writers queue behind a statement that waits for their table, so it must not wait long.
_SCRIPT = """BEGIN;
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL lock_timeout = '5s';
SET LOCAL client_min_messages = warning;

{}
COMMIT;
"""
_GRANTS = sql.SQL("""
GRANT USAGE ON SCHEMA toolplane_tracking TO {login};
GRANT EXECUTE ON FUNCTION toolplane_tracking.seal, toolplane_tracking.unchanged, toolplane_tracking.prune TO {login};
""")


def tracking_of(source: SourceSpec, environment: str) -> Tracking:
    if environment != PRODUCTION and environment not in source.environments:
        raise ValidationFailed(f"The source has no environment {environment}.")
    url = source_context(source, environment).target
    return Tracking(track_script(url), untrack_script(), DUMP_NOTE, partial(run_as_admin, source_url=url))


def track_script(url: str) -> str:
    """Safe to repeat, which is how new tables are added."""
    return _SCRIPT.format(
        f"-- {DUMP_NOTE}\n" + own_sql("track") + _GRANTS.format(login=sql.Identifier(login_of(url))).as_string()
    )


def untrack_script() -> str:
    return _SCRIPT.format(own_sql("untrack"))


def run_as_admin(admin_url: str, script: str, source_url: str) -> None:
    """The URL is the operator's own, so libpq's usual files and variables apply to it."""
    try:
        conninfo_to_dict(admin_url)
    except psycopg.Error:
        raise ValidationFailed("The administrator's URL is not a valid PostgreSQL URL.") from None
    try:
        with psycopg.connect(admin_url, autocommit=True, connect_timeout=10) as connection:
            if connection.info.dbname != database_of(source_url):
                raise ValidationFailed(
                    f"The administrator's URL names the database {connection.info.dbname}, "
                    f"and the source's is {database_of(source_url)}.",
                    "If a pooler renames the database, run the SQL from --print instead.",
                )
            connection.execute(script.encode())
    except psycopg.Error as error:
        said = error.diag.message_primary or " ".join(str(error).split())
        raise UpstreamError(f"Nothing was changed: {said}.", error.diag.message_hint) from None


def prune_log(name: str, source: PostgresSource) -> None:
    """An environment that fails is left for the next turn."""
    for environment in (PRODUCTION, *source.environments):
        try:
            _prune(source, environment)
        except (psycopg.Error, GatewayError) as error:
            logger.warning("The tracking log of %s was not pruned: %s", name, type(error).__name__)


def _prune(source: PostgresSource, environment: str) -> None:
    keep = b"%d" % min(source.max_age_seconds, MAX_KEEP_SECONDS)
    with closing(Pools()) as pools, pools.borrow(source_context(source, environment), monotonic() + 2) as session:
        if proofs.is_installed(session) and not proofs.read_moment(session).is_standby:
            session.deadline = monotonic() + PRUNE_SECONDS
            prune = Statement("SELECT toolplane_tracking.prune($1)", (keep,))
            session.run("BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE", prune, "COMMIT")
