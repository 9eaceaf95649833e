"""Removes named members from a JSON value."""

from typing import Any

from tools.errors import UpstreamError

REDACTED = "[redacted]"


def redact(value: Any, fields: tuple[str, ...]) -> tuple[Any, set[str]]:
    """Changes `value` in place. Text has no members to find, so it is refused rather than passed on."""
    if isinstance(value, str):
        raise unredactable()
    found: set[str] = set()
    pending = [value]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            for field in fields:
                if field in node:
                    node[field] = REDACTED
                    found.add(field)
            pending += node.values()
        elif isinstance(node, list):
            pending += node
    return value, found


def unredactable() -> UpstreamError:
    return UpstreamError("The tool's result must be redacted, and it is not structured data.")
