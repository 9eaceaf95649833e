"""Lets a plain test call code that lives on an event loop."""

import asyncio
import inspect


class Loop:
    """An event loop that runs only while the test waits for it, so that the test decides the schedule."""

    def __init__(self, runner):
        self._runner = runner

    def run(self, work):
        async def wait():
            async with asyncio.timeout(60):
                return await work

        return self._runner.run(wait())

    def start(self, work):
        """Gives the task once it has come as far as it can."""
        task = self._runner.get_loop().create_task(work)
        self.settle()
        return task

    def settle(self):
        for _ in range(10):
            self.run(asyncio.sleep(0))

    def until(self, condition):
        async def poll():
            while not condition():
                await asyncio.sleep(0.001)

        self.run(poll())

    def blocking(self, subject):
        return _Blocking(self, subject)


class _Blocking:
    """`subject`, with each coroutine run to its end, and each asynchronous iterator made a list."""

    def __init__(self, loop, subject):
        self.loop, self.subject = loop, subject

    def __getattr__(self, name):
        member = getattr(self.subject, name)
        if inspect.isasyncgenfunction(member):
            return lambda *given, **named: self.loop.run(_listed(member(*given, **named)))
        if inspect.iscoroutinefunction(member):
            return lambda *given, **named: self.loop.run(member(*given, **named))
        return member


async def _listed(items):
    return [item async for item in items]
