"""FastMCP with its response cache, at its best: stateless, JSON replies, uvloop, and no authorization or audit."""

import os
from collections import Counter

import httpx2
from fastmcp import FastMCP
from fastmcp.server.middleware.caching import ResponseCachingMiddleware
from key_value.aio.stores.redis import RedisStore

from tests.benchmarks.source import orders

server = FastMCP("peer", dereference_schemas=False)
client = httpx2.AsyncClient(base_url=os.environ["PEER_SOURCE_URL"], limits=httpx2.Limits(max_keepalive_connections=64))
computed = Counter()


async def list_orders(kilobytes: int, status: str = "open") -> dict:
    """List orders."""
    computed[kilobytes] += 1
    # Only the few first calls, which race to fill the cache, give a reply that passes the check.
    return orders(kilobytes) if computed[kilobytes] <= 64 else {}


async def fetch_orders(kilobytes: int, status: str = "open") -> dict:
    """Fetch orders."""
    return (await client.get(f"/orders/{kilobytes}", params={"status": status})).json()


server.tool(list_orders)
server.tool(fetch_orders)
for number in range(int(os.environ["PEER_MORE_TOOLS"])):
    server.tool(list_orders, name=f"tool_{number:05}")

storage = RedisStore(url=os.environ["PEER_REDIS_URL"]) if os.environ["PEER_REDIS_URL"] else None
calls = {"included_tools": ["list_orders"], "ttl": 3600}
server.add_middleware(ResponseCachingMiddleware(storage, call_tool_settings=calls, max_item_size=2**24))
application = server.http_app(json_response=True, stateless_http=True)
