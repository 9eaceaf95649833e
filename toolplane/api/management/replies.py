"""The replies' shapes, for the OpenAPI description. The values come from code that the commands use too."""

from typing import Any

from rest_framework import serializers as fields


class Reply(fields.Serializer[Any]):
    pass


class Error(Reply):
    error = fields.CharField(help_text="A stable name, such as VALIDATION_FAILED")
    message = fields.CharField()
    suggestion = fields.CharField()
    code = fields.IntegerField(help_text="The HTTP status")


class FailureProvenance(Reply):
    outcome = fields.ChoiceField(["hit", "miss", "coalesced", "bypass"])
    reason = fields.CharField(allow_null=True)
    requestId = fields.CharField()
    key = fields.CharField(allow_null=True)


class Provenance(FailureProvenance):
    originRequestId = fields.CharField(help_text="The request that computed the result")
    key = fields.CharField()
    scope = fields.CharField(help_text="Who shares the entry")
    computedAt = fields.DateTimeField()
    ageMs = fields.IntegerField()
    expiresAt = fields.DateTimeField(allow_null=True)
    evidence = fields.DictField()


class Upstream(Reply):
    """What an HTTP source said beside its body."""

    status = fields.IntegerField()
    location = fields.CharField(required=False)
    etag = fields.CharField(required=False)
    totalCount = fields.IntegerField(required=False)
    next = fields.DictField(required=False, help_text="The arguments that fetch the next page")
    note = fields.CharField(required=False)


class CallResult(Reply):
    result = fields.JSONField(allow_null=True)
    provenance = Provenance()
    upstream = Upstream(required=False)


class CallError(Error):
    provenance = FailureProvenance(required=False)
    upstream = Upstream(required=False)


class ToolDefinition(Reply):
    name = fields.CharField()
    description = fields.CharField()
    inputSchema = fields.DictField()


class ToolPage(Reply):
    tools = ToolDefinition(many=True)
    nextCursor = fields.CharField(allow_null=True)


class CacheStats(Reply):
    status = fields.ChoiceField(["active", "unreachable"])
    stats = fields.DictField()


class Flushed(Reply):
    status = fields.ChoiceField(["ok"])
    deleted = fields.IntegerField(allow_null=True, help_text="Null while a job is still deleting")
    job = fields.IntegerField(required=False)


class FlushJob(Reply):
    id = fields.IntegerField()
    flushed = fields.CharField()
    state = fields.ChoiceField(["running", "done"])
    progress = fields.FloatField()
    deleted = fields.IntegerField(allow_null=True)


class AuditRecord(Reply):
    requestId = fields.CharField()
    at = fields.DateTimeField()
    interface = fields.CharField()
    action = fields.CharField()
    outcome = fields.CharField()
    reason = fields.CharField(allow_null=True)
    status = fields.IntegerField()
    error = fields.CharField(allow_null=True)
    tenant = fields.CharField(allow_null=True)
    principal = fields.CharField(allow_null=True)
    tool = fields.CharField(allow_null=True)
    traceId = fields.CharField()
    originRequestId = fields.CharField(allow_null=True)
    durationMs = fields.FloatField()
    key = fields.CharField(allow_null=True)
    fingerprint = fields.DictField(allow_null=True)


class ExplainedAuditRecord(AuditRecord):
    explanation = fields.CharField()


class Token(Reply):
    id = fields.CharField()
    name = fields.CharField(help_text="Its principal")
    environment = fields.CharField()
    scopes = fields.ListField(child=fields.CharField())
    roles = fields.ListField(child=fields.CharField(), help_text="Those with which it would call now")
    onlyRoles = fields.ListField(child=fields.CharField(), allow_null=True, help_text="Those to which it is limited")
    createdAt = fields.DateTimeField()
    expiresAt = fields.DateTimeField(allow_null=True)
    revokedAt = fields.DateTimeField(allow_null=True)


class IssuedToken(Token):
    token = fields.CharField(help_text="The secret, which is shown only once")


class Health(Reply):
    status = fields.CharField()


class Readiness(Health):
    checks = fields.DictField(child=fields.CharField())
