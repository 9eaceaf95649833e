"""A real HTTP source that says who it was called as, and does what a test tells it to."""

import json
import select
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes
    # Its place among all the calls, so that no two computations give the same result.
    serial: int
    # The gateway closed the connection while the call was held.
    abandoned: bool = False

    @property
    def json(self):
        return json.loads(self.body)


class Upstream(ThreadingHTTPServer):
    request_queue_size = 2048

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls, self.routes, self.gates = [], {}, {}
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self, path, body, status=200, headers=None):
        """`body` is bytes or a JSON value, or a function from the call to (status, headers, body)."""
        self.routes[path] = body if callable(body) else lambda seen: (status, headers or {}, body)

    @contextmanager
    def holding(self, path):
        """Calls to `path` are answered only after the block."""
        gate = self.gates[path] = threading.Event()
        try:
            yield
        finally:
            self.gates.pop(path, None)
            gate.set()

    def seen(self, path):
        return [call for call in self.calls if call.target.partition("?")[0] == path]

    def handle_error(self, request, client_address):
        pass

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def echo(seen):
    headers = {name: value for name, value in seen.headers.items() if name.startswith("x-")}
    return 200, {}, {"target": seen.target, "as": headers, "body": seen.body.decode(), "serial": seen.serial}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        gate = self.server.gates.get(path)
        with self.server.lock:
            headers = {name.lower(): value for name, value in self.headers.items()}
            seen = Seen(self.command, self.path, headers, body, len(self.server.calls))
            self.server.calls.append(seen)
        status, headers, reply = self.server.routes.get(path, echo)(seen)
        while gate and not gate.wait(0.05):
            watch = select.poll()
            watch.register(self.connection, select.POLLIN)
            if watch.poll(0):
                seen.abandoned = self.close_connection = True
                return
        if status is None:
            self.close_connection = True
            return
        reply = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        usual = {"Date": self.date_time_string(), "Content-Type": "application/json", "Content-Length": len(reply)}
        with suppress(OSError):
            self.send_response_only(status)
            for name, value in (usual | headers).items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(reply)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_GET

    def log_message(self, *_):
        pass
