"""A small, slow ERP with invented data. It keeps each tenant's data apart by the X-Tenant header."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

DELAY_SECONDS = 0.35


class SampleErp(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, data_file: Path, token: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.companies: dict[str, Any] = json.loads(data_file.read_bytes())
        self.token = token
        self.lock = threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, name="sample-erp", daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    server: SampleErp

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(DELAY_SECONDS)
        with self.server.lock:
            status, value = self._route(body)
            encoded = json.dumps({"data" if status < 400 else "error": value}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(encoded)

    do_POST = do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _route(self, body: bytes) -> tuple[int, Any]:
        if self.headers.get("Authorization") != f"Bearer {self.server.token}":
            return 401, "Wrong token."
        company = self.server.companies.get(self.headers.get("X-Tenant", ""))
        if company is None:
            return 404, "No such company."
        url = urlsplit(self.path)
        stock = {item["sku"]: item for item in company["stock"]}
        if url.path == "/orders" and self.command == "POST":
            return _create_order(json.loads(body), company["orders"], stock)
        if url.path == "/orders":
            status = dict(parse_qsl(url.query)).get("status")
            return 200, [order for order in company["orders"] if status in (None, order["status"])]
        item = stock.get(unquote(url.path.removeprefix("/stock/")))
        return (200, item) if item else (404, f"No such item. The items are {', '.join(stock)}.")


def _create_order(wanted: dict[str, Any], orders: list[Any], stock: dict[str, Any]) -> tuple[int, Any]:
    item = stock.get(wanted["sku"])
    if item is None or item["onHand"] < wanted["quantity"]:
        return 422, "That item is not in stock."
    item["onHand"] -= wanted["quantity"]
    total = round(wanted["quantity"] * item["unitCost"] / 0.6, 2)
    orders.append({"id": f"{orders[0]['id'][0]}-{1001 + len(orders)}", **wanted, "total": total, "status": "open"})
    return 201, orders[-1]
