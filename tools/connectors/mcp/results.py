"""Reads and redacts a whole MCP result."""

from typing import Any

from tools import jsonvalue
from tools.connectors.http.replies import MAX_DEPTH
from tools.redaction import redact, unredactable

_OWN_MEMBERS = ("content", "structuredContent", "isError")


def is_result(value: Any) -> bool:
    """A plugin may have put anything in a result's place."""
    return isinstance(value, dict) and isinstance(value.get("content"), list)


def passed_through(reply: dict[str, Any]) -> dict[str, Any]:
    """`structuredContent` comes first, where the gateway's own server can see its type without parsing."""
    structured = {"structuredContent": reply["structuredContent"]} if reply.get("structuredContent") is not None else {}
    return {**structured, "content": reply.get("content", []), "isError": bool(reply.get("isError"))}


def redact_result(result: dict[str, Any], fields: tuple[str, ...]) -> tuple[dict[str, Any], set[str]]:
    """Changes `result` in place. Servers repeat their data as text, so every copy of it is redacted."""
    in_text: set[str] = set()
    rewritten: dict[str, str] = {}
    for block in result["content"]:
        holder = block.get("resource", block) if isinstance(block, dict) else None
        if not isinstance(holder, dict) or not isinstance(holder.get("text"), str):
            raise unredactable()
        value, found = redact(_parse(holder["text"]), fields)
        if found:
            rewritten[holder["text"]] = jsonvalue.as_text(value)
            holder["text"] = rewritten[holder["text"]]
        in_text |= found
        for part in (block, holder):
            part.pop("_meta", None)

    structured, in_structure = redact(result.get("structuredContent"), fields)
    if isinstance(structured, dict):
        # A tool that returns JSON as a string has it wrapped, as in `{"result": "..."}`.
        structured |= {name: rewritten.get(item, item) for name, item in structured.items() if isinstance(item, str)}
    if in_structure - in_text and result["content"]:
        # The text has another shape, and could hold the same values under no name.
        result["content"] = [{"type": "text", "text": jsonvalue.as_text(structured)}]
    # Members that a plugin added.
    rest, elsewhere = redact({name: item for name, item in result.items() if name not in _OWN_MEMBERS}, fields)
    return result | rest, in_text | in_structure | elsewhere


def _parse(text: str) -> Any:
    try:
        value = jsonvalue.decode(text.encode(), MAX_DEPTH)
    except jsonvalue.InvalidJson:
        raise unredactable() from None
    if not isinstance(value, dict | list):
        raise unredactable()
    return value
