"""Which stored tools behave differently after an upgrade from 0.1.0. CHANGELOG.md gives the steps."""

from collections.abc import Iterator

from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from tools.catalog.descriptions import load_tools
from tools.catalog.registry import Tool
from tools.values import jsonvalue


def is_first_release() -> bool:
    """Whether the control database is as 0.1.0 left it. Ask before migrating."""
    applied = [name for app, name in MigrationRecorder(connection).applied_migrations() if app == "tools"]
    return max(applied, default="") == "0002_source_checks"


def changed_tools() -> dict[str, list[str]]:
    """Each change, with the tools that it affects."""
    changes: dict[str, list[str]] = {}
    for tool in load_tools(only_serving=False):
        for change in _changes_to(tool):
            changes.setdefault(change, []).append(tool.reference)
    return changes


def _changes_to(tool: Tool) -> Iterator[str]:
    spec = tool.spec
    rules = tool.connector.argument_rules(spec)
    if tool.flushes_neighbourhood:
        yield "These writes now flush their whole source or module. Set cache.flushOn to narrow that"
    if spec.writes and spec.cache.flush_on:
        yield "These writes flush only what cache.flushOn names. If an import guessed it, import again or remove it"
    if spec.cache.enabled and not spec.cache.ttl_seconds and tool.connector.follows_cache_headers:
        yield "These reads now follow their source's Cache-Control and Expires. Set cache.ttlSeconds to override them"
    if not rules.source_judges and not {"additionalProperties", "unevaluatedProperties"} & spec.input_schema.keys():
        yield "These tools now refuse arguments that their inputSchema does not name"
    if rules.spread:
        yield "These tools now refuse undeclared members of an object that is sent as a form or as separate parameters"
    if any(map(tool.address_slots, tool.environments)):
        yield "The gateway now fills the identity templates in these tools' addresses"
    if rules.source_judges and b'"default":' in jsonvalue.encode(spec.input_schema):
        yield "These MCP tools are now sent only their top-level defaults. Import them again to send none"
    if spec.security.redact:
        yield "Redaction in these tools now ignores case, follows dotted paths, and looks inside strings and tables"
