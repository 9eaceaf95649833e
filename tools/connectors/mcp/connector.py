"""The MCP connector."""

import time
from typing import Any

from tools.access.context import ExecutionContext
from tools.connectors.base import Call, Connector, Finding, SourceResult
from tools.connectors.http import checks
from tools.connectors.http.connector import RETRY_PAUSE_SECONDS
from tools.connectors.http.requests import header_key
from tools.connectors.mcp import results
from tools.connectors.mcp.shapes import McpExecution, McpSource
from tools.connectors.reported import apparent_error
from tools.errors import GatewayError, UpstreamUnreachable
from tools.manifests.kinds import SourceSpec, ToolSpec
from tools.manifests.parsing import FieldError
from tools.values.schemas import ArgumentRules

INSPECT_SECONDS = 15


class McpConnector(Connector):
    """The SDK takes about a second to import, so only the methods that talk to a server import it."""

    source_shape, execution_shape = McpSource, McpExecution
    needs_auth_type = keeps_sessions = True

    def check_source(self, source: SourceSpec) -> None:
        checks.check_reached_over_http(source)
        for name in source.identity.headers:
            if header_key(name).startswith(("mcp-", "accept", "content-", "last-event-id")):
                raise FieldError(("spec", "identity", "headers", name), "is a header of the protocol itself.")

    def check_tool(self, tool: ToolSpec) -> None:
        if not McpExecution.of(tool).tool:
            raise FieldError("spec.execution.tool", "is required: the tool's name at the upstream server.")
        checks.check_path("spec.execution.errorPath", McpExecution.of(tool).error_path)

    def check_pair(self, tool: ToolSpec, source: SourceSpec) -> None:
        checks.check_auth_header(tool, source)

    def argument_rules(self, tool: ToolSpec) -> ArgumentRules:
        return ArgumentRules(source_judges=True)

    def run(self, call: Call) -> SourceResult:
        from tools.connectors.mcp import calls, failures

        def attempt() -> dict[str, Any]:
            try:
                return calls.call_tool(call)
            except failures.SessionForgotten:
                return calls.call_tool(call)

        try:
            reply = attempt()
        except (failures.SessionRefused, UpstreamUnreachable) as error:
            if call.target.tool.writes or error.retry_after or time.monotonic() >= call.deadline:
                raise
            time.sleep(RETRY_PAUSE_SECONDS)
            reply = attempt()
        unstorable = "error_in_reply" if apparent_error(calls.data_of(reply)) else None
        return SourceResult(results.passed_through(reply), is_mcp=True, unstorable=unstorable)

    def inspect(self, name: str, source: SourceSpec, environment: str, context: ExecutionContext) -> list[Finding]:
        from tools.connectors.mcp import calls

        try:
            version, tools = calls.list_tools(context, INSPECT_SECONDS)
        except GatewayError as error:
            return [Finding("error", "connection", error.message)]
        return [Finding("ok", "connection", f"It speaks MCP {version}, and lists {len(tools)} tools.")]

    def redact(self, value: Any, fields: tuple[str, ...]) -> tuple[Any, set[str]]:
        return results.redact_result(value, fields) if results.is_result(value) else super().redact(value, fields)

    def structured(self, value: Any) -> Any:
        return value.get("structuredContent") if results.is_result(value) else value
