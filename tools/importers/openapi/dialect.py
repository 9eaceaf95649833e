"""Rewrites OpenAPI's schemas as JSON Schema 2020-12, for values that are sent to the service."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

from tools.importers.drafts import Unsupported
from tools.importers.openapi.document import ApiDocument, mapping, sequence, text
from tools.values import jsonvalue
from tools.values.schemas import schema_problem
from tools.values.subschemas import LISTED, NAMED, ONE, stating_default

Schema = dict[str, Any]
# Copies can nest, so a small document could otherwise ask for exponentially many.
MAX_COPIES = 200
ANNOTATIONS = ("title", "description", "examples", "deprecated")
MAX_EXAMPLE_BYTES = 200
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_NUMBERS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains"),
)


class Dialect:
    """References still point into the document. Malformed keywords, and OpenAPI's own, are dropped."""

    def __init__(self, document: ApiDocument) -> None:
        self._document = document
        self._copies = 0

    def convert(self, node: Any) -> Schema | bool:
        self._copies = 0
        return self._convert(node)

    def _convert(self, node: Any, read_only: frozenset[str] = frozenset()) -> Schema | bool:
        """`read_only` names the properties that other schemas of the same value keep out of requests."""
        if not isinstance(node, dict):
            return node is not False
        if "$ref" in node and self._document.is_3_0:
            node = {name: node[name] for name in ("$ref", "description", "nullable") if name in node}
        read_only |= self._read_only(node)
        schema = _annotations(node) | _assertions(node, read_only) | self._applicators(node, read_only)
        if "$ref" in node:
            target = self._document.target(node["$ref"])
            only_here = read_only and read_only - self._read_only(target)
            if only_here and any(only_here.intersection(_member_names(part)) for part in self._parts(target)):
                # The shared form would demand a property that is read-only here.
                self._copies += 1
                if self._copies > MAX_COPIES:
                    raise Unsupported(
                        "one of its schemas would have to be copied too often to hide its read-only parts"
                    )
                schema["allOf"] = [self._convert(target, read_only), *schema.get("allOf", ())]
            else:
                schema["$ref"] = node["$ref"]
        return _or_null(schema) if node.get("nullable") is True else schema

    def _applicators(self, node: Schema, read_only: frozenset[str]) -> Schema:
        found: Schema = {}
        for keyword, value in node.items():
            if keyword in ONE and isinstance(value, dict | bool):
                found[keyword] = self._convert(value)
            elif keyword in LISTED and sequence(value):
                inherited = frozenset() if keyword == "prefixItems" else read_only
                found[keyword] = [self._convert(item, inherited) for item in value]
            elif keyword in NAMED and isinstance(value, dict):
                hidden = read_only if keyword == "properties" else ()
                found[keyword] = {name: self._convert(item) for name, item in value.items() if name not in hidden}
        # The discriminator picks the branch, so a value may well fit several.
        if "discriminator" in node and "oneOf" in found and "anyOf" not in found:
            found["anyOf"] = found.pop("oneOf")
        return found

    def _read_only(self, node: Any) -> frozenset[str]:
        return frozenset(
            name
            for part in self._parts(node)
            for name, inner in mapping(part.get("properties")).items()
            if any(each.get("readOnly") is True for each in self._parts(inner))
        )

    def _parts(self, node: Any) -> Iterator[Schema]:
        """The schemas that all apply to one value."""
        parts, seen = [node], set()
        for part in parts:
            if isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                yield part
                parts += sequence(part.get("allOf"))
                if "$ref" in part:
                    parts.append(self._document.target(part["$ref"]))


def _member_names(node: Schema) -> list[str]:
    return [*map(text, sequence(node.get("required"))), *mapping(node.get("properties"))]


def _annotations(node: Schema) -> Schema:
    examples = [node["example"]] if "example" in node else sequence(node.get("examples"))[:3]
    found = {
        "title": text(node.get("title")),
        "description": stating_default(text(node.get("description")), node.get("default")),
        "examples": [example for example in examples if len(jsonvalue.encode(example)) <= MAX_EXAMPLE_BYTES],
        "deprecated": node.get("deprecated") is True,
        "format": text(node.get("format")),
    }
    return {keyword: value for keyword, value in found.items() if value}


def _assertions(node: Schema, read_only: frozenset[str]) -> Schema:
    found: Schema = {}
    declared = sequence(node.get("type")) or [node.get("type", "")]
    types = [name for name in _TYPES if name in ("null" if each is None else text(each).lower() for each in declared)]
    if types and node.get("type") is not None:
        found["type"] = types[0] if len(types) == 1 else types
    if values := sequence(node.get("enum")):
        # Under `type: string`, an unquoted 1 or true can only have meant the text.
        as_text = set(types) - {"null"} == {"string"}
        found["enum"] = [jsonvalue.as_text(each) if as_text and each is not None else each for each in values]
    if "const" in node:
        found["const"] = node["const"]
    for keyword in _NUMBERS:
        if re.fullmatch(r"[-+]?(\d{1,400}(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?", number := text(node.get(keyword))):
            found[keyword] = int(number) if number.lstrip("+-").isdigit() else Decimal(number)
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if node.get(exclusive) is True and bound in found:
            found[exclusive] = found.pop(bound)
    if isinstance(node.get("pattern"), str) and _is_regex(node["pattern"]):
        found["pattern"] = node["pattern"]
    if node.get("uniqueItems") is True:
        found["uniqueItems"] = True
    if required := [name for name in dict.fromkeys(map(text, sequence(node.get("required")))) if name not in read_only]:
        found["required"] = required
    if mapping(node.get("dependentRequired")):
        found["dependentRequired"] = node["dependentRequired"]
    return found


def _or_null(schema: Schema) -> Schema:
    if any(keyword in schema for keyword in ("$ref", "allOf", "anyOf", "oneOf", "not", "const")):
        notes = {keyword: schema.pop(keyword) for keyword in ANNOTATIONS if keyword in schema}
        return {**notes, "anyOf": [schema, {"type": "null"}]}
    if "type" in schema:
        schema["type"] = list(dict.fromkeys([*(sequence(schema["type"]) or [schema["type"]]), "null"]))
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema


@lru_cache(maxsize=4096)
def _is_regex(pattern: str) -> bool:
    """Documents carry patterns in Java's and PHP's dialects. The service still checks those itself."""
    return not re.fullmatch(r"/\^.*/[a-z]*", pattern) and schema_problem({"pattern": pattern}) is None
