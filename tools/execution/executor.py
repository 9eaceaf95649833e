"""Runs a tool once: the source, then plugins, the output schema and redaction."""

from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

from tools.access.grants import Grant
from tools.cancellation import Cancellation
from tools.catalog.registry import Tool
from tools.connectors.base import Call, SourceResult, Target
from tools.errors import OutcomeUnknown, ResultWithheld, UpstreamError
from tools.execution.plugins import PluginRun
from tools.execution.redacting import Redaction
from tools.keys import keyed_digest
from tools.tracing import Trace
from tools.upstream import Upstream
from tools.values import jsonvalue
from tools.values.schemas import check_result


class ToolReportedError(UpstreamError):
    """An upstream MCP server answered with `isError`."""

    name = "TOOL_ERROR"
    suggestion = "Read the tool's message, and correct the call."


@dataclass(frozen=True, slots=True)
class FilteredResult:
    result: SourceResult
    body: bytes
    evidence: dict[str, Any]


def target_of(grant: Grant) -> Target:
    return Target(grant.tool.spec, grant.tool.source, grant.caller.environment, grant.context)


def execute(
    grant: Grant, canonical_arguments: bytes, audience: str, trace: Trace, cancellation: Cancellation
) -> FilteredResult:
    tool, context, caller = grant.tool, grant.context, grant.caller
    deadline = monotonic() + tool.spec.execution.timeout_ms / 1000
    plugins = PluginRun(tool.bindings, deadline, cancellation, trace)
    call = Call(
        target=target_of(grant),
        schema=tool.arguments,
        # Read back from the very bytes that are in the key, so that the source gets nothing that the key lacks.
        arguments=jsonvalue.restore(canonical_arguments),
        deadline=deadline,
        cancellation=cancellation,
        trace=trace,
        audience=audience,
        owner=keyed_digest(
            "owner", jsonvalue.encode([caller.tenant, caller.principal, caller.rights, caller.policy_version])
        ),
        is_filtered=bool(context.redactions or tool.bindings),
        process_raw=plugins.process_raw if plugins.raw else None,
    )
    result = _run(tool, call)
    upstream = result.upstream
    redaction = Redaction(result, tool.connector, context.redactions, bool(tool.bindings))
    try:
        value = _filter(result.value, tool, redaction, plugins)
    except UpstreamError as error:
        if not tool.spec.writes:
            raise
        withheld = (
            OutcomeUnknown(error.message)
            if result.is_pending
            else ResultWithheld(
                f"The write succeeded, but its result cannot be given. {error.message}", "Do not repeat it."
            )
        )
        withheld.upstream = upstream and (Upstream(upstream.status) if call.is_filtered else upstream)
        raise withheld from None

    body = jsonvalue.encode(value)
    upstream = redaction.upstream(body, call.arguments)
    evidence = {
        "rowCount": len(value) if result.row_count is None and isinstance(value, list) else result.row_count,
        "byteCount": len(body),
        "truncated": result.truncated,
        "redacted": sorted(redaction.found),
        "filters": sorted(tool.arguments.names.intersection(call.arguments)) + context.filters,
        "sourceTime": result.source_time,
        "traceId": trace.trace_id,
    }
    is_mcp = result.is_mcp and isinstance(value, dict) and isinstance(value.get("content"), list)
    unstorable = "plugin_failed" if plugins.skipped else result.unstorable
    return FilteredResult(
        replace(result, value=value, is_mcp=is_mcp, unstorable=unstorable, upstream=upstream), body, evidence
    )


def _run(tool: Tool, call: Call) -> SourceResult:
    try:
        result = tool.connector.run(call)
    except UpstreamError as error:
        if tool.spec.writes and error.upstream is None:
            error.suggestion = "This tool writes, so check whether the write happened before you repeat it."
        raise
    if result.is_mcp and result.value.get("isError"):
        raise _reported_error(result.value, quote=not call.is_filtered)
    return result


def _filter(value: Any, tool: Tool, redaction: Redaction, plugins: PluginRun) -> Any:
    """Redacts before the plugins, which could rename or copy a field, and after them, since they could add one."""
    if plugins.after:
        value = plugins.process_result(redaction.apply(value))
    if tool.output_validator and not redaction.found:
        check_result(tool.output_validator, tool.connector.structured(value))
    return redaction.apply(value)


def _reported_error(result: dict[str, Any], *, quote: bool) -> ToolReportedError:
    texts = [block["text"] for block in result.get("content", ()) if quote and block.get("type") == "text"]
    error = ToolReportedError(" ".join(texts)[:2000] or "The tool reported an error.")
    if quote:
        error.mcp_result = jsonvalue.encode(result)
    return error
