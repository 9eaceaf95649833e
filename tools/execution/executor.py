"""Runs a tool once: the source, then plugins, the output schema and redaction."""

import asyncio
from functools import lru_cache, partial
from time import monotonic
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tools.access.grants import Grant
from tools.catalog.registry import Tool
from tools.concurrency import Threads
from tools.connectors.base import Call, SourceResult, Target
from tools.errors import OutcomeUnknown, ResultWithheld, UpstreamError, UpstreamTimeout
from tools.execution.plugins import PluginRun
from tools.execution.redacting import Redaction
from tools.execution.sources import Sources
from tools.http.client import HttpClient
from tools.identity.callers import Caller
from tools.keys import keyed_digest
from tools.tracing import Trace
from tools.upstream import Upstream
from tools.values import jsonvalue
from tools.values.schemas import check_result

# Redacting this much takes about a millisecond. More goes to a thread, which takes turns with the event loop.
MAX_INLINE_BYTES = 32 * 1024


class ToolReportedError(UpstreamError):
    """An upstream MCP server answered with `isError`."""

    name = "TOOL_ERROR"
    suggestion = "Read the tool's message, and correct the call."


class FilteredResult(Struct, frozen=True):
    result: SourceResult
    body: bytes
    evidence: dict[str, Any]


def target_of(grant: Grant) -> Target:
    return Target(grant.tool.spec, grant.tool.source, grant.caller.environment, grant.context)


class Executor:
    def __init__(self, sources: Sources, http: HttpClient) -> None:
        self._sources, self._http = sources, http
        self._redacting = Threads("redaction", 2)

    def close(self) -> None:
        self._redacting.close()

    async def execute(self, grant: Grant, canonical_arguments: bytes, audience: str, trace: Trace) -> FilteredResult:
        tool, fields = grant.tool, grant.context.redactions
        deadline = monotonic() + tool.spec.execution.timeout_ms / 1000
        plugins = PluginRun(tool.bindings, self._http, deadline, trace)
        call = Call(
            target=target_of(grant),
            schema=tool.arguments,
            # Read back from the very bytes that are in the key, so that the source gets nothing that the key lacks.
            arguments=jsonvalue.restore(canonical_arguments),
            deadline=deadline,
            trace=trace,
            audience=audience,
            owner=_owner(grant.caller),
            is_filtered=bool(fields or tool.bindings),
            process_raw=plugins.process_raw if plugins.raw else None,
        )
        result = await self._run(tool, call)
        redaction = Redaction(result, tool.connector, fields, bool(tool.bindings))
        try:
            has_work = call.is_filtered or tool.output_validator
            value = await self._filter(result.value, tool, redaction, plugins, deadline) if has_work else result.value
        except UpstreamError as error:
            raise _withheld(error, result, call) if tool.spec.writes else error from None

        body = jsonvalue.encode(value)
        upstream = redaction.upstream(body, call.arguments)
        evidence = {
            "rowCount": len(value) if result.row_count is None and isinstance(value, list) else result.row_count,
            "byteCount": len(body),
            "truncated": result.truncated,
            "redacted": sorted(redaction.found),
            "filters": sorted(tool.arguments.names.intersection(call.arguments)) + grant.context.filters,
            "sourceTime": result.source_time,
            "traceId": trace.trace_id,
        }
        is_mcp = result.is_mcp and isinstance(value, dict) and isinstance(value.get("content"), list)
        unstorable = "plugin_failed" if plugins.skipped else result.unstorable
        final = replace(result, value=value, is_mcp=is_mcp, unstorable=unstorable, upstream=upstream)
        return FilteredResult(final, body, evidence)

    async def _run(self, tool: Tool, call: Call) -> SourceResult:
        try:
            with self._sources.use(tool) as client:
                async with asyncio.timeout(call.deadline - monotonic()):
                    result = await client.run(call)
        except TimeoutError:
            raise UpstreamTimeout from None
        except UpstreamError as error:
            if tool.spec.writes and error.upstream is None:
                error.suggestion = "This tool writes, so check whether the write happened before you repeat it."
            raise
        if result.is_mcp and result.value.get("isError"):
            raise _reported_error(result.value, quote=not call.is_filtered)
        return result

    async def _filter(self, value: Any, tool: Tool, redaction: Redaction, plugins: PluginRun, deadline: float) -> Any:
        """Redacts before the plugins, which could rename or copy a field, and after them, since they could add one."""
        if plugins.after:
            value = await plugins.process_result(await self._redact(value, redaction, deadline))
        if tool.output_validator and not redaction.found:
            check_result(tool.output_validator, tool.connector.structured(value))
        return await self._redact(value, redaction, deadline)

    async def _redact(self, value: Any, redaction: Redaction, deadline: float) -> Any:
        if not redaction.fields:
            return value
        if redaction.size_of(value) <= MAX_INLINE_BYTES:
            return redaction.apply(value)
        try:
            async with asyncio.timeout(deadline - monotonic()):
                return await self._redacting.run(partial(redaction.apply, value))
        except TimeoutError:
            raise UpstreamError("The result could not be redacted in time.", "Ask for less.") from None


@lru_cache(maxsize=8192)
def _owner(caller: Caller) -> str:
    return keyed_digest(
        "owner", jsonvalue.encode([caller.tenant, caller.principal, caller.rights, caller.policy_version])
    )


def _withheld(error: UpstreamError, result: SourceResult, call: Call) -> ResultWithheld:
    """For a write that the source took, and whose result then could not be filtered."""
    withheld = (
        OutcomeUnknown(error.message)
        if result.is_pending
        else ResultWithheld(
            f"The write succeeded, but its result cannot be given. {error.message}", "Do not repeat it."
        )
    )
    withheld.upstream = result.upstream and (Upstream(result.upstream.status) if call.is_filtered else result.upstream)
    return withheld


def _reported_error(result: dict[str, Any], *, quote: bool) -> ToolReportedError:
    texts = [block["text"] for block in result.get("content", ()) if quote and block.get("type") == "text"]
    error = ToolReportedError(" ".join(texts)[:2000] or "The tool reported an error.")
    if quote:
        error.mcp_result = jsonvalue.encode(result)
    return error
