"""Single flight within a process: callers with one key share one piece of work."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from time import monotonic
from typing import Generic, TypeVar

from tools.cancellation import Cancellation

T = TypeVar("T")


class Flight(Generic[T]):
    def __init__(self, start: Callable[[Cancellation], Future[T]], insistent: bool) -> None:
        self.created = monotonic()
        # An insistent flight computes for itself, and never takes another process's result.
        self.insistent = insistent
        self.abandoned = Cancellation()
        self.aboard = 0
        self.future = start(self.abandoned)


class Flights(Generic[T]):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._flights: dict[str, Flight[T]] = {}

    @contextmanager
    def board(
        self, key: str, start: Callable[[Cancellation], Future[T]], *, not_before: float | None = None
    ) -> Iterator[Flight[T]]:
        """Joins the flight for `key`, or starts one; `start` must not block. The last to leave abandons it.

        With `not_before`, only an insistent flight created since then will do. Any other is left to its own passengers.
        """
        with self._lock:
            flight = self._flights.get(key)
            if (
                flight is None
                or flight.future.done()
                or (not_before is not None and not (flight.insistent and flight.created >= not_before))
            ):
                flight = self._flights[key] = Flight(start, insistent=not_before is not None)
            flight.aboard += 1
        try:
            yield flight
        finally:
            with self._lock:
                flight.aboard -= 1
                last = not flight.aboard
                if last and self._flights.get(key) is flight:
                    del self._flights[key]
            if last and not flight.future.done():
                flight.future.cancel()
                flight.abandoned.cancel()
