"""Runs control-database work off the event loop, since Django's ORM blocks."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from django.db import Error, connection

from tools.concurrency import Threads
from tools.errors import ControlUnavailable

T = TypeVar("T")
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


class DatabaseThreads(Threads):
    """A frozen database costs the caller `timeout` seconds, then a 503."""

    def __init__(self, name: str, count: int, timeout: float) -> None:
        super().__init__(name, count)
        self._timeout = timeout

    async def run(self, work: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(self._timeout):
                return await super().run(partial(_run_borrowed, work))
        except TimeoutError:
            raise ControlUnavailable from None


def _run_borrowed(work: Callable[[], T]) -> T:
    with borrowed():
        return work()
