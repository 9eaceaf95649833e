"""The ASGI application, for any server: a lean handler for invoke and MCP, and Django's own for every other route."""

import asyncio
import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "toolplane.settings")
django.setup(set_prefix=False)

# So that the first request does not wait for these imports.
import tools.http.wire  # noqa: F401
from toolplane.api.lean import find_route
from toolplane.bridge import DjangoBridge
from toolplane.runtime import Runtime
from toolplane.web.connection import Connection, Receive, Scope, Send, Supervisor
from tools.concurrency import Shared


class Application:
    def __init__(self) -> None:
        # Apart, since other routes' bodies are read before sign-in, and must not use up the memory of callers'.
        self._of_calls, self._of_others = Supervisor(), Supervisor()
        self._starting: Shared[tuple[Runtime, DjangoBridge]] | None = None
        self._parts: tuple[Runtime, DjangoBridge] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        runtime, bridge = self._parts or await self._started()
        route = find_route(scope["path"][:300])
        connection = Connection(scope, receive, send, self._of_calls if route else self._of_others)
        try:
            if route:
                await connection.answer(route[0](runtime, connection).dispatch(**route[1]))
            else:
                await bridge.serve(connection)
        except OSError:
            # A client that has left, or has stopped reading, gets no more.
            pass
        finally:
            connection.close()

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        runtime, bridge = await self._started()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await runtime.close()
        bridge.close()
        self._starting = self._parts = None
        await send({"type": "lifespan.shutdown.complete"})

    async def _started(self) -> tuple[Runtime, DjangoBridge]:
        """A server that sends no lifespan events starts the runtime with its first request."""
        if self._starting is None:
            self._starting = Shared(_start())
        self._parts = await self._starting.result()
        return self._parts


async def _start() -> tuple[Runtime, DjangoBridge]:
    runtime = Runtime(serves=True)
    await runtime.start()
    # On a thread, since Django's middleware looks at the disk as it loads.
    return runtime, await asyncio.to_thread(DjangoBridge, runtime)


application = Application()
