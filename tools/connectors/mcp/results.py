"""Reads and redacts a whole MCP result."""

from typing import Any

from tools.redaction import REDACTED, redact, unredactable
from tools.values import jsonvalue

_OWN_MEMBERS = ("content", "structuredContent", "isError")
_BLOCK_MEMBERS = {"text": {"type", "text", "annotations"}, "resource": {"type", "resource", "annotations"}}


def is_result(value: Any) -> bool:
    """A plugin may have put anything in a result's place."""
    return isinstance(value, dict) and isinstance(value.get("content"), list)


def passed_through(reply: dict[str, Any]) -> dict[str, Any]:
    """`structuredContent` comes first, where the gateway's own server can see its type without parsing."""
    structured = {"structuredContent": reply["structuredContent"]} if reply.get("structuredContent") is not None else {}
    return {**structured, "content": reply.get("content", []), "isError": bool(reply.get("isError"))}


def redact_result(result: dict[str, Any], fields: tuple[str, ...]) -> tuple[dict[str, Any], set[str]]:
    """Changes `result` in place. Servers repeat their data as text, so every copy of it is redacted."""
    in_blocks = [_redact_block(block, fields) for block in result["content"]]
    in_text = set[str]().union(*in_blocks)

    in_structure: set[str] = set()
    if "structuredContent" in result:
        result["structuredContent"], in_structure = redact(result["structuredContent"], fields)
        # A copy in which a field was not found has another shape, and could hold its values under no name.
        if in_text - in_structure:
            raise unredactable()
        lacks_a_field = any(in_structure - found for found in in_blocks)
        if lacks_a_field or (in_structure and not all(map(_hides_a_member, result["content"]))):
            result["content"] = [{"type": "text", "text": jsonvalue.as_text(result["structuredContent"])}]
    # Members that a plugin added.
    rest, elsewhere = redact({name: item for name, item in result.items() if name not in _OWN_MEMBERS}, fields)
    return result | rest, in_text | in_structure | elsewhere


def _redact_block(block: Any, fields: tuple[str, ...]) -> set[str]:
    """Gives the fields that its text had."""
    holder = _text_holder(block)
    holder["text"], found = redact(holder["text"], fields)
    if "annotations" in block:
        [block["annotations"]], _ = redact([block["annotations"]], fields)
    return found


def _hides_a_member(block: dict[str, Any]) -> bool:
    """A copy in which only cells were hidden is a server's own rendering, so the structure is trusted over it."""
    return f':"{REDACTED}"' in _text_holder(block)["text"].replace("\\", "")


def _text_holder(block: Any) -> dict[str, Any]:
    """The block, or its embedded resource, with every member gone that could carry data past us."""
    if not isinstance(block, dict) or block.get("type") not in ("text", "resource"):
        raise unredactable()
    holder = block if block["type"] == "text" else block.get("resource")
    if not isinstance(holder, dict) or not isinstance(holder.get("text"), str) or "blob" in holder:
        raise unredactable()
    for name in block.keys() - _BLOCK_MEMBERS[block["type"]]:
        del block[name]
    for name in holder.keys() - {"uri", "mimeType", "text"} if holder is not block else ():
        del holder[name]
    return holder
