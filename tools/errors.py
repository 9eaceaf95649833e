"""Every refusal and failure that a caller can see. Messages reach the caller, never a log or an audit record."""

from typing import Any

from tools.upstream import Upstream


class GatewayError(Exception):
    name = "INTERNAL_ERROR"
    status = 500
    suggestion = "Give the request id to the gateway's operator."
    retry_after: float | None = None
    # The gateway turned the request away, as opposed to a call that was tried and failed.
    is_refusal = False
    # An upstream MCP server's own error result, encoded, for MCP callers to receive as it is.
    mcp_result: bytes | None = None
    upstream: Upstream | None = None

    def __init__(self, message: str, suggestion: str | None = None, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.message = message
        if suggestion is not None:
            self.suggestion = suggestion
        if retry_after is not None:
            self.retry_after = retry_after

    def body(self) -> dict[str, Any]:
        body = {"error": self.name, "message": self.message, "suggestion": self.suggestion, "code": self.status}
        return body | {"upstream": self.upstream} if self.upstream else body

    @property
    def may_commit_later(self) -> bool:
        """Whether a write that ended so could still take effect at the source."""
        return self.status >= 499


class ValidationFailed(GatewayError):
    name, status = "VALIDATION_FAILED", 400
    suggestion = "Correct the input and send it again."


class AuthenticationFailed(GatewayError):
    name, status = "AUTHENTICATION_FAILED", 401
    is_refusal = True
    suggestion = "Send a valid token as `Authorization: Bearer TOKEN`."


class AuthorizationDenied(GatewayError):
    name, status = "AUTHORIZATION_DENIED", 403
    is_refusal = True
    suggestion = "Ask the gateway's operator for access."


class NotFound(GatewayError):
    name, status = "RESOURCE_NOT_FOUND", 404
    suggestion = "Check the name."


class ToolNotFound(NotFound):
    """One text for a missing tool and a forbidden one, so that the two cannot be told apart."""

    is_refusal = True

    def __init__(self) -> None:
        super().__init__("There is no such tool.", "List the tools to see which ones you may call.")


class MethodNotAllowed(GatewayError):
    name, status = "METHOD_NOT_ALLOWED", 405
    is_refusal = True
    suggestion = "Use a method from the Allow header."


class Conflict(GatewayError):
    name, status = "CONFLICT", 409
    suggestion = "Look at the current state, then try again."


class ResultWithheld(Conflict):
    """Not the 401 or 503 behind it, on which clients send a request again."""

    name = "RESULT_WITHHELD"
    suggestion = "Do not repeat the write before checking whether it happened."

    @classmethod
    def after(cls, cause: GatewayError) -> "ResultWithheld":
        return cls(f"The write was sent, but its outcome cannot be given ({cause.name}).")


class OutcomeUnknown(ResultWithheld):
    may_commit_later = True

    def __init__(self, why: str) -> None:
        super().__init__(f"The write was sent, but whether it happened is not known. {why}")


class RequestTimeout(GatewayError):
    name, status = "REQUEST_TIMEOUT", 408
    is_refusal = True
    suggestion = "Send the request again."


class TooLarge(GatewayError):
    name, status = "PAYLOAD_TOO_LARGE", 413
    is_refusal = True
    suggestion = "Send less."


class RateLimited(GatewayError):
    name, status, retry_after = "RATE_LIMITED", 429, 1.0
    is_refusal = True
    suggestion = "Wait, then try again."


class UpstreamRateLimited(RateLimited):
    is_refusal = False


class Cancelled(GatewayError):
    name, status = "CANCELLED", 499

    def __init__(self) -> None:
        super().__init__("The call was cancelled.", "Call again.")


class UpstreamError(GatewayError):
    """The source answered, but not with something that can be returned."""

    name, status = "UPSTREAM_ERROR", 502


class UpstreamRefused(GatewayError):
    """The source understood the call and turned it down. The message holds its reason, where that may be shown."""

    name, status = "UPSTREAM_REFUSED", 422
    suggestion = "Read the source's reason, and change the call or give up."


class UpstreamForbidden(UpstreamRefused):
    status = 403


class Misconfigured(GatewayError):
    name, status = "TOOL_MISCONFIGURED", 502
    may_commit_later = False
    suggestion = "Ask the gateway's operator to correct the tool's configuration."


class UpstreamUnreachable(GatewayError):
    name, status = "UPSTREAM_UNREACHABLE", 503
    suggestion = "Try again later. If this tool writes, check first whether the write happened."


class UpstreamTimeout(UpstreamUnreachable):
    status = 504

    def __init__(self, message: str = "The source did not answer in time.") -> None:
        super().__init__(message)


class Overloaded(GatewayError):
    name, status, retry_after = "OVERLOADED", 503, 1.0
    is_refusal = True
    suggestion = "Wait, then try again."


class ControlUnavailable(GatewayError):
    name, status, retry_after = "CONTROL_UNAVAILABLE", 503, 1.0
    is_refusal = True
    suggestion = "Try again shortly."

    def __init__(self, message: str = "The control database cannot be reached.", suggestion: str | None = None) -> None:
        super().__init__(message, suggestion)


class AuditUnavailable(GatewayError):
    name, status, retry_after = "AUDIT_UNAVAILABLE", 503, 1.0
    is_refusal = True
    suggestion = "Try again later. The operator should check the data folder's disk and the control database."
