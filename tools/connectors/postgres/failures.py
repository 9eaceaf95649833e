"""PostgreSQL's errors as the gateway's."""

import psycopg

from tools.errors import (
    AuthorizationDenied,
    Conflict,
    GatewayError,
    Misconfigured,
    UpstreamError,
    UpstreamTimeout,
    UpstreamUnreachable,
    ValidationFailed,
)

_CORRECT = "Correct the SQL and send it again."


class DatabaseDenied(AuthorizationDenied):
    """The call was tried, so MCP callers get a result that says what happened."""

    is_refusal = False


class SqlRefused(ValidationFailed):
    """The message says what to change."""

    suggestion = _CORRECT


class Overtaken(UpstreamUnreachable):
    """What the statement uses was made or rewritten after its snapshot, in which such a table looks empty."""

    def __init__(self) -> None:
        super().__init__("The tables kept being replaced while they were read.", "Call again.")


def failure_of(error: psycopg.Error, *, callers_sql: bool, quote: bool) -> GatewayError:
    """A message can hold values from rows, so it is given only with `quote`. DETAIL and CONTEXT never are."""
    code = error.sqlstate or "08"
    words = [error.diag.message_primary, error.diag.message_hint if callers_sql else None] if quote else []
    said = ". ".join(filter(None, words))[:1000].rstrip(".") or type(error).__name__
    message = f"PostgreSQL reported: {said} (SQLSTATE {code})."
    if code == "57014":
        return UpstreamTimeout("The statement ran out of time, and was cancelled.")
    if code == "55P03":
        return UpstreamTimeout("The statement waited too long for a lock.")
    if code == "42501":
        return DatabaseDenied(message)
    match code[:2]:
        case "08" | "57":
            return UpstreamUnreachable("The connection to the database was lost.")
        case "40":
            return Conflict(message, "Nothing was changed. Call again.")
        case "23":
            return Conflict(message)
        case "21" | "22" | "44" | "P0":
            return ValidationFailed(message, _CORRECT if callers_sql else "Correct the arguments.")
        case "0A" | "25" | "3F" | "42" | "54":
            return SqlRefused(message) if callers_sql else Misconfigured(message)
    return UpstreamError(message)
