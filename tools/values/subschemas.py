"""The schemas within a JSON Schema."""

from collections.abc import Callable, Iterator
from typing import Any

from tools.values import jsonvalue

# Keywords that hold one schema, a list of them, and an object of them.
ONE = (
    *("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"),
    *("unevaluatedItems", "unevaluatedProperties"),
)
LISTED = ("allOf", "anyOf", "oneOf", "prefixItems")
NAMED = ("properties", "patternProperties", "dependentSchemas")
_UNNAMED = frozenset({*ONE, *LISTED, "additionalItems", "contentSchema"})
_BY_NAME = frozenset({*NAMED, "$defs", "definitions", "dependencies"})


def map_children(schema: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """A copy with `change` applied to each subschema, and to nothing that is only data."""
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _UNNAMED:
            copy[keyword] = list(map(change, value)) if isinstance(value, list) else change(value)
        elif keyword in _BY_NAME and isinstance(value, dict):
            copy[keyword] = {name: change(item) for name, item in value.items()}
    return copy


def all_within(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    nodes = [schema]
    for node in nodes:
        if isinstance(node, dict):
            yield node
            map_children(node, nodes.append)


def stating_default(description: str, default: Any) -> str:
    """A source's default is what it assumes. As a keyword, the gateway would send it: a change of one field would
    reset the others, and parameters that exclude each other would arrive together.
    """
    return description if default is None else f"{description} Default: {jsonvalue.encode(default).decode()}.".lstrip()


def without_defaults(schema: Any) -> Any:
    """A copy in which each default is only stated in a description."""
    if not isinstance(schema, dict):
        return schema
    copy = map_children(schema, without_defaults)
    if description := stating_default(copy.get("description") or "", copy.pop("default", None)):
        copy["description"] = description
    return copy
