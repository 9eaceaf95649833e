"""Audits the records for reuse across a boundary. It compares who asked, and never trusts the keys."""

from collections.abc import Iterator
from typing import Any

from cachegov.audit.explain import differences
from cachegov.audit.reading import boundary_of
from cachegov.models import AuditRecord, Verification

MAX_LISTED = 100
BATCH_SIZE = 5000
# All that is compared. Records that agree in these need only one comparison between them.
_COMPARED = ("tenant", "environment", "principal", "role", "tool", "arguments", "boundary")


def verify() -> Verification:
    checked = unverifiable = violation_count = 0
    violations: list[dict[str, Any]] = []
    for batch in _reuses():
        origins = AuditRecord.objects.only(*_COMPARED).in_bulk({row[1] for row in batch})
        verdicts: dict[tuple[Any, ...], list[str]] = {}
        for row in batch:
            checked += 1
            if row[1] not in origins:
                unverifiable += 1
                continue
            if row[1:] not in verdicts:
                verdicts[row[1:]] = crossings(
                    AuditRecord(**dict(zip(_COMPARED, row[2:], strict=True))), origins[row[1]]
                )
            if differs := verdicts[row[1:]]:
                violation_count += 1
                if len(violations) < MAX_LISTED:
                    violations.append({"requestId": row[0], "originRequestId": row[1], "differs": differs})
    return Verification.objects.create(
        checked=checked, unverifiable=unverifiable, violation_count=violation_count, violations=violations
    )


def crossings(reuse: AuditRecord, origin: AuditRecord) -> list[str]:
    """The recorded boundary, and also the identities themselves, in case the boundary was built wrongly."""
    boundary = boundary_of(reuse)
    columns = ["tenant", "environment", "tool"]
    if boundary is None or boundary.scope == "principal" or (boundary.scope == "role" and not reuse.role):
        columns.append("principal")
    elif boundary.scope == "role":
        columns.append("role")
    crossed = [name for name in columns if getattr(reuse, name) != getattr(origin, name)]
    return sorted({*crossed, *differences(reuse, origin)})


def _reuses() -> Iterator[list[tuple[Any, ...]]]:
    reuses = (
        AuditRecord.objects.filter(origin_id__isnull=False).order_by("id").values_list("id", "origin_id", *_COMPARED)
    )
    last = ""
    while batch := list(reuses.filter(id__gt=last)[:BATCH_SIZE]):
        yield batch
        last = batch[-1][0]
