"""The request headers that shape a tool call, the same on REST and MCP."""

from collections.abc import Mapping

from cachegov.outcome import CallOptions
from tools.tracing import Trace


def call_options(headers: Mapping[str, str], timeout: float | None = None) -> CallOptions:
    role, cache_control, parent = (
        headers.get("x-erpbridge-role"),
        headers.get("cache-control"),
        headers.get("traceparent"),
    )
    return CallOptions(
        # A header's bytes arrive as one character each.
        role=role.encode("latin-1", "replace").decode(errors="replace") if role else None,
        no_cache=cache_control is not None and "no-cache" in cache_control.lower(),
        trace=Trace.parse(parent, headers.get("tracestate")) if parent else None,
        timeout=timeout,
    )
