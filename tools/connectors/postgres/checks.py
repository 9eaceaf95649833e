"""What makes a PostgreSQL source or tool acceptable, and which arguments each mode adds."""

import re
from typing import Any

from tools.connectors.postgres.connection.failures import SqlRefused
from tools.connectors.postgres.connection.urls import url_problem
from tools.connectors.postgres.query.declared import declare
from tools.connectors.postgres.query.grammar import MAX_SQL_BYTES
from tools.connectors.postgres.shapes import PostgresExecution
from tools.manifests.kinds import SourceSpec, ToolSpec
from tools.manifests.parsing import FieldError

# Any other built-in setting could undo the role, the read-only transaction or a limit.
_BUILT_IN_SETTINGS = ("search_path", "timezone", "application_name")
_CUSTOM_SETTING = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+", re.ASCII)
_CURSOR = {
    "type": ["string", "null"],
    "maxLength": 200,
    "description": "The nextCursor of the previous page. Keep the other arguments the same.",
}
_SQL = {
    "type": "string",
    "maxLength": MAX_SQL_BYTES,
    "description": "One PostgreSQL SELECT, with built-in functions only. Use ORDER BY if the result may need paging.",
}
_SEARCH = {
    "type": "string",
    "maxLength": 200,
    "description": "Words that must all occur in a table's name, column names or comments.",
}
_ADDED: dict[str, dict[str, Any]] = {
    "read": {"cursor": _CURSOR},
    "write": {},
    "query": {"sql": _SQL, "cursor": _CURSOR},
    "schema": {"search": _SEARCH, "cursor": _CURSOR},
}


def check_source(source: SourceSpec) -> None:
    urls = {f"spec.environments.{name}.url": each.url for name, each in source.environments.items()}
    for path, url in {"spec.url": source.url, **urls}.items():
        if problem := url_problem(url):
            raise FieldError(path, problem)
    if source.identity.headers:
        raise FieldError("spec.identity.headers", "does not apply to a postgres source; use role and settings.")
    for name in source.identity.settings:
        if name.lower() not in _BUILT_IN_SETTINGS and not _CUSTOM_SETTING.fullmatch(name):
            raise FieldError(
                ("spec", "identity", "settings", name),
                f"must be a name with a dot, such as app.tenant, or one of {', '.join(_BUILT_IN_SETTINGS)}.",
            )
    if len({name.lower() for name in source.identity.settings}) < len(source.identity.settings):
        raise FieldError("spec.identity.settings", "names a setting twice; PostgreSQL ignores case in their names.")


def check_tool(tool: ToolSpec) -> None:
    mode, sql = PostgresExecution.of(tool).mode, PostgresExecution.of(tool).sql
    if mode == "query" and tool.security.redact:
        raise FieldError(
            "spec.security.redact",
            "cannot protect a query tool, since an alias defeats it. Use column privileges on the database role.",
        )
    if mode in ("query", "schema"):
        if sql is not None:
            raise FieldError("spec.execution.sql", f"does not apply to mode {mode}.")
        return
    if sql is None:
        raise FieldError("spec.execution.sql", f"is required in mode {mode}.")
    try:
        declared = declare(sql, writes=tool.writes)
    except SqlRefused as refusal:
        raise FieldError("spec.execution.sql", refusal.message) from None
    for slot in declared.slots:
        if slot.name in _ADDED[mode]:
            raise FieldError("spec.execution.sql", f":{slot.name} is the argument for paging. Choose another name.")
        if slot.name not in tool.input_schema.get("properties", {}):
            raise FieldError("spec.execution.sql", f":{slot.name} is not among inputSchema.properties.")


def input_schema(tool: ToolSpec) -> dict[str, Any]:
    """The operator may describe or narrow an added argument, but its type stays."""
    mode, given = PostgresExecution.of(tool).mode, tool.input_schema
    properties = dict(given.get("properties", {}))
    for name, added in _ADDED[mode].items():
        narrowed = properties.get(name)
        properties[name] = added | (narrowed if isinstance(narrowed, dict) else {}) | {"type": added["type"]}
    schema = {"type": "object", **given, "properties": properties}
    if mode == "query":
        schema["required"] = list(dict.fromkeys([*given.get("required", ()), "sql"]))
    return schema
