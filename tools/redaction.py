"""Removes named members from a JSON value."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tools.errors import UpstreamError

REDACTED = "[redacted]"


def redact(value: Any, fields: tuple[str, ...]) -> tuple[Any, set[str]]:
    """Changes `value` in place."""
    found: set[str] = set()
    for node in objects_in(value):
        found |= redact_members(node, fields)
    return value, found


def redact_members(node: dict[str, Any], fields: Iterable[str]) -> set[str]:
    present = node.keys() & fields
    node.update(dict.fromkeys(present, REDACTED))
    return present


def objects_in(value: Any, inside: Callable[[dict[str, Any]], Iterable[Any]] = dict.values) -> Iterator[dict[str, Any]]:
    """Every object, before what is `inside` it. Text has no members to find, so it is refused rather than passed on."""
    if isinstance(value, str):
        raise unredactable()
    pending = [value]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending += inside(node)
        elif isinstance(node, list):
            pending += node


def unredactable() -> UpstreamError:
    return UpstreamError("The tool's result must be redacted, and it is not structured data.")
