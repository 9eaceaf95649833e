"""The HTTP connector."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tools.access.context import ExecutionContext
from tools.connectors.base import DEFAULT_MAX_BYTES, Call, Connector, Finding, SourceResult, SourceState, Target
from tools.connectors.http import checks, watermarks
from tools.connectors.http.requests import argument_rules, build_request, context_headers
from tools.connectors.http.results import result_of
from tools.connectors.http.shapes import HttpExecution, HttpSource
from tools.errors import GatewayError
from tools.http import addresses
from tools.http.transport import BrokenReply, ConnectionFailed, Reply, Request, send
from tools.manifests.kinds import SourceSpec, ToolSpec
from tools.values.schemas import ArgumentRules

RETRY_PAUSE_SECONDS = 0.05


class HttpConnector(Connector):
    source_shape, execution_shape = HttpSource, HttpExecution
    needs_source = False
    needs_auth_type = runs_raw_plugins = follows_cache_headers = True

    def check_source(self, source: SourceSpec) -> None:
        checks.check_source(HttpSource.of(source))

    def check_tool(self, tool: ToolSpec) -> None:
        checks.check_tool(tool)

    def check_pair(self, tool: ToolSpec, source: SourceSpec) -> None:
        checks.check_pair(tool, source)

    def argument_rules(self, tool: ToolSpec) -> ArgumentRules:
        return argument_rules(tool)

    def own_address(self, tool: ToolSpec) -> str | None:
        endpoint = HttpExecution.of(tool).endpoint
        return endpoint if endpoint and addresses.is_absolute(endpoint) else None

    def has_source_state(self, source: SourceSpec) -> bool:
        return HttpSource.of(source).watermark is not None

    def notices_changes(self, source: SourceSpec) -> str:
        return "by its watermark" if self.has_source_state(source) else super().notices_changes(source)

    def source_state(self, target: Target, arguments: dict[str, Any]) -> SourceState | None:
        watermark = target.source and HttpSource.of(target.source).watermark
        return SourceState(watermark=watermarks.poller_for(watermark, target.context).digest()) if watermark else None

    def run(self, call: Call) -> SourceResult:
        request, reply = _exchange(call) if call.target.tool.writes else _exchange_with_retry(call)
        if isinstance(reply, BrokenReply):
            return result_of(call, request, reply.head, reply)
        return result_of(call, request, reply)

    def inspect(self, name: str, source: SourceSpec, environment: str, context: ExecutionContext) -> list[Finding]:
        try:
            request = Request("HEAD", context.target, context_headers(context, context.target))
            status = send(request, deadline=time.monotonic() + 5, max_bytes=2**20).status
        except GatewayError as error:
            return [Finding("error", "connection", error.message)]
        findings = [Finding("warning" if status in (401, 403) else "ok", "connection", f"HEAD answered {status}.")]
        if watermark := HttpSource.of(source).watermark:
            try:
                watermarks.read_watermark(watermark, context)
                findings.append(Finding("ok", "watermark", "It can be read."))
            except GatewayError as error:
                findings.append(Finding("warning", "watermark", f"With no caller's identity: {error.message}"))
        return findings


def _exchange(call: Call) -> tuple[Request, Reply | BrokenReply]:
    """Built anew for each attempt, so that a file credential is read just before it is sent."""
    request = build_request(call.target, call.arguments)
    traced = replace(request, headers={**request.headers, **call.trace.headers()})
    max_bytes = call.target.tool.execution.max_bytes or DEFAULT_MAX_BYTES
    try:
        return request, send(traced, deadline=call.deadline, max_bytes=max_bytes, cancellation=call.cancellation)
    except BrokenReply as broken:
        return request, broken


def _exchange_with_retry(call: Call) -> tuple[Request, Reply | BrokenReply]:
    """Once more after a broken connection or a proxy's error, unless the source asked for a pause."""
    with suppress(ConnectionFailed):
        request, reply = _exchange(call)
        if isinstance(reply, BrokenReply) or reply.status not in (502, 503, 504) or "retry-after" in reply.headers:
            return request, reply
    time.sleep(RETRY_PAUSE_SECONDS)
    call.cancellation.check()
    return _exchange(call)
