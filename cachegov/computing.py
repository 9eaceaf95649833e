"""One computation, from a granted call to an entry."""

import logging
import time
from collections.abc import Awaitable
from functools import lru_cache, partial
from math import inf

from cachegov.coalescing.leases import Computation
from cachegov.entry import Entry, Form, quoted
from cachegov.invalidation.intents import WriteFlushes
from cachegov.limits.admission import Admission
from cachegov.limits.counters import LocalLimits
from cachegov.outcome import CacheRequest
from tools.access.grants import Grant
from tools.errors import GatewayError, RateLimited
from tools.execution.executor import Executor, FilteredResult
from tools.keys import keyed_digest
from tools.manifests.kinds import DEFAULT_CONCURRENCY, RateLimit
from tools.tracing import Trace
from tools.values import jsonvalue

# No sweep can tell that a watermark has moved on, so its entries must not stay for ever.
MAX_WATERMARKED_SECONDS = 86_400
_FORMS: dict[type, Form] = {dict: Form.OBJECT, str: Form.STRING}
logger = logging.getLogger(__name__)


class Computer:
    def __init__(self, executor: Executor, flushes: WriteFlushes, limits: LocalLimits, *, keeps_text: bool) -> None:
        """`keeps_text` stores a result's text form too. From Redis, reading it would cost more than making it."""
        self._executor, self._flushes, self._limits, self._keeps_text = executor, flushes, limits, keeps_text
        self._admission = Admission()

    async def check_rate(self, grant: Grant, limit: RateLimit) -> None:
        name = _limit_name(grant, per_principal=True)
        if wait := await self._limits.throttle(name, limit.requests_per_second, limit.burst):
            raise RateLimited("This tool's rate limit is used up.", retry_after=wait)

    async def compute(self, request: CacheRequest, *, to_store: bool) -> Computation:
        await self.take_place(request.plan.grant)
        return await self.compute_in_place(request, to_store=to_store)

    def take_place(self, grant: Grant) -> Awaitable[None]:
        """Waits for one of the source's places, which `compute_in_place` gives back."""
        limit = grant.tool.source.max_concurrency if grant.tool.source else DEFAULT_CONCURRENCY
        return self._admission.enter(grant.source_key, limit, grant.caller.tenant)

    async def compute_in_place(self, request: CacheRequest, *, to_store: bool) -> Computation:
        """It raises only `GatewayError`, unless it is cancelled."""
        grant = request.plan.grant
        try:
            compute = self._compute_within_limit if grant.tool.spec.concurrency else self._compute
            return await compute(request, to_store)
        except GatewayError:
            raise
        except Exception:
            logger.exception("A computation failed unexpectedly.", extra={"request_id": request.id})
            raise GatewayError("The gateway failed while running the tool.") from None
        finally:
            self._admission.leave(grant.source_key, grant.caller.tenant)

    async def _compute_within_limit(self, request: CacheRequest, to_store: bool) -> Computation:
        grant = request.plan.grant
        concurrency, seconds = grant.tool.spec.concurrency, grant.tool.spec.execution.timeout_ms / 1000 + 1
        assert concurrency is not None
        name = _limit_name(grant, concurrency.per_principal)
        try:
            if not await self._limits.occupy(name, request.id, concurrency.limit, seconds):
                raise RateLimited("This tool is already running as many calls as it may.")
            return await self._compute(request, to_store)
        finally:
            await self._limits.vacate(name, request.id)

    async def _compute(self, request: CacheRequest, to_store: bool) -> Computation:
        plan, began = request.plan, time.monotonic()
        trace = request.options.trace or Trace(request.id)
        send = partial(self._executor.execute, plan.grant, request.canonical_arguments, plan.audience, trace)
        filtered = await self._flushes.run_and_flush(plan.grant, send)
        kept = to_store and not filtered.result.unstorable
        entry = _entry(request, filtered, time.monotonic() - began, kept, kept and self._keeps_text)
        return Computation(entry, began, filtered.result.unstorable)


def _limit_name(grant: Grant, per_principal: bool) -> str:
    who = jsonvalue.encode([grant.caller.tenant, grant.caller.principal])
    return f"{grant.tool.name}:{keyed_digest('limits', who)}" if per_principal else grant.tool.name


def _entry(request: CacheRequest, filtered: FilteredResult, seconds: float, kept: bool, with_text: bool) -> Entry:
    plan, result, now = request.plan, filtered.result, time.time()
    life = min(
        plan.grant.tool.spec.cache.ttl_seconds or inf,
        inf if result.max_age is None else result.max_age - seconds,
        MAX_WATERMARKED_SECONDS if plan.boundary.watermark else inf,
    )
    provenance = {
        "originRequestId": request.id,
        "scope": plan.boundary.scope,
        "computedAt": _timestamp(now),
        "expiresAt": _timestamp(now + life) if kept and life < inf else None,
        "evidence": filtered.evidence,
    }
    form = Form.MCP if result.is_mcp else _FORMS.get(type(result.value), Form.OTHER)
    return Entry(
        body=filtered.body,
        text=quoted(filtered.body) if with_text and form in (Form.OBJECT, Form.OTHER) else b"",
        form=form,
        origin=request.id,
        computed_at=now,
        expires_at=now + life,
        compute_micros=int(seconds * 1e6),
        provenance=jsonvalue.encode(provenance)[1:-1],
        proof=result.proof,
        upstream=jsonvalue.encode(result.upstream) if result.upstream else b"",
        has_news=bool(result.upstream and result.upstream.is_news),
    )


def _timestamp(seconds: float) -> str:
    return f"{_to_the_second(int(seconds))}.{int(seconds % 1 * 1000):03}Z"


@lru_cache(maxsize=64)
def _to_the_second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
