"""`flushOn`: a write's flush is promised before the write is sent, and happens whatever becomes of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from fnmatch import filter as matching

from django.conf import settings
from django.utils import timezone

from cachegov.models import FlushIntent
from cachegov.stamps import EVERYTHING, replace_stamps
from tools.access import Grant
from tools.control.changes import Draft, change, outlast_leases
from tools.control.database import writer
from tools.errors import ControlUnavailable, GatewayError
from tools.models import Tool

# Intents are looked at a few times a second, so one falls due this much before its write's deadline.
LEAD_SECONDS = 0.3
# Intents whose flush failed in this process. They are settled as soon as the database is back.
_overdue: set[int] = set()


@contextmanager
def flushing(grant: Grant) -> Iterator[None]:
    """Around the sending of a call. When the block ends, the flush holds on every worker."""
    spec = grant.tool.spec
    if not spec.cache.flush_on:
        yield
        return
    intent = _intent_for(grant)
    writer.run(intent.save)
    known = False
    try:
        yield
        known = True
    except GatewayError as error:
        known = error.status < 499 or error.name == "TOOL_MISCONFIGURED"
        raise
    finally:
        _flush(intent, clear=known)


def flush_now(grant: Grant) -> None:
    """For a caller that stops waiting while its write is still under way."""
    if grant.tool.spec.cache.flush_on:
        _flush(_intent_for(grant), clear=False)


def settle_due() -> None:
    """Flushes for writes whose worker died, or whose outcome is unknown."""
    now, overdue = timezone.now(), set(_overdue)
    due = FlushIntent.objects.filter(due_at__lte=now) | FlushIntent.objects.filter(pk__in=overdue)
    if due.exists():
        with change() as draft:
            for patterns, tenant in {(tuple(intent.patterns), intent.tenant) for intent in due}:
                _replace(draft, patterns, tenant)
            for intent in due:
                if intent.final_at <= now:
                    intent.delete()
                elif intent.due_at <= now:
                    FlushIntent.objects.filter(pk=intent.pk).update(due_at=intent.final_at)
    _overdue.difference_update(overdue)


def _intent_for(grant: Grant) -> FlushIntent:
    spec = grant.tool.spec
    deadline = timezone.now() + timedelta(milliseconds=spec.execution.timeout_ms)
    return FlushIntent(
        patterns=spec.cache.flush_on,
        tenant=grant.caller.tenant if spec.cache.flush_scope == "tenant" else "",
        due_at=deadline - timedelta(seconds=LEAD_SECONDS),
        final_at=deadline + timedelta(seconds=settings.FLUSH_GRACE_SECONDS),
    )


def _flush(intent: FlushIntent, *, clear: bool) -> None:
    def commit() -> None:
        with change(wait=False) as draft:
            _replace(draft, intent.patterns, intent.tenant)
            if clear:
                FlushIntent.objects.filter(pk=intent.pk).delete()

    try:
        writer.run(commit)
    except ControlUnavailable:
        if intent.pk:
            _overdue.add(intent.pk)
        raise ControlUnavailable(
            "The call was sent, but the control database failed before its flush.",
            "Do not repeat a write before checking whether it happened. The flush follows once the database is back.",
        ) from None
    # Here rather than in the writer's thread, so that concurrent writes wait side by side.
    outlast_leases()


def _replace(draft: Draft, patterns: tuple[str, ...], tenant: str) -> None:
    if "*" in patterns:
        replace_stamps(draft, [EVERYTHING], tenant)
        return
    names = {pattern for pattern in patterns if "*" not in pattern}
    if wildcards := set(patterns) - names:
        cached = list(Tool.objects.filter(cached=True).values_list("name", flat=True))
        names.update(name for pattern in wildcards for name in matching(cached, pattern))
    replace_stamps(draft, [f"tool:{name}" for name in sorted(names)], tenant)
