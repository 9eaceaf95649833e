"""The manifest fields of MCP sources and tools."""

from tools.manifests.kinds import Execution, SourceSpec


class McpSource(SourceSpec, frozen=True):
    pass


class McpExecution(Execution, frozen=True):
    error_path: str | None = None
    tool: str | None = None
