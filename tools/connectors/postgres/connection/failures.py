"""PostgreSQL's errors as the gateway's."""

import psycopg

from tools.errors import (
    AuthorizationDenied,
    Conflict,
    GatewayError,
    Misconfigured,
    UpstreamError,
    UpstreamRefused,
    UpstreamTimeout,
    UpstreamUnreachable,
    ValidationFailed,
)

_CORRECT = "Correct the SQL and send it again."
# Classes of SQLSTATE that no change to the call can cure: logins, resources, files, broken routines and the like.
_SERVER_FAULTS = ("24", "26", "28", "2F", "34", "39", "3B", "3D", "53", "58", "72", "F0", "HV", "XX")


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


class CommitUnknown(UpstreamUnreachable):
    def __init__(self) -> None:
        super().__init__(
            "The database did not answer the commit, so the write may or may not have happened.",
            "Do not repeat the write before checking whether it happened.",
        )


def failure_of(error: psycopg.Error, *, callers_sql: bool, quote: bool) -> GatewayError:
    """A message can hold values from rows, so it is given only with `quote`. DETAIL and CONTEXT never are."""
    code = error.sqlstate or "08"
    # The author of a RAISE chose its words for the caller, and may have chosen any code.
    is_raised = error.diag.source_function == "exec_stmt_raise"
    # PostgreSQL's own hints are about the SQL, and can name columns that only its author knows of.
    words = [error.diag.message_primary, error.diag.message_hint if callers_sql or is_raised else None] if quote else []
    said = ". ".join(each[:1000].rstrip(".") for each in words if each) or type(error).__name__
    message = f"PostgreSQL reported: {said} (SQLSTATE {code})."
    if code == "42501":
        return DatabaseDenied(message)
    match code[:2]:
        case "40":
            return Conflict(message, "Nothing was changed. Call again.")
        case "23":
            return Conflict(message)
        case "21" | "22" | "44":
            return ValidationFailed(message, _CORRECT if callers_sql else "Correct the arguments.")
        case _ if is_raised:
            return UpstreamRefused(message)
        case "57" if code == "57014":
            return UpstreamTimeout("The statement ran out of time, and was cancelled.")
        case "55" if code == "55P03":
            return UpstreamTimeout("The statement waited too long for a lock.")
        case "08" | "57":
            return UpstreamUnreachable("The connection to the database was lost.")
        case "0A" | "25" | "2D" | "3F" | "42" | "54":
            return SqlRefused(message) if callers_sql else Misconfigured(message)
        case kind if kind in _SERVER_FAULTS:
            return UpstreamError(message)
    return UpstreamRefused(message)
