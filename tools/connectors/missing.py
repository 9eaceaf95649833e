"""Stands in for a connector that was uninstalled while its sources and tools stayed."""

from tools.access.context import ExecutionContext
from tools.connectors.base import Call, Connector, Finding, SourceClient, SourceResult, SourceState, Target
from tools.errors import Misconfigured
from tools.manifests.kinds import SourceSpec, ToolSpec
from tools.values.schemas import ArgumentRules


class MissingConnector(Connector):
    """They can still be listed, exported and deleted. Every call fails, and says why."""

    def __init__(self, source_type: str) -> None:
        self.problem = f"No connector for the type {source_type} is installed."

    def argument_rules(self, tool: ToolSpec) -> ArgumentRules:
        return ArgumentRules(source_judges=True)

    def has_source_state(self, source: SourceSpec) -> bool:
        """So that a call fails before an earlier entry is looked up, which nothing could vouch for."""
        return True

    def open(self, source: SourceSpec | None) -> SourceClient:
        return _Refusing(self.problem)

    def notices_changes(self, source: SourceSpec) -> str:
        return "not at all: its connector is not installed"


class _Refusing(SourceClient):
    def __init__(self, problem: str) -> None:
        self._problem = problem

    async def source_state(self, target: Target) -> SourceState:
        raise Misconfigured(self._problem)

    async def run(self, call: Call) -> SourceResult:
        raise Misconfigured(self._problem)

    async def inspect(self, name: str, source: SourceSpec, context: ExecutionContext) -> list[Finding]:
        return [Finding("error", "connector", self._problem)]
