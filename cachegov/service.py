"""Gets a call's result: from the store, from someone else's computation, or from our own."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from random import getrandbits
from time import monotonic
from typing import Any

from cachetools import TTLCache
from django.conf import settings

from cachegov.backend import open_backend
from cachegov.coalescing.flights import Flight, Flights
from cachegov.coalescing.leases import Computation, Leases
from cachegov.computing import Computer
from cachegov.entry import Failure
from cachegov.invalidation.intents import WriteFlushes
from cachegov.keys.plans import Plan, plan_for
from cachegov.keys.stamps import stamps_for
from cachegov.limits.admission import MAX_QUEUE_SECONDS, WaitingLimit
from cachegov.outcome import CacheRequest, CallerLeft, CallOptions, Kind, Miss, Outcome
from cachegov.store.base import Lease, StoreUnavailable
from tools.access.grants import Grant
from tools.concurrency import Tasks
from tools.connectors.base import Uncacheable
from tools.control.state import ControlState
from tools.errors import Cancelled, GatewayError, Overloaded, UpstreamTimeout
from tools.execution.executor import Executor, target_of
from tools.execution.sources import Sources
from tools.values import jsonvalue

LOG_BYPASS_SECONDS = 60
logger = logging.getLogger(__name__)


class CacheService:
    def __init__(self, state: ControlState, sources: Sources, executor: Executor) -> None:
        self._state, self._sources = state, sources
        self.store, limits = open_backend()
        self.waiting = WaitingLimit(settings.MAX_WAITING_CALLS)
        self._flushes = WriteFlushes(state)
        self._computer = Computer(executor, self._flushes, limits, keeps_text=self.store.backend == "memory")
        self._flights: Flights[Computation] = Flights()
        self._leases = Leases(self.store, settings.CACHE_LEASE_SECONDS, settings.CACHE_MAX_ENTRY_BYTES)
        self._writes = Tasks()
        self._logged: TTLCache[tuple[str, str], bool] = TTLCache(10_000, LOG_BYPASS_SECONDS)

    async def finish_calls(self) -> None:
        """Cancels the reads that are still under way, and waits for the writes."""
        await self._flights.close()
        await self._writes.finish()

    async def close(self) -> None:
        self._leases.close()
        await self.store.close()

    async def request_for(
        self, request_id: str, arrived: float, grant: Grant, arguments: dict[str, Any], options: CallOptions
    ) -> CacheRequest:
        """Counts the call against the tool's rate limit, and makes its key."""
        if grant.tool.spec.rate_limit:
            await self._computer.check_rate(grant, grant.tool.spec.rate_limit)
        plan, canonical = await self._plan(grant, arguments), jsonvalue.canonical(arguments)
        return CacheRequest(request_id, arrived, plan, canonical, plan.fingerprint(canonical), options)

    async def look_up(self, request: CacheRequest) -> Outcome | Miss:
        if request.plan.bypass or request.options.no_cache:
            return Miss(request.plan.bypass)
        try:
            entry = await self.store.get(request.fingerprint.name)
            if entry is None:
                return Miss()
            if entry.proof is not None and not await self._still_holds(request, entry.proof):
                return Miss(rejected=entry.origin)
        except (StoreUnavailable, Uncacheable) as fault:
            self._log_bypass(request.plan.grant, fault.reason, fault.cause)
            return Miss(fault.reason)
        return Outcome(request, "hit", "", entry)

    async def obtain(self, request: CacheRequest, miss: Miss) -> Outcome:
        """A failure is an outcome too. Cancelling this raises `CallerLeft`."""
        grant = request.plan.grant
        try:
            with self.waiting.take(grant.source_key, grant.caller.tenant):
                if grant.tool.spec.writes:
                    return await self._write(request)
                if miss.bypass:
                    return await self._read_alone(request, miss.bypass)
                # Two flights at most: the second begins after this request did, so its result needs no check.
                outcome = await self._share(request, miss, fresh=request.options.no_cache)
                outcome = outcome or await self._share(request, miss, fresh=True)
                if outcome is None:
                    raise Overloaded("The shared computation was turned away.")
                return outcome
        except GatewayError as error:
            return Outcome(request, "bypass" if miss.bypass else "miss", _reason(request, miss), error)

    async def _plan(self, grant: Grant, arguments: dict[str, Any]) -> Plan:
        tool = grant.tool
        if not tool.spec.cache.enabled:
            return plan_for(grant, "", None, "write" if tool.spec.writes else "cache_disabled")
        stamps = await stamps_for(self._state, tool, grant.caller.tenant)
        plan = plan_for(grant, stamps, None, None)
        if plan.bypass:
            self._log_bypass(grant, plan.bypass)
        if plan.bypass or not tool.has_source_state:
            return plan
        try:
            # Checks have their own share of the waiting places, so that hits go on under a load of misses.
            with self.waiting.take(f"{grant.source_key}/check", grant.caller.tenant), self._sources.use(tool) as client:
                return plan_for(grant, stamps, await client.source_state(target_of(grant)), None)
        except Uncacheable as fault:
            self._log_bypass(grant, fault.reason, fault.cause)
            return plan_for(grant, stamps, None, fault.reason)

    async def _still_holds(self, request: CacheRequest, proof: bytes) -> bool:
        grant = request.plan.grant
        with (
            self.waiting.take(f"{grant.source_key}/check", grant.caller.tenant),
            self._sources.use(grant.tool) as client,
        ):
            return await client.still_holds(target_of(grant), proof, request.arrived)

    async def _read_alone(self, request: CacheRequest, reason: str) -> Outcome:
        try:
            computing = self._computer.compute(request, to_store=False)
            computed = await (asyncio.wait_for(computing, _patience(request)) if request.options.timeout else computing)
        except TimeoutError:
            raise UpstreamTimeout from None
        except asyncio.CancelledError:
            raise CallerLeft(Outcome(request, "bypass", reason, Cancelled())) from None
        return Outcome(request, "bypass", reason, computed.entry)

    async def _write(self, request: CacheRequest) -> Outcome:
        """Until it has a place, a write can be given up. From then on it is seen through, whatever its caller does."""
        grant, write = request.plan.grant, None
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_patience(request)):
                    await self._computer.take_place(grant)
                    write = self._writes.start(self._computer.compute_in_place(request, to_store=False))
                    return Outcome(request, "bypass", "write", (await asyncio.shield(write)).entry)
            if write:
                # If the control database is away, the write's own flush or its intent follows.
                with suppress(GatewayError):
                    await self._flushes.flush_now(grant)
        except asyncio.CancelledError:
            raise CallerLeft(Outcome(request, "bypass", "write", Cancelled(), write)) from None
        return Outcome(request, "bypass", "write", UpstreamTimeout(), write)

    async def _share(self, request: CacheRequest, miss: Miss, *, fresh: bool) -> Outcome | None:
        """Joins a flight or leads one. None if its result does not apply to this request."""
        name = request.fingerprint.name
        joined = self._flights.find(name, not_before=request.arrived if fresh else None)
        flight = joined or self._start_flight(request, miss, fresh)
        kind: Kind = "coalesced" if joined else "miss"
        reason = _reason(request, miss)
        # The computation has its own deadline. Beyond it, a caller allows for the queue and one takeover.
        allowed = 2 * request.plan.grant.tool.spec.execution.timeout_ms / 1000 + MAX_QUEUE_SECONDS
        try:
            with self._flights.join(name, flight):
                async with asyncio.timeout(_patience(request, allowed + settings.CACHE_LEASE_SECONDS)):
                    computed = await flight.result()
            return self._outcome_of(request, computed, reason) if await self._applies(request, computed) else None
        except TimeoutError:
            return Outcome(request, kind, reason, UpstreamTimeout())
        except asyncio.CancelledError:
            raise CallerLeft(Outcome(request, kind, reason, Cancelled())) from None
        except GatewayError as error:
            # A limit that stopped the leader may be the leader's alone.
            if error.is_refusal and joined and not fresh:
                return None
            return Outcome(request, kind, reason, Failure.of(error).error())

    def _start_flight(self, request: CacheRequest, miss: Miss, fresh: bool) -> Flight[Computation]:
        lease = Lease(request.fingerprint.name, f"{getrandbits(128):032x}")
        compute = partial(self._computer.compute, request, to_store=True)
        work = self._leases.compute_once(lease, compute, rejected=miss.rejected, steal=fresh)
        return Flight(work, partial(self._leases.has_followers, lease), is_fresh=fresh)

    async def _applies(self, request: CacheRequest, computed: Computation) -> bool:
        """A computation that began before this request may have missed a commit that the request must see."""
        if computed.began is not None and computed.began >= request.arrived:
            return True
        if computed.unstorable:
            return False
        try:
            return computed.entry.proof is None or await self._still_holds(request, computed.entry.proof)
        except Uncacheable:
            return False

    def _outcome_of(self, request: CacheRequest, computed: Computation, reason: str) -> Outcome:
        entry = computed.entry
        if entry.origin != request.id:
            return Outcome(request, "coalesced", "", entry)
        fault = computed.store_fault
        if bypass := computed.unstorable or (fault and fault.reason):
            self._log_bypass(request.plan.grant, bypass, fault.cause if fault else "")
            return Outcome(request, "bypass", bypass, entry)
        return Outcome(request, "miss", "too_large_to_store" if computed.too_large else reason, entry)

    def _log_bypass(self, grant: Grant, reason: str, cause: str = "") -> None:
        """Once a minute for each tool and reason. A cause names a fault, and never quotes data."""
        if (grant.tool.name, reason) not in self._logged:
            self._logged[grant.tool.name, reason] = True
            why = f"{reason} ({cause})" if cause else reason
            logger.log(logging.WARNING if cause else logging.INFO, "%s bypassed the cache: %s.", grant.tool.name, why)


def _reason(request: CacheRequest, miss: Miss) -> str:
    return miss.bypass or ("no_cache" if request.options.no_cache else "source_changed" if miss.rejected else "")


def _patience(request: CacheRequest, default: float | None = None) -> float | None:
    """How many more seconds the caller will wait."""
    seconds = request.options.timeout or default
    return seconds and request.arrived + seconds - monotonic()
