"""Finds audit records, and describes them as the API shows them."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec
from django.db.models import Q, QuerySet

from cachegov.audit.record import first_id_at
from cachegov.keys.fingerprint import Boundary
from cachegov.models import AuditRecord
from tools.credentials import has_control_character
from tools.errors import NotFound, ValidationFailed

FILTERS = ("action", "outcome", "tool", "tenant", "principal", "traceId", "originRequestId", "since", "until")
_decode_boundary = msgspec.json.Decoder(Boundary).decode


def get_record(request_id: str, roll_call: Callable[[], None]) -> AuditRecord:
    """The record may still be in a worker's spool, which a roll call loads."""
    if re.fullmatch(r"[0-9a-f]{32}", request_id):
        if not AuditRecord.objects.filter(pk=request_id).exists():
            roll_call()
        if record := AuditRecord.objects.filter(pk=request_id).first():
            return record
    raise NotFound("There is no audit record with that request id.", "Check the id. Old records are pruned.")


def find_origin(record: AuditRecord, roll_call: Callable[[], None]) -> AuditRecord | None:
    try:
        return get_record(record.origin_id, roll_call) if record.origin_id else None
    except NotFound:
        return None


def search(filters: Mapping[str, str]) -> QuerySet[AuditRecord]:
    """Newest first."""
    records = AuditRecord.objects.order_by("-id")
    for name, value in filters.items():
        if name not in FILTERS or has_control_character(value):
            raise ValidationFailed(
                f"{name[:100]}: is not a filter, or its value is not text.", f"Use {', '.join(FILTERS)}."
            )
        if name in ("since", "until"):
            records = records.filter(**{"id__gte" if name == "since" else "id__lt": _id_at(name, value)})
        elif name == "traceId":
            records = records.filter(Q(trace_id=value) | Q(id=value))
        else:
            records = records.filter(**{"origin_id" if name == "originRequestId" else name: value})
    return records


def boundary_of(record: AuditRecord) -> Boundary | None:
    return _decode_boundary(record.boundary) if record.boundary else None


def parts_of(record: AuditRecord) -> dict[str, str]:
    """Every part of the record's key, by the name that the API gives it. Empty if no key was made."""
    boundary = boundary_of(record)
    if boundary is None:
        return {}
    parts = {
        re.sub(r"_(.)", lambda m: m[1].upper(), name): part for name, part in msgspec.structs.asdict(boundary).items()
    }
    return parts | {"arguments": record.arguments}


def provenance_of(record: AuditRecord | None) -> dict[str, Any]:
    """The times and evidence of a request that computed."""
    if record and not record.provenance and record.outcome == "miss":
        # Its caller may have left while others still waited.
        record = AuditRecord.objects.filter(origin_id=record.id, outcome="coalesced").first()
    provenance: dict[str, Any] = json.loads(f"{{{record.provenance if record else ''}}}")
    return provenance


def describe(record: AuditRecord, origin: AuditRecord | None = None) -> dict[str, Any]:
    return {
        "requestId": record.id,
        "at": record.at,
        "interface": record.interface,
        "action": record.action,
        "outcome": record.outcome,
        "reason": record.reason or None,
        "status": record.status,
        "error": record.error or None,
        "tenant": record.tenant or None,
        "principal": record.principal or None,
        "environment": record.environment or None,
        "via": record.via or None,
        "role": record.role or None,
        "module": record.module or None,
        "tool": record.tool or None,
        "traceId": record.trace_id or record.id,
        "originRequestId": record.origin_id,
        "durationMs": record.micros / 1000,
        "key": record.key or None,
        "fingerprint": parts_of(record) or None,
        **provenance_of(origin or record),
    }


def _id_at(name: str, text: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
        return first_id_at((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())
    except (ValueError, OverflowError):
        raise ValidationFailed(f"{name}: must be a time such as 2027-01-02T15:04:05Z.") from None
