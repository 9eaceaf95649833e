"""Load from wrk: the server under test has one core, and wrk, Redis, PostgreSQL and the source share another."""

import json
import os
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.support.gateway import CURRENT, MCP_META, Server
from tests.support.manifests import unique
from tests.support.programs import program

ROUNDS, SECONDS, CONNECTIONS = 5, 4, 32
_CORES = sorted(os.sched_getaffinity(0))
ON_SERVER_CORE = ("taskset", "-c", str(_CORES[0]))
HIT = '"outcome":"hit"'


class Rate(NamedTuple):
    per_second: float
    p99: float

    def __str__(self):
        return f"{self.per_second:,.0f}/s, p99 {self.p99:.1f} ms"


@contextmanager
def on_load_core():
    """For this process and all that it starts, unless told otherwise."""
    os.sched_setaffinity(0, _CORES[-1:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, _CORES)


def raw_request(path, body, token, headers=()):
    encoded = json.dumps(body)
    lines = [
        f"POST {path} HTTP/1.1",
        "Host: 127.0.0.1",
        f"Authorization: Bearer {token}",
        "Content-Type: application/json",
    ]
    return "\r\n".join([*lines, *headers, f"Content-Length: {len(encoded)}", "", encoded])


def mcp_request(token, name=None, arguments=None):
    method = "tools/call" if name else "tools/list"
    params = {"name": name, "arguments": arguments or {}} if name else {}
    headers = [
        "Accept: application/json, text/event-stream",
        f"MCP-Protocol-Version: {CURRENT}",
        f"Mcp-Method: {method}",
    ]
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": MCP_META}}
    return raw_request("/mcp", message, token, headers + [f"Mcp-Name: {name}"] * bool(name))


def rest_request(token, name, arguments):
    return raw_request("/api/tools/invoke", {"name": name, "arguments": arguments}, token)


@dataclass
class Load:
    """`server` is ours or the peer. A round with a wrong reply stops the benchmark."""

    server: object
    folder: Path
    requests: list
    expected: tuple
    order: list | None = None
    connections: int = CONNECTIONS
    # Each round goes on where the last one stopped, so that no cache sees the same few keys again and again.
    sent: int = 0

    def __post_init__(self):
        self.files = [self.folder / unique("requests"), self.folder / unique("order") if self.order else "-"]
        self.files[0].write_bytes("\0".join(self.requests).encode())
        if self.order:
            self.files[1].write_text("".join(f"{index + 1}\n" for index in self.order))

    def command(self, seconds):
        options = [
            "-t1",
            f"-c{self.connections}",
            f"-d{seconds}s",
            "--timeout",
            "120s",
            "-s",
            Path(__file__).with_name("load.lua"),
        ]
        return [program("wrk"), *options, self.server.url, "--", *self.files, str(self.sent), *self.expected]

    def run(self, seconds, *, strict=True):
        output = subprocess.run(self.command(seconds), capture_output=True, text=True, check=True).stdout
        figures = json.loads(output.splitlines()[-1])
        assert not (strict and figures["wrong"]), figures
        self.sent += figures["requests"]
        began = time.monotonic()
        if isinstance(self.server, Server):
            # This returns once the audit backlog is in the database, and its time counts against us.
            assert self.server.admin("GET", "/api/audit?limit=1").status == 200
        right = max(0, figures["requests"] - figures["wrong"])
        return Rate(right / (figures["seconds"] + time.monotonic() - began), figures["p99"])


def compare(*loads):
    """The median of interleaved rounds for each load, after a round that warms it."""
    for load in loads:
        load.run(2, strict=False)
    rounds = [[load.run(SECONDS) for load in loads] for _ in range(ROUNDS)]
    return [Rate(*map(median, zip(*rates, strict=True))) for rates in zip(*rounds, strict=True)]
