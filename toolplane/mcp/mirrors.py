"""Checks the headers that repeat parts of the body, so that a proxy and we cannot act on different values."""

import base64
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from toolplane.mcp.messages import HEADER_MISMATCH, ProtocolError
from tools.catalog.registry import Tool
from tools.values import jsonvalue


def check_header(headers: Mapping[str, str], header: str, expected: Any, *, required: bool = True) -> None:
    sent = headers.get(header.lower())
    if sent is None:
        if required and expected is not None:
            raise ProtocolError(HEADER_MISMATCH, f"The {header} header is missing.")
    elif not (sent == expected and sent.isascii() and not sent.startswith("=?")) and not _says(sent, expected):
        raise ProtocolError(HEADER_MISMATCH, f"The {header} header does not match the body.")


def check_parameters(headers: Mapping[str, str], tool: Tool, arguments: dict[str, Any]) -> None:
    for name, value in _mirrored(tool.spec.input_schema, arguments):
        check_header(headers, f"Mcp-Param-{name}", value)


def _mirrored(schema: Any, value: Any) -> Iterator[tuple[str, Any]]:
    for name, inner in schema.get("properties", {}).items():
        if isinstance(inner, dict):
            member = value.get(name) if isinstance(value, dict) else None
            if isinstance(inner.get("x-mcp-header"), str):
                yield inner["x-mcp-header"], member
            yield from _mirrored(inner, member)


def _says(sent: str, expected: Any) -> bool:
    sent = sent.strip(" \t")
    if expected is None or not re.fullmatch(r"[\t -~]*", sent):
        return False
    try:
        if encoded := re.fullmatch(r"=\?base64\?(.*)\?=", sent):
            sent = base64.b64decode(encoded[1], validate=True).decode()
        if type(expected) in (int, Decimal):
            return bool(Decimal(sent) == expected)
    except (ValueError, ArithmeticError):
        return False
    return sent == jsonvalue.as_text(expected)
