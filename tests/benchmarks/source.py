"""An instant HTTP source, as an ASGI application, and the results that both sides return."""

import asyncio
import json
from functools import cache

LAST_ROW = "final-row"


@cache
def orders(kilobytes):
    rows, size = [], 0
    while size < kilobytes * 1000:
        number = len(rows)
        rows.append(
            {
                "id": f"SO-{number:05}",
                "customer": f"Customer {number % 97}",
                "quantity": number % 40,
                "total": number * 1.25,
            }
        )
        size += len(json.dumps(rows[-1], separators=(",", ":"))) + 1
    return {"orders": rows, "end": LAST_ROW}


@cache
def _body(kilobytes):
    return json.dumps(orders(kilobytes)).encode()


async def application(scope, receive, send):
    if scope["path"] == "/hang":
        await asyncio.sleep(3600)
    body = _body(int(scope["path"].rpartition("/")[2]))
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})
