"""Reads and redacts a whole MCP result."""

import re
from typing import Any

from tools import jsonvalue
from tools.redaction import redact, redact_members, unredactable

_OWN_MEMBERS = ("content", "structuredContent", "isError")
_BLOCK_MEMBERS = {"text": {"type", "text", "annotations"}, "resource": {"type", "resource", "annotations"}}
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|([nrt]))?")
# What comes before a member's name. In text that cannot be parsed, a comment or a fault may stand for the comma.
_IN_JSON, _IN_ANY_TEXT = r"""[{,]\s*["']?""", r"""(?:[{,]\s*|["'])"""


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
        if isinstance(result["structuredContent"], str) and _parse(result["structuredContent"]) is None:
            raise unredactable()
        result["structuredContent"] = _redact_copies(result["structuredContent"], fields, in_structure)
        # A copy in which a field was not found has another shape, and could hold its values under no name.
        if in_text - in_structure:
            raise unredactable()
        if any(in_structure - found for found in in_blocks):
            result["content"] = [{"type": "text", "text": jsonvalue.as_text(result["structuredContent"])}]
    # Members that a plugin added.
    rest, elsewhere = redact({name: item for name, item in result.items() if name not in _OWN_MEMBERS}, fields)
    return result | rest, in_text | in_structure | elsewhere


def _redact_block(block: Any, fields: tuple[str, ...]) -> set[str]:
    """Gives the fields that its text had."""
    holder = _text_holder(block)
    if (parsed := _parse(holder["text"])) is None:
        raise unredactable()
    found: set[str] = set()
    holder["text"] = _redact_json_text(holder["text"], parsed, fields, found, 0)
    if "annotations" in block:
        block["annotations"] = _redact_copies(block["annotations"], fields, set())
    return found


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


def _redact_copies(value: Any, fields: tuple[str, ...], found: set[str], depth: int = 0) -> Any:
    """Also inside strings that hold JSON, which is how many tools return their data."""
    if depth > jsonvalue.MAX_RESULT_DEPTH:
        raise unredactable()
    if isinstance(value, str):
        return _redact_string(value, fields, found, depth)
    if isinstance(value, dict):
        found |= redact_members(value, fields)
        return {name: _redact_copies(item, fields, found, depth + 1) for name, item in value.items()}
    return [_redact_copies(item, fields, found, depth + 1) for item in value] if isinstance(value, list) else value


def _redact_string(text: str, fields: tuple[str, ...], found: set[str], depth: int) -> str:
    # An object needs a brace, plain or escaped.
    if "{" not in text and "\\" not in text:
        return text
    if (parsed := _parse(text)) is not None:
        return _redact_json_text(text, parsed, fields, found, depth)
    if _shows_a_member(text, fields, _IN_ANY_TEXT):
        raise unredactable()
    return text


def _redact_json_text(text: str, parsed: Any, fields: tuple[str, ...], found: set[str], depth: int) -> str:
    inside: set[str] = set()
    parsed = _redact_copies(parsed, fields, inside, depth + 1)
    found |= inside
    # Parsing drops all but the last of a repeated member, so the text may hold a field that was not found.
    return jsonvalue.as_text(parsed) if inside or _shows_a_member(text, fields, _IN_JSON) else text


def _parse(text: str) -> Any:
    """None unless the text is a JSON object or array."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return jsonvalue.decode(text.encode(), jsonvalue.MAX_RESULT_DEPTH)
    except jsonvalue.InvalidJson:
        return None


def _shows_a_member(text: str, fields: tuple[str, ...], lead: str) -> bool:
    """Whether a field stands as an object's member: in JSON, Python or JavaScript, and in any layer of escaping."""
    _, brace, rest = _unescaped(text).partition("{")
    names = "|".join(re.escape(_unescaped(field)) for field in fields)
    return bool(re.search(rf"""{lead}(?:{names})["']?\s*:""", brace + rest))


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " " if escape[2] else "", text)
