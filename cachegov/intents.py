"""`flushOn`: a write's flush is promised before the write is sent, and happens whatever becomes of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from fnmatch import filter as matching

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from cachegov.models import FlushIntent
from cachegov.stamps import EVERYTHING, replace_stamps
from tools.access import Grant
from tools.control.changes import Draft, change, outlast_leases
from tools.control.database import writer
from tools.control.state import state
from tools.errors import ControlUnavailable, GatewayError, ResultWithheld
from tools.models import Tool

# Intents are looked at a few times a second, so one falls due this much before its write's deadline.
LEAD_SECONDS = 0.3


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
    now = timezone.now()
    due = FlushIntent.objects.filter(due_at__lte=now)
    if due.exists():
        with change() as draft:
            # Listed once: an intent that is committed meanwhile must not be moved on without its flush.
            intents = list(due)
            _replace_all(draft, intents)
            settled = FlushIntent.objects.filter(pk__in=[intent.pk for intent in intents])
            settled.filter(final_at__lte=now).delete()
            settled.update(due_at=F("final_at"))


def flush_outstanding() -> None:
    """After an outage or a restart, any write that has an intent may have happened without its flush."""
    if FlushIntent.objects.exists():
        with change(wait=False) as draft:
            _replace_all(draft, list(FlushIntent.objects.all()))


state.repairs.append(flush_outstanding)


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
    except ControlUnavailable as error:
        state.ask_for_repair()
        raise ResultWithheld(error) from None
    # Here rather than in the writer's thread, so that concurrent writes wait side by side.
    outlast_leases()


def _replace_all(draft: Draft, intents: list[FlushIntent]) -> None:
    for patterns, tenant in {(tuple(intent.patterns), intent.tenant) for intent in intents}:
        _replace(draft, patterns, tenant)


def _replace(draft: Draft, patterns: tuple[str, ...], tenant: str) -> None:
    if "*" in patterns:
        replace_stamps(draft, [EVERYTHING], tenant)
        return
    names = {pattern for pattern in patterns if "*" not in pattern}
    if wildcards := set(patterns) - names:
        cached = list(Tool.objects.filter(cached=True).values_list("name", flat=True))
        names.update(name for pattern in wildcards for name in matching(cached, pattern))
    replace_stamps(draft, [f"tool:{name}" for name in sorted(names)], tenant)
