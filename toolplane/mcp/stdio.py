"""MCP's stdio transport: one message a line, each answered by a task of its own."""

import asyncio
from contextlib import suppress
from functools import partial
from itertools import count
from typing import IO, Any

from django.conf import settings

from toolplane.mcp import messages
from toolplane.mcp.messages import ProtocolError, RequestId
from toolplane.mcp.protocol import MessageHandler
from toolplane.runtime import Runtime
from toolplane.web.connection import BEAT_SECONDS
from tools.concurrency import Tasks, Threads
from tools.errors import GatewayError, Overloaded, TooLarge
from tools.identity.callers import Login
from tools.values import jsonvalue

MAX_RUNNING = 256


class StdioServer:
    def __init__(
        self, runtime: Runtime, login: Login, output: IO[bytes], module: str | None = None, search: bool = False
    ) -> None:
        self._runtime, self._login, self._output, self._module, self._search = runtime, login, output, module, search
        # Standard output may be a file, or a pipe that is full, and either blocks.
        self._writer = Threads("stdout", 1)
        self._tasks = Tasks()
        self._running = 0
        self._by_id: dict[RequestId, asyncio.Task[None]] = {}

    def serve(self, lines: IO[bytes]) -> None:
        """Reads on this thread until the input ends, then waits for the answers. An interruption cancels them."""
        run = self._runtime.portal.run
        try:
            while line := lines.readline(settings.MAX_BODY_BYTES + 1):
                if len(line) > settings.MAX_BODY_BYTES:
                    run(self._refuse(None, TooLarge(f"A message is larger than {settings.MAX_BODY_BYTES:,} bytes.")))
                    while line and not line.endswith(b"\n"):
                        line = lines.readline(2**16)
                elif line.strip():
                    run(self._accept(line))
            run(self._tasks.finish())
        finally:
            run(self._tasks.cancel())
            self._writer.close()

    async def _accept(self, line: bytes) -> None:
        try:
            message = jsonvalue.decode(line.removeprefix(b"\xef\xbb\xbf"))
        except jsonvalue.InvalidJson as error:
            return await self._refuse(None, ProtocolError(messages.PARSE_ERROR, f"The message {error}."))
        request_id = _id_in(message, "id")
        if type(message) is dict and message.get("method") == "notifications/cancelled":
            target = _id_in(message.get("params"), "requestId")
            if target is not None and (task := self._by_id.get(target)):
                task.cancel()
        elif self._running >= MAX_RUNNING:
            await self._refuse(request_id, Overloaded(f"{MAX_RUNNING} requests are already running."))
        else:
            self._running += 1
            task = self._by_id[request_id] = self._tasks.start(self._run(message))
            task.add_done_callback(partial(self._forget, request_id))

    def _forget(self, request_id: RequestId, task: asyncio.Task[None]) -> None:
        self._running -= 1
        if self._by_id.get(request_id) is task:
            del self._by_id[request_id]

    async def _run(self, message: Any) -> None:
        """A cancelled request gets no reply."""
        if type(message) is list and 0 < len(message) <= messages.MAX_BATCH:
            await self._write(messages.batch([await self._answer(each) for each in message]))
        else:
            await self._write(await self._answer(message))

    async def _answer(self, message: Any) -> bytes:
        """Signs in for each message, so that a revocation holds at once."""
        record = self._runtime.trail.begin("stdio", "message")
        try:
            caller = await self._runtime.pipeline.sign_in(self._login, record)
            caller.check_scope("mcp")
        except Exception as problem:
            error, request_id = record.fail(problem), _id_in(message, "id")
            return b"" if request_id is None else messages.error_body(request_id, error)
        handler = MessageHandler(self._runtime, self._login, caller, record, None, self._module, self._search)
        beating = asyncio.create_task(self._beat(message))
        try:
            return (await handler.answer(message)).body
        finally:
            beating.cancel()

    async def _beat(self, message: Any) -> None:
        for seconds in count(1):
            await asyncio.sleep(BEAT_SECONDS)
            await self._write(messages.progress(message, seconds))

    async def _refuse(self, request_id: RequestId, error: GatewayError) -> None:
        await self._write(messages.error_body(request_id, self._runtime.trail.begin("stdio", "message").fail(error)))

    async def _write(self, body: bytes) -> None:
        def write() -> None:
            # A client that has gone also ends the input.
            with suppress(BrokenPipeError):
                self._output.write(body + b"\n")
                self._output.flush()

        if body:
            await self._writer.run(write)


def _id_in(members: Any, name: str) -> RequestId:
    value = members.get(name) if type(members) is dict else None
    return value if type(value) in (int, str) else None
