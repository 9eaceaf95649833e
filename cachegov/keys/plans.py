"""What the cache will do for a granted call: under which boundary, or why not at all."""

import hashlib
from functools import lru_cache

import msgspec
from django.conf import settings

from cachegov.keys.fingerprint import Boundary, Fingerprinter
from cachegov.keys.scopes import scope_of, subject_of
from tools.access.context import ExecutionContext
from tools.access.grants import Grant
from tools.connectors.base import SourceState
from tools.keys import keyed_digest, keyed_hash
from tools.values import jsonvalue


class Plan(msgspec.Struct, frozen=True, gc=False):
    grant: Grant
    boundary: Boundary
    fingerprint: Fingerprinter
    # The boundary as the audit record keeps it.
    recorded: str
    bypass: str | None

    @property
    def audience(self) -> str:
        """The boundary without what follows the data, so that a page cursor survives a flush."""
        return _audience(self.boundary)


@lru_cache(maxsize=8192)
def _audience(boundary: Boundary) -> str:
    steady = msgspec.structs.replace(boundary, flush_stamps="", watermark="", schema_version="")
    return keyed_digest("audience", jsonvalue.encode(steady))


@lru_cache(maxsize=8192)
def digest_stamps(stamps: str) -> str:
    return hashlib.sha256(stamps.encode()).hexdigest()[:16]


@lru_cache(maxsize=8192)
def _digest_context(context: ExecutionContext) -> str:
    return keyed_digest("context", jsonvalue.encode(context))


@lru_cache(maxsize=settings.MAX_REMEMBERED_GRANTS)
def plan_for(grant: Grant, stamps: str, source_state: SourceState | None, bypass: str | None) -> Plan:
    caller, tool = grant.caller, grant.tool
    scope, observed = scope_of(tool.spec), source_state or SourceState()
    declared_schema = tool.source.schema_version if tool.source else None
    boundary = Boundary(
        object_class=tool.connector.object_class(tool.spec),
        tenant=caller.tenant,
        environment=caller.environment,
        region=grant.region,
        scope=scope,
        subject=subject_of(scope, caller, grant.role),
        module=tool.module,
        tool=tool.name,
        version=tool.version,
        tool_revision=tool.revision,
        source_revision=tool.source_revision,
        plugin_revisions=tool.plugin_revisions,
        policy_version=caller.policy_version,
        context=_digest_context(grant.context),
        schema_version="/".join(filter(None, [declared_schema, observed.schema_version])),
        credential_version=grant.credential_version,
        watermark=observed.watermark,
        flush_stamps=digest_stamps(stamps),
    )
    if bypass is None and tool.uses_file_credential(caller.environment):
        bypass = "file_credential"
    return Plan(grant, boundary, Fingerprinter(keyed_hash("keys"), boundary), jsonvalue.as_text(boundary), bypass)
