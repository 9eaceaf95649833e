"""The HTTP connector."""

import time
from dataclasses import replace
from typing import Any

from tools.connectors.base import DEFAULT_MAX_BYTES, Call, Connector, Finding, Result, SourceState, Target
from tools.connectors.http import checks, replies, watermarks
from tools.connectors.http.requests import build_request, context_headers
from tools.connectors.http.transport import ConnectionFailed, Reply, Request, send
from tools.context import ExecutionContext
from tools.errors import GatewayError
from tools.manifests.kinds import SourceSpec, ToolSpec

RETRY_PAUSE_SECONDS = 0.05


class HttpConnector(Connector):
    def check_source(self, source: SourceSpec) -> None:
        checks.check_source(source)

    def check_tool(self, tool: ToolSpec) -> None:
        checks.check_tool(tool)

    def check_pair(self, tool: ToolSpec, source: SourceSpec) -> None:
        checks.check_pair(tool, source)

    def source_state(self, target: Target, arguments: dict[str, Any]) -> SourceState | None:
        watermark = target.source and target.source.watermark
        return SourceState(watermark=watermarks.poller_for(watermark, target.context).digest()) if watermark else None

    def run(self, call: Call) -> Result:
        execution, context = call.target.tool.execution, call.target.context
        request, reply = _exchange(call) if call.target.tool.writes else _exchange_with_retry(call)
        if not 200 <= reply.status < 300:
            sent = context.credential and request.headers[context.credential.header].removeprefix(
                context.credential.prefix
            )
            # An error's body goes through neither redaction nor plugins, so it is shown only where there are none.
            raise replies.failure(reply, quote_body=not call.is_filtered, secrets=[sent] if sent else [])

        def plain() -> Any:
            return replies.read_value(reply, structured=bool(execution.response_path or context.redactions))

        value = call.process_raw(replies.for_plugin(reply), plain) if call.process_raw else plain()
        if reply.body or call.process_raw:
            value = replies.select(value, execution.response_path)
        elif execution.response_path and not call.target.tool.writes:
            replies.select(None, execution.response_path)
        return Result(value, source_time=replies.source_time(reply.date))

    def inspect(self, name: str, source: SourceSpec, environment: str, context: ExecutionContext) -> list[Finding]:
        try:
            request = Request("HEAD", context.target, context_headers(context, context.target))
            status = send(request, deadline=time.monotonic() + 5, max_bytes=2**20).status
        except GatewayError as error:
            return [Finding("error", "connection", error.message)]
        findings = [Finding("warning" if status in (401, 403) else "ok", "connection", f"HEAD answered {status}.")]
        if source.watermark:
            try:
                watermarks.read_watermark(source.watermark, context)
                findings.append(Finding("ok", "watermark", "It can be read."))
            except GatewayError as error:
                findings.append(Finding("warning", "watermark", f"With no caller's identity: {error.message}"))
        return findings


def _exchange(call: Call) -> tuple[Request, Reply]:
    """Built anew for each attempt, so that a file credential is read just before it is sent."""
    request = build_request(call.target, call.arguments)
    traced = replace(request, headers={**request.headers, **call.trace.headers()})
    max_bytes = call.target.tool.execution.max_bytes or DEFAULT_MAX_BYTES
    return request, send(traced, deadline=call.deadline, max_bytes=max_bytes, cancellation=call.cancellation)


def _exchange_with_retry(call: Call) -> tuple[Request, Reply]:
    """Once more after a broken connection or a proxy's error, unless the source asked for a pause."""
    try:
        request, reply = _exchange(call)
        if reply.status not in (502, 503, 504) or reply.retry_after:
            return request, reply
    except ConnectionFailed:
        pass
    time.sleep(RETRY_PAUSE_SECONDS)
    call.cancellation.check()
    return _exchange(call)


connector = HttpConnector()
