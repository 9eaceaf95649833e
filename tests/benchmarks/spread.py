"""Many tenants, tools and keys, with Zipf's spread; then the same while writes flush other tools."""

import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse

from tests.benchmarks.load import HIT, Load, compare, mcp_request
from tests.benchmarks.report import Row
from tests.benchmarks.source import LAST_ROW
from tests.benchmarks.stage import orders_tool, share_of, staged
from tests.support.manifests import manifest, tool
from tests.support.waiting import in_background

WRITES_PER_SECOND = 10


class WhileWriting:
    """A load, with a steady stream of writes beside it."""

    def __init__(self, load, user):
        self.load, self.user = load, user

    def run(self, seconds, **options):
        stop = threading.Event()

        def write():
            with ThreadPoolExecutor(8) as pool:
                calls = []
                while not stop.wait(1 / WRITES_PER_SECOND):
                    calls.append(pool.submit(self.user.call, "write"))
            return [call.result().error for call in calls]

        writing = in_background(write)
        rate = self.load.run(seconds, **options)
        stop.set()
        errors = writing.result()
        assert not any(errors) and len(errors) >= 0.9 * seconds * WRITES_PER_SECOND, errors
        return rate


def send_each(server, requests):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        for request in requests:
            connection.sendall(request.encode())
            response = HTTPResponse(connection)
            response.begin()
            assert LAST_ROW.encode() in response.read()


def run(folder, scale):
    tenants, tools, keys = (int(size * scale) for size in (200, 5000, 50_000))
    size = f"{tenants:,} tenants, {tools:,} tools, {keys:,} keys"
    for backend in ("Redis", "memory") if scale <= 1 else ("Redis",):
        with staged(folder, backend, CACHE_MEMORY_MAX_ENTRIES=2 * keys, CACHE_MEMORY_MAX_BYTES=2**33) as stage:
            began = time.monotonic()
            stage.installation.apply(
                *(orders_tool(f"tool_{number}", f"module_{number % 50}") for number in range(tools))
            )
            applying = time.monotonic() - began
            write = {"source": "erp", "endpoint": "/orders/1", "method": "POST"}
            stage.installation.apply(
                *(manifest("Tenant", f"tenant_{number}") for number in range(tenants)),
                *(orders_tool(f"other_{number}") for number in range(3)),
                tool("write", write, cache={"flushOn": ["other_0", "other_1", "other_2"]}),
            )
            tokens = [
                stage.server.token(f"user_{n}", tenant=f"tenant_{n}", roles=["analyst"])["token"]
                for n in range(tenants)
            ]
            chance = random.Random(1)
            requests = [
                mcp_request(
                    chance.choice(tokens), f"tool_{chance.randrange(tools)}", {"kilobytes": 2, "status": str(number)}
                )
                for number in range(keys)
            ]
            for warming in [in_background(send_each, stage.server, requests[start::8]) for start in range(8)]:
                warming.result()
            order = chance.choices(range(keys), [1 / rank for rank in range(1, keys + 1)], k=1_000_000)
            spread = Load(stage.server, folder, requests, (LAST_ROW, HIT), order)
            usual, many, writing = compare(stage.calls(stage.server), spread, WhileWriting(spread, stage.user))
        yield share_of(f"{size}, {backend}", many, usual, 0.8)
        yield share_of(f"The same with 10 flushing writes a second, {backend}", writing, usual, 0.7)
    yield Row(f"`apply` of {tools:,} tools", f"{applying:.1f} s", f"{10 * scale:.0f} s", applying < 10 * scale)
