"""One computation, from a granted call to an entry. This is what runs on a source's pool."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from math import inf

from cachegov.backend import backend
from cachegov.coalescing.leases import Computation
from cachegov.entry import Entry, Form, quoted
from cachegov.invalidation.intents import run_and_flush
from cachegov.keys.plans import Plan
from tools.access.grants import Grant
from tools.cancellation import Cancellation
from tools.errors import RateLimited
from tools.execution.executor import FilteredResult, execute
from tools.keys import keyed_digest
from tools.tracing import Trace
from tools.values import jsonvalue

# No sweep can tell that a watermark has moved on, so its entries must not stay for ever.
MAX_WATERMARKED_SECONDS = 86_400
_FORMS: dict[type, Form] = {dict: Form.OBJECT, str: Form.STRING}


def check_rate(grant: Grant) -> None:
    if limit := grant.tool.spec.rate_limit:
        name = _limit_name(grant, per_principal=True)
        if wait := backend().limits.throttle(name, limit.requests_per_second, limit.burst):
            raise RateLimited("This tool's rate limit is used up.", retry_after=wait)


def compute(
    plan: Plan, canonical_arguments: bytes, request_id: str, trace: Trace, cancellation: Cancellation
) -> Computation:
    grant = plan.grant
    cancellation.check()
    # A write that was sent is seen through, even if its caller has left.
    stop = Cancellation() if grant.tool.spec.writes else cancellation
    with _occupying(grant, request_id):
        began = time.monotonic()
        product = run_and_flush(grant, partial(execute, grant, canonical_arguments, plan.audience, trace, stop))
        seconds = time.monotonic() - began
    return Computation(_entry(plan, product, request_id, seconds), began, product.result.unstorable)


@contextmanager
def _occupying(grant: Grant, holder: str) -> Iterator[None]:
    spec = grant.tool.spec
    if spec.concurrency is None:
        yield
        return
    name = _limit_name(grant, spec.concurrency.per_principal)
    if not backend().limits.occupy(name, holder, spec.concurrency.limit, spec.execution.timeout_ms / 1000 + 1):
        raise RateLimited("This tool is already running as many calls as it may.")
    try:
        yield
    finally:
        backend().limits.vacate(name, holder)


def _limit_name(grant: Grant, per_principal: bool) -> str:
    who = jsonvalue.encode([grant.caller.tenant, grant.caller.principal])
    return f"{grant.tool.name}:{keyed_digest('limits', who)}" if per_principal else grant.tool.name


def _entry(plan: Plan, product: FilteredResult, request_id: str, seconds: float) -> Entry:
    result, now = product.result, time.time()
    life = min(
        plan.grant.tool.spec.cache.ttl_seconds or inf,
        inf if result.max_age is None else result.max_age - seconds,
        MAX_WATERMARKED_SECONDS if plan.boundary.watermark else inf,
    )
    kept = not plan.bypass and not result.unstorable
    provenance = {
        "originRequestId": request_id,
        "scope": plan.boundary.scope,
        "computedAt": _timestamp(now),
        "expiresAt": _timestamp(now + life) if kept and life < inf else None,
        "evidence": product.evidence,
    }
    form = Form.MCP if result.is_mcp else _FORMS.get(type(result.value), Form.OTHER)
    # Reading it from Redis would cost a hit more than making it again.
    keeps_text = kept and form in (Form.OBJECT, Form.OTHER) and backend().store.backend == "memory"
    return Entry(
        body=product.body,
        text=quoted(product.body) if keeps_text else b"",
        form=form,
        origin=request_id,
        computed_at=now,
        expires_at=now + life,
        compute_micros=int(seconds * 1e6),
        provenance=jsonvalue.encode(provenance)[1:-1],
        proof=result.proof,
        upstream=jsonvalue.encode(result.upstream) if result.upstream else b"",
        has_news=bool(result.upstream and result.upstream.is_news),
    )


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
