"""The manifest fields of PostgreSQL sources and tools."""

from typing import Literal

from tools.manifests.kinds import Count, Execution, SourceSpec


class PostgresSource(SourceSpec, frozen=True):
    freshness: Literal["exact", "ttl"] = "exact"
    max_age_seconds: Count = 60


class PostgresExecution(Execution, frozen=True):
    sql: str | None = None
    mode: Literal["read", "write", "query", "schema"] = "read"
    max_rows: Count | None = None

    def writes(self, said_to_read: bool) -> bool:
        return self.mode == "write"
