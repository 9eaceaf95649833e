"""Bounds on running and waiting, so that no source or tenant can take a whole worker."""

import asyncio
from collections import deque
from collections.abc import Hashable
from contextlib import AbstractContextManager

from msgspec import Struct

from tools.errors import Overloaded

MAX_QUEUE_SECONDS = 5.0


class WaitingLimit:
    """Counts the calls that wait for a source.

    A source may have twice as many as there are places left, and one tenant at one source one and a half times as
    many. Of 1,000 places, a lone source can thus fill 667 and a lone tenant 600, so some are always left for others.
    """

    def __init__(self, total: int) -> None:
        self.total = total
        self.taken = 0
        # By source, and by source and tenant.
        self._held: dict[Hashable, int] = {}

    def take(self, source: str, tenant: str) -> AbstractContextManager[None]:
        """Gives the place, which leaving its block gives back."""
        free, held = self.total - self.taken, self._held.get
        if held(source, 0) >= 2 * free or held((source, tenant), 0) >= 1.5 * free:
            raise Overloaded("Too many calls are waiting for this tool's source.")
        self.count(source, tenant, 1)
        return _Place(self, source, tenant)

    def count(self, source: str, tenant: str, step: int) -> None:
        self.taken += step
        _add(self._held, source, step)
        _add(self._held, (source, tenant), step)


class _Place(Struct, gc=False):
    limit: WaitingLimit
    source: str
    tenant: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.limit.count(self.source, self.tenant, -1)


class _SourceQueue:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.busy = 0
        self.running: dict[Hashable, int] = {}
        # By tenant. A dictionary keeps its order, which is the order of turns.
        self.waiting: dict[str, deque[asyncio.Future[None]]] = {}

    def has_room_for(self, tenant: str) -> bool:
        return self.busy < self.limit and self.running.get(tenant, 0) < max(1, self.limit * 3 // 4)

    def count(self, tenant: str, step: int) -> None:
        self.busy += step
        _add(self.running, tenant, step)

    def admit_waiting(self) -> None:
        while self.waiting and (tenant := next(filter(self.has_room_for, self.waiting), None)) is not None:
            turns = self.waiting.pop(tenant)
            turn = turns.popleft()
            if turns:
                self.waiting[tenant] = turns
            if not turn.done():
                self.count(tenant, 1)
                turn.set_result(None)


class Admission:
    """Limits each source's computations. Tenants take turns, and none gets more than three quarters of the places."""

    def __init__(self) -> None:
        # Only those of sources with a call that runs or waits.
        self._queues: dict[str, _SourceQueue] = {}

    async def enter(self, source: str, limit: int, tenant: str) -> None:
        """Unless this raises, call `leave` afterwards."""
        queue = self._queues.get(source) or self._queues.setdefault(source, _SourceQueue(limit))
        queue.limit = limit
        if tenant not in queue.waiting and queue.has_room_for(tenant):
            queue.count(tenant, 1)
            return
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        turns = queue.waiting.setdefault(tenant, deque())
        while turns and turns[0].done():
            turns.popleft()
        turns.append(turn)
        queue.admit_waiting()
        try:
            async with asyncio.timeout(MAX_QUEUE_SECONDS):
                await turn
        except (TimeoutError, asyncio.CancelledError) as error:
            # The place may have been given between the cancellation and our waking.
            if not turn.cancelled():
                self.leave(source, tenant)
            if isinstance(error, TimeoutError):
                raise Overloaded("This tool's source is too busy to take another call.") from None
            raise

    def leave(self, source: str, tenant: str) -> None:
        queue = self._queues[source]
        queue.count(tenant, -1)
        queue.admit_waiting()
        if not queue.busy:
            del self._queues[source]


def _add(counts: dict[Hashable, int], holder: Hashable, step: int) -> None:
    if count := counts.pop(holder, 0) + step:
        counts[holder] = count
