"""The PostgreSQL connector."""

from typing import Any

from tools.access.context import ExecutionContext
from tools.connectors.base import Call, Connector, Finding, SourceResult, SourceState, Target, Tracking
from tools.connectors.postgres.results.redaction import redact_tables
from tools.connectors.postgres.shapes import PostgresExecution, PostgresSource
from tools.manifests.kinds import SourceSpec, ToolSpec


class PostgresConnector(Connector):
    """Only the methods that need the driver or the SQL parser import them."""

    source_shape, execution_shape = PostgresSource, PostgresExecution

    def check_source(self, source: SourceSpec) -> None:
        from tools.connectors.postgres import checks

        checks.check_source(source)

    def check_tool(self, tool: ToolSpec) -> None:
        from tools.connectors.postgres import checks

        checks.check_tool(tool)

    def input_schema(self, tool: ToolSpec) -> dict[str, Any]:
        from tools.connectors.postgres import checks

        return checks.input_schema(tool)

    def has_source_state(self, source: SourceSpec) -> bool:
        return True

    def sees_every_write(self, source: SourceSpec) -> bool:
        return PostgresSource.of(source).freshness == "exact"

    def notices_changes(self, source: SourceSpec) -> str:
        return "at every commit" if self.sees_every_write(source) else super().notices_changes(source)

    def tracking(self, source: SourceSpec, environment: str) -> Tracking:
        from tools.connectors.postgres.freshness.tracking import tracking_of

        return tracking_of(source, environment)

    def prune(self, name: str, source: SourceSpec) -> None:
        from tools.connectors.postgres.freshness.tracking import prune_log

        prune_log(name, PostgresSource.of(source))

    def object_class(self, tool: ToolSpec) -> str:
        return "schema" if PostgresExecution.of(tool).mode == "schema" else "result"

    def source_state(self, target: Target, arguments: dict[str, Any]) -> SourceState:
        from tools.connectors.postgres.freshness import versions, watchers

        assert target.source and target.tool.execution.source
        version = watchers.watcher_for(target.context).schema_version(exact=self.sees_every_write(target.source))
        versions.record(target.tool.execution.source, target.environment, version)
        return SourceState(schema_version=version)

    def still_holds(self, target: Target, proof: bytes, since: float) -> bool:
        from tools.connectors.postgres.freshness import proofs, watchers

        decoded = proofs.decode_proof(proof)
        return decoded is not None and watchers.watcher_for(target.context).holds(decoded, since)

    def run(self, call: Call) -> SourceResult:
        from tools.connectors.postgres import running

        return running.run(call)

    def redact(self, value: Any, fields: tuple[str, ...]) -> tuple[Any, set[str]]:
        return redact_tables(value, fields)

    def inspect(self, name: str, source: SourceSpec, environment: str, context: ExecutionContext) -> list[Finding]:
        from tools.connectors.postgres import inspection

        return inspection.inspect(name, PostgresSource.of(source), context)
