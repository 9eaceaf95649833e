"""The HTTP connector."""

from tools.connectors.base import Connector, SourceClient
from tools.connectors.http import checks
from tools.connectors.http.client import HttpSourceClient
from tools.connectors.http.requests import argument_rules
from tools.connectors.http.shapes import HttpExecution, HttpSource
from tools.http import addresses
from tools.manifests.kinds import SourceSpec, ToolSpec
from tools.values.schemas import ArgumentRules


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

    def open(self, source: SourceSpec | None) -> SourceClient:
        return HttpSourceClient()
