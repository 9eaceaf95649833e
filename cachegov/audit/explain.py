"""Says in words why a request was a hit, a miss, coalesced or bypassed."""

from dataclasses import dataclass, field
from datetime import datetime

from cachegov.audit.reading import parts_of, provenance_of
from cachegov.models import AuditRecord

REASONS = {
    "cache_disabled": "caching is not enabled for this tool",
    "write": "the tool writes, and writes are never cached",
    "file_credential": "the tool, its source or one of its plugins uses a file credential",
    "cache_unavailable": "Redis could not be reached",
    "cache_full": "Redis is out of memory",
    "cache_refused": "Redis refused the command",
    "watermark_unavailable": "the source's watermark could not be read",
    "plugin_failed": "a plugin failed, and an unprocessed result is never stored",
    "pending": "the source answered 202, so its work was not finished",
    "partial": "the source answered 206, with only a part",
    "status_not_storable": "the source's status is not one whose reply may be stored",
    "empty_reply": "the source's reply had no body",
    "error_in_reply": "the source's reply had a top-level error",
    "html_page": "the source sent an HTML page, such as a login page, which the tool did not ask for",
    "cut_short": "the source's reply had no length, so it may have been cut short",
    "no_store": "the source said that its reply must not be stored, and the tool has no ttlSeconds",
    "private": "the source marked its reply private, and the tool has neither scope principal nor a ttlSeconds",
    "already_stale": "the source gave its reply no lifetime, and the tool has no ttlSeconds",
    "volatile_sql": "the SQL, an argument or a view uses the clock or chance",
    "clock_policy": "a row-level policy depends on the clock",
    "foreign_table": "the query read a foreign table, whose changes cannot be seen",
    "sequence": "the query read a sequence, which changes without a commit",
    "standby": "the source is a standby, which needs freshness: ttl",
    "source_unverified": "the source's freshness could not be checked",
    "no_cache": "the request said Cache-Control: no-cache",
    "source_changed": "the source's data or schema had changed since the stored result was computed",
    "too_large_to_store": "the result is too large to store",
}
PARTS = {
    "objectClass": "object class",
    "tenant": "tenant",
    "environment": "environment",
    "region": "region",
    "scope": "scope",
    "subject": "scope's subject",
    "module": "module",
    "tool": "tool",
    "version": "tool version",
    "toolRevision": "tool revision",
    "sourceRevision": "source revision",
    "pluginRevisions": "plugin revisions",
    "policyVersion": "policy version",
    "context": "execution context",
    "schemaVersion": "source's schema version",
    "credentialVersion": "credential version",
    "watermark": "source's watermark",
    "flushStamps": "flush stamp",
    "arguments": "arguments",
}


@dataclass(frozen=True, slots=True)
class Explanation:
    summary: str
    # The request that computed the result or, for a miss, the last similar one.
    related: AuditRecord | None = None
    # Names from `PARTS`.
    changed: list[str] = field(default_factory=list)


def explain(record: AuditRecord, origin: AuditRecord | None) -> Explanation:
    """`origin` is what `find_origin` gives."""
    if record.outcome == "refused":
        return Explanation(f"Refused with {record.error} ({record.status}) before the cache was consulted.")
    if record.action != "call":
        return Explanation(f"Not a tool call ({record.action}); answered with status {record.status}.")
    explanation = _explain_call(record, origin)
    if record.error:
        summary = f"{explanation.summary} The request then ended with {record.error} ({record.status})."
        return Explanation(summary, explanation.related, explanation.changed)
    return explanation


def differences(one: AuditRecord, other: AuditRecord) -> list[str]:
    ours, theirs = parts_of(one), parts_of(other)
    return [name for name in PARTS if ours.get(name) != theirs.get(name)]


def _explain_call(record: AuditRecord, origin: AuditRecord | None) -> Explanation:
    reason = REASONS.get(record.reason, record.reason.replace("_", " "))
    if record.outcome == "bypass":
        return Explanation(f"Bypassed the cache: {reason}.")
    if record.outcome == "miss":
        return _explain_miss(record, reason)
    verb = "Hit: it reused the stored result of" if record.outcome == "hit" else "Coalesced: it waited for"
    if origin is None:
        return Explanation(
            f"{verb} {f'request {record.origin_id}, whose record is gone' if record.origin_id else 'another'}."
        )
    changed = differences(record, origin)
    verdict = f"THEY DIFFER IN: {_in_words(changed)}" if changed else "Every part of the two keys is equal"
    scope = parts_of(record)["scope"]
    return Explanation(
        f"{verb} request {origin.id} by {origin.principal}, in scope {scope}. {verdict}.", origin, changed
    )


def _explain_miss(record: AuditRecord, reason: str) -> Explanation:
    previous = _last_similar(record)
    changed = differences(record, previous) if previous else []
    if reason:
        return Explanation(f"Miss: {reason}.", previous, changed)
    if previous is None:
        return Explanation("Miss: this is the first recorded call of this tool with these arguments.")
    expiry = provenance_of(previous).get("expiresAt")
    if changed == ["flushStamps"]:
        why = "a flush has replaced the stamp"
    elif changed:
        why = f"the key differs in: {_in_words(changed)}"
    elif not provenance_of(previous):
        why = "the key is the same, but that call failed or was cancelled, and errors are never stored"
    elif expiry and datetime.fromisoformat(expiry) <= record.at:
        why = f"the key is the same, but its entry expired at {expiry}"
    else:
        why = "the key is the same, so its entry was evicted, damaged, never stored, or in another worker's memory"
    return Explanation(f"Miss: compared with the last similar call, request {previous.id}, {why}.", previous, changed)


def _last_similar(record: AuditRecord) -> AuditRecord | None:
    """The nearest earlier computation with these arguments: with the same key, caller or tenant, in that order."""
    earlier = AuditRecord.objects.filter(outcome="miss", arguments=record.arguments, id__lt=record.id).order_by("-id")
    return max(
        earlier[:1000],
        key=lambda other: (other.key == record.key, other.principal == record.principal, other.tenant == record.tenant),
        default=None,
    )


def _in_words(parts: list[str]) -> str:
    return ", ".join(PARTS[name] for name in parts)
