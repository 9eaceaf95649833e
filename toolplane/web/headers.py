"""The request headers that shape a tool call, the same on REST and MCP."""

from collections.abc import Mapping
from typing import Any

from tools.tracing import Trace


def call_options(environ: Mapping[str, Any]) -> tuple[str | None, bool, Trace | None]:
    """The role named, whether to recompute, and the caller's trace."""
    role = environ.get("HTTP_X_ERPBRIDGE_ROLE")
    cache_control = environ.get("HTTP_CACHE_CONTROL")
    parent = environ.get("HTTP_TRACEPARENT")
    return (
        # WSGI gives each byte of a header as one character.
        role.encode("latin-1", "replace").decode(errors="replace") if role else None,
        cache_control is not None and "no-cache" in cache_control.lower(),
        Trace.parse(parent, environ.get("HTTP_TRACESTATE")) if parent else None,
    )
