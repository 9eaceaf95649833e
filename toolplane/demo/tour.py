"""Real calls to the running gateway, printed with their provenance."""

import asyncio
import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tools.errors import UpstreamError
from tools.http.client import HttpClient
from tools.http.transport import ConnectionFailed, Reply, Request

START_SECONDS = 60


class Stop(NamedTuple):
    title: str
    principal: str
    tool: str
    arguments: dict[str, Any]


class Route(NamedTuple):
    source: str
    stops: Sequence[Stop]
    # The body of a call for the reader to make.
    to_try: dict[str, Any]


_ERP_STOPS = (
    Stop("Acme asks for its open orders, and the ERP is called.", "acme-sales-agent", "list_orders", {}),
    Stop("Acme asks again, and the cache answers.", "acme-sales-agent", "list_orders", {}),
    Stop("Globex asks the same. Nothing is shared across tenants.", "globex-sales-agent", "list_orders", {}),
    Stop(
        "Acme creates an order, which flushes its list.",
        "acme-sales-agent",
        "create_order",
        {"customer": "Harbour Foods", "sku": "FLT-9", "quantity": 2},
    ),
    Stop("Acme's next read is fresh, with the new order in it.", "acme-sales-agent", "list_orders", {}),
    Stop("Globex's entry was left alone.", "globex-sales-agent", "list_orders", {}),
)
_NORTH, _SOUTH, _UNSUPPORTED = "northwind-agent", "southgate-agent", {"status": "unsupported"}
_INVENTORY_STOPS = (
    Stop("Northwind asks for unsupported devices, and sees its customers.", _NORTH, "inventory_summary", _UNSUPPORTED),
    Stop("Northwind asks again. Nothing was committed, so it is a hit.", _NORTH, "inventory_summary", _UNSUPPORTED),
    Stop("Southgate runs the same SQL, and sees only its own.", _SOUTH, "inventory_summary", _UNSUPPORTED),
    Stop("Northwind retires a device. No flush is configured.", _NORTH, "retire_device", {"hostname": "hf-till-01"}),
    Stop("The commit is noticed, and the next read is fresh.", _NORTH, "inventory_summary", _UNSUPPORTED),
    Stop(
        "Southgate writes its own SQL, under the same policies.",
        _SOUTH,
        "inventory_query",
        {"sql": "SELECT operating_system, count(*) FROM devices GROUP BY 1 ORDER BY 1"},
    ),
)
ERP = Route("a slow sample ERP", _ERP_STOPS, {"name": "get_stock", "arguments": {"sku": "PMP-3"}})
INVENTORY = Route("an inventory in PostgreSQL", _INVENTORY_STOPS, {"name": "inventory_schema", "arguments": {}})


async def run_tour(url: str, stops: Sequence[Stop], tokens: Mapping[str, str], say: Callable[[str], None]) -> None:
    await _wait_until_up(url)
    for number, stop in enumerate(stops, start=1):
        headers = {"Authorization": f"Bearer {tokens[stop.principal]}", "Content-Type": "application/json"}
        body = json.dumps({"name": stop.tool, "arguments": stop.arguments}).encode()
        began = time.monotonic()
        reply = await _send(Request("POST", f"{url}/api/tools/invoke", headers, body))
        milliseconds, answer = (time.monotonic() - began) * 1000, json.loads(reply.body)
        if reply.status != 200:
            raise UpstreamError(f"The tour's call of {stop.tool} failed: {answer['message']}")
        provenance, result = answer["provenance"], answer["result"]
        rows = provenance["evidence"]["rowCount"]
        outcome = provenance["outcome"] + (f" ({provenance['reason']})" if provenance["reason"] else "")
        say(f"{number}. {stop.title}")
        say(f"   {stop.tool}: {outcome} in {milliseconds:.0f} ms" + ("" if rows is None else f", {rows} rows"))
        say(f"   request {provenance['requestId']}, key {provenance['key'][:12]}, scope {provenance['scope']}")
        if provenance["originRequestId"] != provenance["requestId"]:
            say(f"   computed by {provenance['originRequestId']}")
        if isinstance(result, dict) and "rows" in result:
            say(f"   {json.dumps(result['rows'])}")


def closing_words(url: str, password: str, token: str, data_dir: str, to_try: dict[str, Any]) -> str:
    client = {
        "mcpServers": {
            "toolplane": {"type": "http", "url": f"{url}/mcp", "headers": {"Authorization": f"Bearer {token}"}}
        }
    }
    return f"""
Admin:     {url}/admin/
User:      admin
Password:  {password}
Token:     {token}

curl -s {url}/api/tools/invoke -H 'Authorization: Bearer {token}' \\
  -H 'Content-Type: application/json' -d '{json.dumps(to_try)}'

For an MCP client:
{json.dumps(client)}

For commands such as `toolplane cache stats`: export TOOLPLANE_DATA_DIR={data_dir}
Serving until Ctrl-C."""


async def _wait_until_up(url: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while True:
        try:
            await _send(Request("GET", f"{url}/healthz"))
            return
        except ConnectionFailed:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.1)


async def _send(request: Request) -> Reply:
    client = HttpClient()
    try:
        return await client.send_before(time.monotonic() + START_SECONDS, request, 2**20)
    finally:
        await client.close()
