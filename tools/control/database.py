"""Runs control-database work for request threads, of which there are too many to have a connection each."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from django.db import Error, connection

from tools.errors import ControlUnavailable, Overloaded

T = TypeVar("T")
TURNS = 6
logger = logging.getLogger(__name__)


@contextmanager
def borrowed() -> Iterator[None]:
    """For a long-lived thread: gives a pooled connection back afterwards, and drops a broken one."""
    try:
        yield
    except Error as error:
        connection.close()
        logger.warning("The control database failed: %s", type(error).__name__)
        raise ControlUnavailable from None
    finally:
        if connection.vendor != "sqlite":
            connection.close()


class Lane:
    """A few threads. A frozen database costs its caller `timeout` seconds, then a 503."""

    def __init__(self, name: str, threads: int, timeout: float) -> None:
        self._pool = ThreadPoolExecutor(threads, name)
        self.timeout = timeout

    def start(self, work: Callable[[], T]) -> Future[T]:
        return self._pool.submit(_run_borrowed, work)

    def run(self, work: Callable[[], T]) -> T:
        future = self.start(work)
        try:
            return future.result(self.timeout)
        except TimeoutError:
            future.cancel()
            raise ControlUnavailable from None


class Turns:
    """For requests that use the database from their own thread. A few at a time leave the lanes their connections."""

    def __init__(self) -> None:
        self._free = threading.Semaphore(TURNS)

    @contextmanager
    def take(self) -> Iterator[None]:
        if not self._free.acquire(timeout=15):
            raise Overloaded("Too many management requests are under way.")
        try:
            yield
        finally:
            connection.close()
            self._free.release()


def _run_borrowed(work: Callable[[], T]) -> T:
    with borrowed():
        return work()


# Apart, so that a write which waits for a lock holds up no read.
reader = Lane("control-read", 3, timeout=10)
writer = Lane("control-write", 1, timeout=20)
