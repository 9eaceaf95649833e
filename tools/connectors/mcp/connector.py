"""The MCP connector."""

from typing import Any

from tools.connectors.base import Connector, SourceClient
from tools.connectors.http import checks
from tools.connectors.http.requests import header_key
from tools.connectors.mcp import results
from tools.connectors.mcp.client import McpSourceClient
from tools.connectors.mcp.shapes import McpExecution, McpSource
from tools.manifests.kinds import SourceSpec, ToolSpec
from tools.manifests.parsing import FieldError
from tools.values.schemas import ArgumentRules


class McpConnector(Connector):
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

    def open(self, source: SourceSpec | None) -> SourceClient:
        return McpSourceClient()

    def redact(self, value: Any, fields: tuple[str, ...]) -> tuple[Any, set[str]]:
        return results.redact_result(value, fields) if results.is_result(value) else super().redact(value, fields)

    def structured(self, value: Any) -> Any:
        return value.get("structuredContent") if results.is_result(value) else value
