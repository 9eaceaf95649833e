"""Gets a result for a fingerprint: from the store, from someone else's computation, or from our own."""

import logging
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, Future
from functools import partial
from time import monotonic

from django.conf import settings
from msgspec import Struct

from cachegov.audit.record import Record
from cachegov.backend import backend, seats
from cachegov.coalescing.flights import Flight, Flights
from cachegov.coalescing.leases import Computation
from cachegov.computing import compute
from cachegov.entry import Entry, Failure
from cachegov.invalidation import intents
from cachegov.keys.plans import Plan, checking_seat
from cachegov.limits.admission import SourcePools
from cachegov.store.base import StoreUnavailable
from tools.cancellation import Cancellation
from tools.connectors.base import Uncacheable
from tools.errors import GatewayError, Overloaded, UpstreamTimeout
from tools.execution.executor import target_of
from tools.manifests.kinds import SourceSpec
from tools.tracing import Trace

# A waiting call yields this often, so that its interface can send a keep-alive or notice that the client left.
BEAT_SECONDS = 1.0
MAX_QUEUE_SECONDS = 5.0
logger = logging.getLogger(__name__)
_pools = SourcePools()
_flights: Flights[Computation] = Flights()


class Want(Struct):
    """One request's wish for a result. How it was met is written to `record`."""

    plan: Plan
    name: str
    canonical_arguments: bytes
    record: Record
    arrived: float
    timeout: float | None
    no_cache: bool
    trace: Trace | None
    bypass: str | None
    # The origin of a stored entry that the source no longer vouches for.
    rejected: str | None = None


def look_up(want: Want) -> Entry | None:
    if want.bypass or want.no_cache:
        return None
    try:
        entry = backend().store.get(want.name)
        if entry is not None and entry.proof is not None and not _still_holds(want, entry.proof):
            want.rejected = entry.origin
            return None
    except (StoreUnavailable, Uncacheable) as fault:
        want.bypass = fault.reason
        return None
    if entry is not None:
        _note_reuse(want.record, "hit", entry)
    return entry


def obtain(want: Want) -> Generator[None, None, Entry]:
    """Waits for two flights at most: the second begins after this request did, so its result needs no check."""
    record, grant = want.record, want.plan.grant
    record.outcome = "bypass" if want.bypass else "miss"
    record.reason = want.bypass or ("no_cache" if want.no_cache else "source_changed" if want.rejected else "")
    with seats.take(grant.source_key, grant.caller.tenant):
        computed = yield from _fly(want, insist=want.no_cache)
        if computed is None:
            computed = yield from _fly(want, insist=True)
    if computed is None:
        raise Overloaded("The shared computation was turned away.")
    # A waiter keeps it too, since the leader may have left before there was any.
    record.provenance = computed.entry.provenance.decode()
    if computed.entry.origin != record.id:
        _note_reuse(record, "coalesced", computed.entry)
    elif not want.bypass and (reason := computed.unstorable or computed.store_fault):
        record.outcome, record.reason = "bypass", reason
    elif computed.too_large:
        record.reason = "too_large_to_store"
    return computed.entry


def _fly(want: Want, *, insist: bool) -> Generator[None, None, Computation | None]:
    """None if the flight's outcome does not apply to this request."""
    grant, record = want.plan.grant, want.record
    leading = False

    def start(abandoned: Cancellation) -> Future[Computation]:
        nonlocal leading
        leading = True
        work: Callable[[Cancellation], Computation]
        work = partial(compute, want.plan, want.canonical_arguments, record.id, want.trace or Trace(record.id))
        if not want.bypass:
            work = partial(backend().leases.compute_once, want.name, work, rejected=want.rejected, insist=insist)
        pool = _pools.get(grant.source_key, (grant.tool.source or SourceSpec("")).max_concurrency)
        return pool.submit(grant.caller.tenant, partial(_contain, work, abandoned, record.id))

    # A call that bypasses the cache flies alone, under its own request id.
    key = record.id if want.bypass else want.name
    with _flights.board(key, start, not_before=want.arrived if insist else None) as flight:
        if not want.bypass:
            record.outcome = "miss" if leading else "coalesced"
        try:
            error = yield from _wait(flight, _deadline(want))
        except UpstreamTimeout:
            if flight.future.running():
                intents.flush_now(grant)
            raise
    if error is not None:
        # A limit that stopped the leader may be the leader's alone.
        if error.is_refusal and not leading and not insist:
            return None
        raise Failure.of(error).error()
    computed = flight.future.result()
    return computed if _applies(want, computed) else None


def _wait(flight: Flight[Computation], deadline: float) -> Generator[None, None, GatewayError | None]:
    while True:
        try:
            error = flight.future.exception(min(BEAT_SECONDS, deadline - monotonic()))
        except CancelledError:
            raise Overloaded("This tool's source is too busy to take another call.") from None
        except TimeoutError:
            if monotonic() >= deadline:
                raise UpstreamTimeout from None
            if monotonic() - flight.created < MAX_QUEUE_SECONDS or not flight.future.cancel():
                yield
        else:
            assert error is None or isinstance(error, GatewayError)
            return error


def _deadline(want: Want) -> float:
    """The computation has its own deadline. Beyond it, a caller allows for the queue and one takeover."""
    allowed = want.plan.grant.tool.spec.execution.timeout_ms / 1000
    return want.arrived + (want.timeout or 2 * allowed + MAX_QUEUE_SECONDS + settings.CACHE_LEASE_SECONDS)


def _applies(want: Want, computed: Computation) -> bool:
    """A computation that began before this request may have missed a commit that the request must see."""
    if computed.began is not None and computed.began >= want.arrived:
        return True
    if computed.unstorable:
        return False
    try:
        return computed.entry.proof is None or _still_holds(want, computed.entry.proof)
    except Uncacheable:
        return False


def _still_holds(want: Want, proof: bytes) -> bool:
    grant = want.plan.grant
    with checking_seat(grant):
        return grant.tool.connector.still_holds(target_of(grant), proof, want.arrived)


def _note_reuse(record: Record, outcome: str, entry: Entry) -> None:
    record.outcome, record.reason = outcome, ""
    record.origin_id, record.saved_micros = entry.origin, entry.compute_micros


def _contain(work: Callable[[Cancellation], Computation], abandoned: Cancellation, request_id: str) -> Computation:
    try:
        return work(abandoned)
    except GatewayError:
        raise
    except Exception:
        logger.exception("A computation failed unexpectedly.", extra={"request_id": request_id})
        raise GatewayError("The gateway failed while running the tool.") from None
