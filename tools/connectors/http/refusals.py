"""Turns a status that is not a success into the gateway's error."""

import re

from tools.connectors.http import dates
from tools.connectors.http.replies import Body
from tools.connectors.reported import Quoting
from tools.errors import (
    Conflict,
    GatewayError,
    NotFound,
    UpstreamError,
    UpstreamForbidden,
    UpstreamRateLimited,
    UpstreamRefused,
    UpstreamTimeout,
    UpstreamUnreachable,
    ValidationFailed,
)
from tools.http.transport import Reply

_ABOUT_ARGUMENTS: dict[int, type[GatewayError]] = {
    400: ValidationFailed,
    422: ValidationFailed,
    404: NotFound,
    409: Conflict,
}


def failure(reply: Reply, quoting: Quoting) -> GatewayError:
    """A refusal is quoted, since the caller can act on it. A fault is not: its text is for the source's owner."""
    status, wait = reply.status, _retry_after(reply)
    message = f"The source answered with status {status}."
    if status < 400:
        return UpstreamError(f"{message} Redirects are not followed.")
    if status in (401, 407):
        return UpstreamError(f"{message} It did not accept the gateway's credential.")
    if status in (408, 504):
        return UpstreamTimeout(message)
    if status >= 500:
        return UpstreamUnreachable(message, retry_after=wait)
    message += quoting.said(Body(reply).reason)
    if error := _ABOUT_ARGUMENTS.get(status):
        return error(message, "Check the arguments.", retry_after=wait)
    refusal = {403: UpstreamForbidden, 429: UpstreamRateLimited}.get(status, UpstreamRefused)
    return refusal(message, None if wait is None else "Wait, then try again.", retry_after=wait)


def _retry_after(reply: Reply) -> float | None:
    text = reply.headers.get("retry-after", "")
    seconds = float(text) if re.fullmatch(r"[0-9]{1,9}", text) else dates.seconds_until(text, reply)
    return None if seconds is None else max(seconds, 0)
