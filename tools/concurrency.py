"""The few ways in which work is shared between tasks, and crosses between the event loop and threads."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Shared(Generic[T]):
    """Work for which many tasks may wait. One of them being cancelled does not cancel the work."""

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self._ended = asyncio.Event()
        self.task = asyncio.create_task(work)
        self.task.add_done_callback(self._end)

    async def result(self) -> T:
        await self._ended.wait()
        return self.task.result()

    def _end(self, task: asyncio.Task[T]) -> None:
        # Taking the exception keeps asyncio from logging one for which nobody waited.
        if not task.cancelled():
            task.exception()
        self._ended.set()


class Tasks:
    """Tasks that outlive the request which began them. The loop itself holds tasks only weakly."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return self.keep(asyncio.create_task(work))

    def keep(self, task: asyncio.Task[T]) -> asyncio.Task[T]:
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def finish(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await self.finish()


class Threads:
    """A bounded number of threads for work that blocks. They start as they are needed."""

    def __init__(self, name: str, count: int) -> None:
        self._pool = ThreadPoolExecutor(count, name)

    async def run(self, work: Callable[[], T]) -> T:
        """Cancelling this takes the work out of the queue, but does not stop it once it has begun."""
        return await asyncio.get_running_loop().run_in_executor(self._pool, work)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)


class Portal:
    """Lets a thread wait for a coroutine on the loop where the portal was made. Never use it on that loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            # After Ctrl-C or a signal. It does nothing to work that has ended.
            future.cancel()

    def iterate(self, items: AsyncIterator[T]) -> Iterator[T]:
        async def take() -> list[T]:
            async for item in items:
                return [item]
            return []

        while taken := self.run(take()):
            yield taken[0]
