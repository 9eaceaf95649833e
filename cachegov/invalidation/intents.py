"""A write's flush is promised before the write is sent, and happens whatever becomes of it."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta
from fnmatch import filter as matching
from functools import partial
from itertools import count, takewhile
from time import monotonic

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from cachegov.keys.stamps import EVERYTHING, replace_stamps
from cachegov.models import FlushIntent
from tools.access.grants import Grant
from tools.control import topics
from tools.control.changes import READ_WINDOW_SECONDS, PendingChange, change
from tools.control.state import ControlState
from tools.errors import ControlUnavailable, GatewayError, ResultWithheld
from tools.execution.executor import FilteredResult
from tools.models import Tool

# Intents are looked at a few times a second, so one falls due this much before its write's deadline.
LEAD_SECONDS = 0.3
_CACHED = "cached neighbourhoods"
_Send = Callable[[], Awaitable[FilteredResult]]


class WriteFlushes:
    def __init__(self, state: ControlState) -> None:
        self._state = state
        state.repairs.append(_flush_outstanding)

    def run_and_flush(self, grant: Grant, send: _Send) -> Awaitable[FilteredResult]:
        """When this ends, the call's flush holds on every worker."""
        return self._run_and_flush(grant, send) if _patterns_of(grant) else send()

    async def _run_and_flush(self, grant: Grant, send: _Send) -> FilteredResult:
        intent = _intent_for(grant)
        if await self._has_readers(grant):
            await self._state.writer.run(intent.save)
        is_settled = is_pending = False
        try:
            filtered = await send()
            is_settled, is_pending = not filtered.result.is_pending, filtered.result.is_pending
            return filtered
        except GatewayError as error:
            is_settled = not error.may_commit_later
            raise
        finally:
            if intent.pk or not is_settled or await self._has_readers_now(grant):
                await self._flush(intent, keep=not is_settled, sooner=_sooner(intent) if is_pending else [])

    async def flush_now(self, grant: Grant) -> None:
        """For a caller that stops waiting while its write is still under way."""
        if _patterns_of(grant):
            await self._flush(_intent_for(grant), keep=False, sooner=[])

    async def _has_readers(self, grant: Grant) -> bool:
        """Where nothing is cached, a write with no rule is spared two commits and a wait."""
        if not grant.tool.flushes_neighbourhood:
            return True
        cached = self._state.memo.get(_CACHED)
        return grant.tool.neighbourhood in (
            await self._state.load_once(_CACHED, _load_cached) if cached is None else cached
        )

    async def _has_readers_now(self, grant: Grant) -> bool:
        """Caching may have been turned on while the write ran."""
        try:
            await self._state.sync(0)
            return await self._has_readers(grant)
        except ControlUnavailable as error:
            raise ResultWithheld.after(error) from None

    async def _flush(self, intent: FlushIntent, *, keep: bool, sooner: list[FlushIntent]) -> None:
        """`keep` leaves the intent, so that the flush is repeated."""
        try:
            await self._state.writer.run(partial(_commit, intent, keep, sooner))
        except ControlUnavailable as error:
            self._state.ask_for_repair()
            raise ResultWithheld.after(error) from None
        # Here rather than on the writer's thread, so that concurrent writes wait side by side.
        # By our own clock, since a loop's timers count from the start of its turn, and can fire early.
        until = monotonic() + READ_WINDOW_SECONDS
        while (left := until - monotonic()) > 0:
            await asyncio.sleep(max(left, 0.001))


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


def _flush_outstanding() -> None:
    """After an outage or a restart, any write that has an intent may have happened without its flush."""
    if FlushIntent.objects.exists():
        with change(wait=False) as draft:
            _replace_all(draft, list(FlushIntent.objects.all()))


def _patterns_of(grant: Grant) -> tuple[str, ...]:
    tool = grant.tool
    return (tool.neighbourhood,) if tool.flushes_neighbourhood else tool.spec.cache.flush_on or ()


def _load_cached(read: set[str]) -> frozenset[str]:
    read.add(topics.CATALOG)
    rows = Tool.objects.filter(cached=True).values_list("module", "links__target").distinct()
    sources = {f"source:{target.partition('/')[2]}" for _, target in rows if target}
    return frozenset(sources | {f"module:{module}" for module, _ in rows})


def _intent_for(grant: Grant) -> FlushIntent:
    spec = grant.tool.spec
    deadline = timezone.now() + timedelta(milliseconds=spec.execution.timeout_ms)
    return FlushIntent(
        patterns=_patterns_of(grant),
        tenant=grant.caller.tenant if spec.cache.flush_scope == "tenant" else "",
        due_at=deadline - timedelta(seconds=LEAD_SECONDS),
        final_at=deadline + timedelta(seconds=settings.FLUSH_GRACE_SECONDS),
    )


def _sooner(intent: FlushIntent) -> list[FlushIntent]:
    """Accepted work is mostly done within seconds, so its flush is also repeated after 1, 2, 4... of them."""
    now = timezone.now()
    times = takewhile(lambda at: at < intent.final_at, (now + timedelta(seconds=2**step) for step in count()))
    return [FlushIntent(patterns=intent.patterns, tenant=intent.tenant, due_at=at, final_at=at) for at in times]


def _commit(intent: FlushIntent, keep: bool, sooner: list[FlushIntent]) -> None:
    with change(wait=False) as draft:
        _replace(draft, intent.patterns, intent.tenant)
        if not keep:
            FlushIntent.objects.filter(pk=intent.pk).delete()
        elif not intent.pk:
            intent.save()
        FlushIntent.objects.bulk_create(sooner)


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
