"""The processes that a suite measures."""

from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.load import HIT, ON_SERVER_CORE, Load, mcp_request, on_load_core
from tests.benchmarks.report import Row
from tests.benchmarks.source import LAST_ROW
from tests.support.gateway import BIN, Installation
from tests.support.manifests import manifest, tool
from tests.support.servers import RedisServer, free_port, is_listening
from tests.support.waiting import eventually

SCHEMA = {
    "type": "object",
    "properties": {"kilobytes": {"type": "integer"}, "status": {"type": "string", "default": "open"}},
    "required": ["kilobytes"],
    "additionalProperties": False,
}


class Peer(NamedTuple):
    url: str


def orders_tool(name, module="sales", **spec):
    standard = {"cache": {"enabled": True, "ttlSeconds": 3600}, "security": {"allowedRoles": ["analyst"]}}
    execution = {"source": "erp", "endpoint": "/orders/{kilobytes}"}
    return tool(name, execution, module=module, description="List orders.", inputSchema=SCHEMA, **standard | spec)


class Stage:
    def __init__(self, folder, installation, redis):
        self.folder, self.installation, self.redis = folder, installation, redis
        self.source_url = self._uvicorn("source")
        installation.apply(
            manifest("Source", "erp", url=self.source_url, identity={"headers": {"X-Tenant": "{tenant}"}}),
            orders_tool("list_orders"),
            orders_tool("fetch_orders", cache=None),
        )
        self.server = installation.serve(prefix=ON_SERVER_CORE)
        self.user = self.server.user(tenant=self.server.tenant(), roles=["analyst"])

    def start_peer(self, more_tools=0):
        settings = {"PEER_REDIS_URL": self.redis.url if self.redis else "", "PEER_MORE_TOOLS": str(more_tools)}
        return Peer(self._uvicorn("peer", ON_SERVER_CORE, PEER_SOURCE_URL=self.source_url, **settings))

    def calls(self, server, kilobytes=2, name="list_orders"):
        """The same MCP call, for us or for the peer."""
        expected = (LAST_ROW, HIT) if server is self.server and name == "list_orders" else (LAST_ROW,)
        return Load(server, self.folder, [mcp_request(self.user.token, name, {"kilobytes": kilobytes})], expected)

    def _uvicorn(self, module, prefix=(), **environment):
        port = free_port()
        options = ["--port", port, "--app-dir", Path(__file__).parents[2], "--no-access-log", "--log-level", "warning"]
        options += ["--loop", "uvloop", "--http", "httptools", "--lifespan", "on" if module == "peer" else "off"]
        process = self.installation.spawn(
            *prefix, BIN / "uvicorn", f"tests.benchmarks.{module}:application", *options, **environment
        )
        eventually(lambda: is_listening(port) or process.poll() is not None, 120)
        assert process.poll() is None, process.log.read_text()
        return f"http://127.0.0.1:{port}"


@contextmanager
def staged(folder, backend, *, bare=False, **environment):
    (folder := folder / backend).mkdir(exist_ok=True)
    with on_load_core(), ExitStack() as stack:
        redis = stack.enter_context(RedisServer()) if backend == "Redis" else None
        installation = stack.enter_context(
            Installation(folder, bare=bare, REDIS_URL=redis and redis.url, **environment)
        )
        if bare:
            installation.run("init")
        yield Stage(folder, installation, redis)


def against_peer(work, ours, theirs, floor, *, p99=False):
    ratio = ours.per_second / theirs.per_second
    met = ratio >= floor and (not p99 or ours.p99 <= theirs.p99)
    return Row(work, f"{ratio:.1f}x: {ours}; FastMCP {theirs}", f"{floor}x" + "; p99 no worse" * p99, met)


def share_of(work, rate, usual, floor):
    share = rate.per_second / usual.per_second
    return Row(work, f"{share:.0%}: {rate}; usually {usual}", f"{floor:.0%}", share >= floor)
