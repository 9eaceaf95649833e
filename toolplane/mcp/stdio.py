"""MCP's stdio transport: one message a line, each answered on a thread of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import IO, Any

from django.conf import settings

from cachegov.audit.record import new_record
from toolplane import pipeline
from toolplane.mcp import messages
from toolplane.mcp.messages import ProtocolError, RequestId
from toolplane.mcp.protocol import Exchange
from tools.errors import GatewayError, Overloaded, TooLarge
from tools.identity.callers import Login
from tools.values import jsonvalue

MAX_RUNNING = 256


class StdioServer:
    def __init__(self, login: Login, output: IO[bytes], module: str | None = None, search: bool = False) -> None:
        self._login, self._output, self._module, self._search = login, output, module, search
        self._writing = threading.Lock()
        self._room = threading.Semaphore(MAX_RUNNING)
        # Each running request's id, and the event that cancels it.
        self._running: dict[RequestId, threading.Event] = {}

    def serve(self, lines: IO[bytes]) -> None:
        """Returns when the input has ended and every request is answered. An interruption cancels them."""
        with ThreadPoolExecutor(MAX_RUNNING, "stdio") as pool:
            try:
                while line := lines.readline(settings.MAX_BODY_BYTES + 1):
                    if len(line) > settings.MAX_BODY_BYTES:
                        self._refuse(None, TooLarge(f"A message is larger than {settings.MAX_BODY_BYTES:,} bytes."))
                        while line and not line.endswith(b"\n"):
                            line = lines.readline(2**16)
                    elif line.strip():
                        self._accept(line, pool)
                pool.shutdown()
            finally:
                for cancelled in list(self._running.values()):
                    cancelled.set()

    def _accept(self, line: bytes, pool: ThreadPoolExecutor) -> None:
        try:
            message = jsonvalue.decode(line.removeprefix(b"\xef\xbb\xbf"))
        except jsonvalue.InvalidJson as error:
            return self._refuse(None, ProtocolError(messages.PARSE_ERROR, f"The message {error}."))
        request_id = _id_in(message, "id")
        if type(message) is dict and message.get("method") == "notifications/cancelled":
            target = _id_in(message.get("params"), "requestId")
            if target is not None and (cancelled := self._running.get(target)):
                cancelled.set()
        elif not self._room.acquire(blocking=False):
            self._refuse(request_id, Overloaded(f"{MAX_RUNNING} requests are already running."))
        else:
            cancelled = self._running[request_id] = threading.Event()
            pool.submit(self._run, message, request_id, cancelled)
        return None

    def _run(self, message: Any, request_id: RequestId, cancelled: threading.Event) -> None:
        try:
            if type(message) is list and 0 < len(message) <= messages.MAX_BATCH:
                body = messages.batch([self._answer(each, cancelled) for each in message])
            else:
                body = self._answer(message, cancelled)
        finally:
            if self._running.get(request_id) is cancelled:
                self._running.pop(request_id, None)
            self._room.release()
        self._write(body)

    def _answer(self, message: Any, cancelled: threading.Event) -> bytes:
        """Signs in for each message, so that a revocation holds at once. A cancelled request gets no reply."""
        record = new_record("stdio", "message")
        try:
            caller = pipeline.sign_in(self._login, record)
            caller.check_scope("mcp")
        except Exception as problem:
            error, request_id = pipeline.record_failure(record, problem), _id_in(message, "id")
            return b"" if request_id is None else messages.error_body(request_id, error)
        with closing(Exchange(self._login, caller, record, None, self._module, self._search).answer(message)) as steps:
            beats = 0
            try:
                next(steps)
                while not cancelled.is_set():
                    beats += 1
                    self._write(messages.progress(message, beats))
                    next(steps)
            except StopIteration as done:
                return b"" if cancelled.is_set() else bytes(done.value.body)
        return b""

    def _refuse(self, request_id: RequestId, error: GatewayError) -> None:
        self._write(messages.error_body(request_id, pipeline.record_failure(new_record("stdio", "message"), error)))

    def _write(self, body: bytes) -> None:
        if body:
            with self._writing:
                self._output.write(body + b"\n")
                self._output.flush()


def _id_in(members: Any, name: str) -> RequestId:
    value = members.get(name) if type(members) is dict else None
    return value if type(value) in (int, str) else None
