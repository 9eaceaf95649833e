"""Turns what the SDK raises into the gateway's errors."""

from mcp import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError
from mcp_types import INVALID_PARAMS

from tools.connectors.http import refusals
from tools.connectors.mcp.wire import Operation
from tools.connectors.reported import UNQUOTED, Quoting, refusal
from tools.errors import GatewayError, UpstreamError, UpstreamTimeout, ValidationFailed
from tools.http.transport import ConnectionFailed

# A missing client capability, and a request that the user open a URL.
_NEEDS_INPUT = (-32021, -32042)
# JSON-RPC's own codes, which the SDK also uses for replies that it cannot read. Any other is the server's refusal.
_PROTOCOL_FAULTS = (-32700, -32600, -32601, -32603)


class InputRequired(UpstreamError):
    name = "INPUT_REQUIRED"
    suggestion = "Give the tool all that it needs in its arguments."

    def __init__(self) -> None:
        super().__init__("The tool asked for more input from its client, which the gateway does not relay.")


class SessionRefused(UpstreamError):
    """The server turned down the session or its protocol version. A new session may fare better."""


class SessionForgotten(SessionRefused):
    """The server no longer knows the session, so it did not run the request."""


def translate(error: Exception, seen: Operation, quoting: Quoting = UNQUOTED) -> GatewayError:
    """The SDK's own messages quote payloads, so only a server's own words are passed on."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if seen.received > seen.max_bytes:
        return UpstreamError(f"The reply is larger than {seen.max_bytes:,} bytes.", "Ask for less.")
    if isinstance(error, SessionNotFoundError):
        return SessionForgotten("The source does not keep the sessions that it opens.")
    if isinstance(error, MCPError) and error.code == INVALID_PARAMS:
        return ValidationFailed(
            "The source refused the arguments." + quoting.said(error.message), "Check the arguments."
        )
    if isinstance(error, MCPError) and error.code in _NEEDS_INPUT:
        return InputRequired()
    if seen.refusal and seen.status in (400, 404):
        return SessionRefused(refusals.failure(seen.refusal, quoting).message)
    if seen.refusal:
        return refusals.failure(seen.refusal, quoting)
    if isinstance(error, TimeoutError | RequestTimeoutError):
        return UpstreamTimeout()
    if isinstance(error, ConnectionClosedError):
        return ConnectionFailed(
            "The connection to the source broke." if seen.status else "The source cannot be reached."
        )
    if isinstance(error, MCPError) and error.code not in _PROTOCOL_FAULTS:
        return refusal(error.message, quoting)
    if isinstance(error, MCPError):
        return UpstreamError(f"The exchange with the source failed with the JSON-RPC error {error.code}.")
    return UpstreamError("The source's reply is not valid MCP.")
