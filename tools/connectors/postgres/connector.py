"""The PostgreSQL connector."""

from typing import Any

from tools.connectors.base import Connector, SourceClient, Tracking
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

    def open(self, source: SourceSpec | None) -> SourceClient:
        from tools.connectors.postgres.client import PostgresSourceClient

        assert source is not None
        return PostgresSourceClient(PostgresSource.of(source))

    def redact(self, value: Any, fields: tuple[str, ...]) -> tuple[Any, set[str]]:
        return redact_tables(value, fields)
