"""The PostgreSQL connector."""

from typing import Any

from tools.access.context import ExecutionContext
from tools.connectors.base import Call, Connector, Finding, SourceResult, SourceState, Target
from tools.connectors.postgres import checks, inspection, running
from tools.connectors.postgres.freshness import versions
from tools.connectors.postgres.freshness.proofs import decode_proof
from tools.connectors.postgres.freshness.watchers import watcher_for
from tools.connectors.postgres.results.redaction import redact_tables
from tools.manifests.kinds import SourceSpec, ToolSpec


class PostgresConnector(Connector):
    def check_source(self, source: SourceSpec) -> None:
        checks.check_source(source)

    def check_tool(self, tool: ToolSpec) -> None:
        checks.check_tool(tool)

    def input_schema(self, tool: ToolSpec) -> dict[str, Any]:
        return checks.input_schema(tool)

    def sees_every_write(self, source: SourceSpec) -> bool:
        return source.freshness == "exact"

    def object_class(self, tool: ToolSpec) -> str:
        return "schema" if tool.execution.mode == "schema" else "result"

    def source_state(self, target: Target, arguments: dict[str, Any]) -> SourceState:
        assert target.source and target.tool.execution.source
        version = watcher_for(target.context).schema_version(exact=target.source.freshness == "exact")
        versions.record(target.tool.execution.source, target.environment, version)
        return SourceState(schema_version=version)

    def still_holds(self, target: Target, proof: bytes, since: float) -> bool:
        decoded = decode_proof(proof)
        return decoded is not None and watcher_for(target.context).holds(decoded, since)

    def run(self, call: Call) -> SourceResult:
        return running.run(call)

    def redact(self, value: Any, fields: tuple[str, ...], under: tuple[str, ...] = ()) -> tuple[Any, set[str]]:
        return redact_tables(value, fields)

    def inspect(self, name: str, source: SourceSpec, environment: str, context: ExecutionContext) -> list[Finding]:
        return inspection.inspect(name, source, context)


connector = PostgresConnector()
