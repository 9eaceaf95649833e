"""A write's flush is promised before the write is sent, and happens whatever becomes of it."""

from collections.abc import Callable
from datetime import timedelta
from fnmatch import filter as matching

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from cachegov.keys.stamps import EVERYTHING, replace_stamps
from cachegov.models import FlushIntent
from tools.access.grants import Grant
from tools.control import topics
from tools.control.changes import PendingChange, change, outlast_read_windows
from tools.control.database import writer
from tools.control.state import state
from tools.errors import ControlUnavailable, GatewayError, ResultWithheld
from tools.execution.executor import FilteredResult
from tools.models import Tool

# Intents are looked at a few times a second, so one falls due this much before its write's deadline.
LEAD_SECONDS = 0.3
_CACHED = "cached neighbourhoods"


def run_and_flush(grant: Grant, send: Callable[[], FilteredResult]) -> FilteredResult:
    """When this ends, the call's flush holds on every worker."""
    if not _patterns_of(grant):
        return send()
    intent = _intent_for(grant)
    if _has_readers(grant):
        writer.run(intent.save)
    is_settled = False
    try:
        product = send()
        is_settled = not product.result.is_pending
        return product
    except GatewayError as error:
        is_settled = not error.may_commit_later
        raise
    finally:
        if intent.pk or not is_settled or _has_readers_now(grant):
            _flush(intent, keep=not is_settled)


def flush_now(grant: Grant) -> None:
    """For a caller that stops waiting while its write is still under way."""
    if _patterns_of(grant):
        _flush(_intent_for(grant), keep=False)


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


def _patterns_of(grant: Grant) -> tuple[str, ...]:
    tool = grant.tool
    return (tool.neighbourhood,) if tool.flushes_neighbourhood else tool.spec.cache.flush_on or ()


def _has_readers(grant: Grant) -> bool:
    """Where nothing is cached, a write with no rule is spared two commits and a wait."""

    def load(read: set[str]) -> frozenset[str]:
        read.add(topics.CATALOG)
        rows = Tool.objects.filter(cached=True).values_list("module", "links__target").distinct()
        sources = {f"source:{target.partition('/')[2]}" for _, target in rows if target}
        return frozenset(sources | {f"module:{module}" for module, _ in rows})

    if not grant.tool.flushes_neighbourhood:
        return True
    cached = state.memo.get(_CACHED)
    return grant.tool.neighbourhood in (state.load_once(_CACHED, load) if cached is None else cached)


def _has_readers_now(grant: Grant) -> bool:
    """Caching may have been turned on while the write ran."""
    try:
        state.sync(0)
        return _has_readers(grant)
    except ControlUnavailable as error:
        raise ResultWithheld.after(error) from None


def _intent_for(grant: Grant) -> FlushIntent:
    spec = grant.tool.spec
    deadline = timezone.now() + timedelta(milliseconds=spec.execution.timeout_ms)
    return FlushIntent(
        patterns=_patterns_of(grant),
        tenant=grant.caller.tenant if spec.cache.flush_scope == "tenant" else "",
        due_at=deadline - timedelta(seconds=LEAD_SECONDS),
        final_at=deadline + timedelta(seconds=settings.FLUSH_GRACE_SECONDS),
    )


def _flush(intent: FlushIntent, *, keep: bool) -> None:
    """`keep` leaves the intent, so that the flush is repeated."""

    def commit() -> None:
        with change(wait=False) as draft:
            _replace(draft, intent.patterns, intent.tenant)
            if not keep:
                FlushIntent.objects.filter(pk=intent.pk).delete()
            elif not intent.pk:
                intent.save()

    try:
        writer.run(commit)
    except ControlUnavailable as error:
        state.ask_for_repair()
        raise ResultWithheld.after(error) from None
    # Here rather than in the writer's thread, so that concurrent writes wait side by side.
    outlast_read_windows()


def _replace_all(draft: PendingChange, intents: list[FlushIntent]) -> None:
    for patterns, tenant in {(tuple(intent.patterns), intent.tenant) for intent in intents}:
        _replace(draft, patterns, tenant)


def _replace(draft: PendingChange, patterns: tuple[str, ...], tenant: str) -> None:
    if "*" in patterns:
        replace_stamps(draft, [EVERYTHING], tenant)
        return
    targets = {pattern for pattern in patterns if ":" in pattern}
    names = {pattern for pattern in patterns if "*" not in pattern} - targets
    if wildcards := set(patterns) - names - targets:
        cached = list(Tool.objects.filter(cached=True).values_list("name", flat=True))
        names.update(name for pattern in wildcards for name in matching(cached, pattern))
    replace_stamps(draft, sorted(targets | {f"tool:{name}" for name in names}), tenant)
