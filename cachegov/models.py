"""The cache's tables: stamps, flushes, audit records and statistics."""

from datetime import UTC, datetime

from django.db import models
from django.db.models import Q
from django.utils import timezone

from cachegov.audit.record import time_of
from tools.models import random_id


class Stamp(models.Model):
    """Replacing the value makes every entry that it covers unreachable."""

    # `all`, `module:NAME`, `source:NAME` or `tool:NAME`.
    target = models.CharField(max_length=140)
    # Empty for every tenant.
    tenant = models.CharField(max_length=128, blank=True)
    value = models.CharField(max_length=16, default=random_id)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["target", "tenant"], name="stamp_once")]

    def __str__(self) -> str:
        return f"{self.target} {self.tenant}".strip()


class FlushJob(models.Model):
    """An operator's flush. It took effect when the row was made; the job only deletes what it orphaned."""

    tool = models.CharField(max_length=128, blank=True)
    module = models.CharField(max_length=128, blank=True)
    tenant = models.CharField(max_length=128, blank=True)
    actor = models.CharField(max_length=300)
    created_at = models.DateTimeField(default=timezone.now)
    # Also the sign of life of whoever is working on it.
    updated_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True, blank=True)
    deleted = models.BigIntegerField(default=0)
    examined = models.BigIntegerField(default=0)
    total = models.BigIntegerField(default=0)
    cursor = models.CharField(max_length=20, default="0")

    class Meta:
        verbose_name, verbose_name_plural = "flush", "flushes"
        indexes = [models.Index(fields=["updated_at"], condition=Q(finished_at=None), name="flush_unfinished")]

    def __str__(self) -> str:
        what = f"tool {self.tool}" if self.tool else f"module {self.module}" if self.module else "everything"
        return f"{what} of tenant {self.tenant}" if self.tenant else what

    @property
    def progress(self) -> float:
        return 1.0 if self.finished_at else min(0.99, self.examined / max(self.total, 1))


class FlushIntent(models.Model):
    """Committed before a write is sent, so that its flush happens even if the worker dies."""

    # Tools' names with wildcards, or a stamp's target, such as `source:erp`.
    patterns = models.JSONField()
    tenant = models.CharField(max_length=128, blank=True)
    due_at = models.DateTimeField(db_index=True)
    # The upstream may commit late, so the flush is repeated then.
    final_at = models.DateTimeField()

    def __str__(self) -> str:
        return ", ".join(self.patterns)


class AuditRecord(models.Model):
    """One request. The columns are the fields of `audit.record.Record`, which describes them."""

    # Begins with the time, so it orders the records and serves as their time index.
    id = models.CharField(primary_key=True, max_length=32)
    interface = models.TextField()
    action = models.TextField()
    outcome = models.TextField()
    reason = models.TextField(blank=True)
    status = models.SmallIntegerField()
    error = models.TextField(blank=True)
    tenant = models.TextField(blank=True)
    principal = models.TextField(blank=True)
    environment = models.TextField(blank=True)
    via = models.TextField(blank=True)
    role = models.TextField(blank=True)
    module = models.TextField(blank=True)
    tool = models.TextField(blank=True)
    # Null when absent, which keeps the row out of that column's index.
    trace_id = models.TextField(null=True, blank=True)  # noqa: DJ001
    origin_id = models.TextField(null=True, blank=True)  # noqa: DJ001
    key = models.TextField(blank=True)
    arguments = models.TextField(blank=True)
    boundary = models.TextField(blank=True)
    provenance = models.TextField(blank=True)
    micros = models.BigIntegerField()
    saved_micros = models.BigIntegerField()

    class Meta:
        verbose_name = "request"
        indexes = [
            models.Index(fields=["outcome", "id"], name="audit_outcome"),
            models.Index(fields=["tool", "id"], name="audit_tool"),
            models.Index(fields=["tenant", "id"], name="audit_tenant"),
            models.Index(fields=["principal", "id"], name="audit_principal"),
            models.Index(fields=["origin_id", "id"], condition=Q(origin_id__isnull=False), name="audit_origin"),
            models.Index(fields=["trace_id"], condition=Q(trace_id__isnull=False), name="audit_trace"),
            models.Index(fields=["arguments", "id"], condition=Q(outcome="miss"), name="audit_computed"),
        ]

    def __str__(self) -> str:
        return self.id

    @property
    def at(self) -> datetime:
        return datetime.fromtimestamp(time_of(self.id), UTC)


class Tally(models.Model):
    """The counts of one loaded batch of audit records, waiting to be added to the roll-ups."""

    counts = models.TextField()

    def __str__(self) -> str:
        return str(self.pk)


class Rollup(models.Model):
    """Tool calls in one period. An empty tenant, module or tool stands for all of them."""

    # 60, 3600, 86400, or 0 for all time. Rows for single tools exist for the last two.
    span = models.IntegerField()
    # Unix time.
    start = models.BigIntegerField()
    tenant = models.CharField(max_length=128, blank=True)
    module = models.CharField(max_length=128, blank=True)
    tool = models.CharField(max_length=128, blank=True)
    # hit, miss, coalesced, bypass, error or refused.
    outcome = models.CharField(max_length=12)
    calls = models.BigIntegerField()
    micros = models.BigIntegerField()
    # The source's time that reuse saved. For `bypass`: what caching would have saved on repeated reads.
    saved_micros = models.BigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["span", "tenant", "tool", "module", "start", "outcome"], name="rollup_cell")
        ]
        indexes = [models.Index(fields=["span", "tenant", "outcome", "start"], name="rollup_outcome")]

    def __str__(self) -> str:
        return f"{self.span} {self.start} {self.outcome}"


class LatencyBucket(models.Model):
    """All-time calls that took at most `rollups.LATENCY_BOUNDS[bucket]`, and more than the bound before it."""

    outcome = models.CharField(max_length=12)
    bucket = models.SmallIntegerField()
    calls = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["outcome", "bucket"], name="latency_cell")]

    def __str__(self) -> str:
        return f"{self.outcome} {self.bucket}"


class Worker(models.Model):
    """A serving process's last report."""

    id = models.CharField(primary_key=True, max_length=16)
    host = models.CharField(max_length=255)
    pid = models.IntegerField()
    started_at = models.DateTimeField()
    seen_at = models.DateTimeField()
    # It has acted on every change up to this one, and loaded every audit record written before it.
    change_number = models.BigIntegerField()
    entries = models.BigIntegerField()
    bytes = models.BigIntegerField()
    evictions = models.BigIntegerField()
    waiting = models.IntegerField()
    spool_bytes = models.BigIntegerField()

    def __str__(self) -> str:
        return f"{self.host}:{self.pid}"


class Schedule(models.Model):
    """When a periodic task last began. Servers use it to take turns."""

    name = models.CharField(primary_key=True, max_length=64)
    ran_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class Verification(models.Model):
    """One run of `verify`."""

    at = models.DateTimeField(default=timezone.now)
    checked = models.BigIntegerField()
    # Reuses whose origin has no record: it was pruned, or its worker died before answering.
    unverifiable = models.BigIntegerField()
    violation_count = models.BigIntegerField()
    # The first hundred, each `{requestId, originRequestId, differs}`.
    violations = models.JSONField()

    def __str__(self) -> str:
        return f"{self.violation_count} violations in {self.checked} reuses"
