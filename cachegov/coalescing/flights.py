"""Single flight within a process: callers with one key share one piece of work."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, Generic, TypeVar

from tools.concurrency import Shared, Tasks

T = TypeVar("T")
RECHECK_SECONDS = 0.1


class Flight(Shared[T]):
    def __init__(
        self, work: Coroutine[Any, Any, T], is_wanted_elsewhere: Callable[[], Awaitable[bool]], *, is_fresh: bool
    ) -> None:
        """A fresh flight computes for itself, and never takes another process's result."""
        super().__init__(work)
        self.created = monotonic()
        self.is_wanted_elsewhere, self.is_fresh = is_wanted_elsewhere, is_fresh
        self.waiters = 0


class Flights(Generic[T]):
    def __init__(self) -> None:
        self._flights: dict[str, Flight[T]] = {}
        self._tasks = Tasks()

    def find(self, key: str, *, not_before: float | None = None) -> Flight[T] | None:
        """The flight under way for `key`. With `not_before`, only a fresh one that was created since then."""
        flight = self._flights.get(key)
        if flight is None or flight.task.done():
            return None
        return flight if not_before is None or (flight.is_fresh and flight.created >= not_before) else None

    @contextmanager
    def join(self, key: str, flight: Flight[T]) -> Iterator[None]:
        """A new flight takes the key from any earlier one, which is left to its own waiters."""
        if not flight.waiters:
            self._flights[key] = flight
            self._tasks.keep(flight.task)
        flight.waiters += 1
        try:
            yield
        finally:
            flight.waiters -= 1
            if not flight.waiters and self._flights.get(key) is flight:
                del self._flights[key]
            if not flight.waiters and not flight.task.done():
                self._tasks.start(_abandon(flight))

    async def close(self) -> None:
        await self._tasks.cancel()


async def _abandon(flight: Flight[T]) -> None:
    while not flight.task.done() and await flight.is_wanted_elsewhere():
        await asyncio.sleep(RECHECK_SECONDS)
    flight.task.cancel()
