"""JSON Schema for arguments and results."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from tools.errors import UpstreamError, ValidationFailed
from tools.manifests.documents import format_path
from tools.values import jsonvalue, subschemas


def compile_schema(schema: dict[str, Any]) -> jsonschema_rs.Validator:
    # The mask keeps values out of messages; offline refuses every remote `$ref`.
    return jsonschema_rs.validator_for(schema, offline=True, mask="the value")


def schema_problem(schema: dict[str, Any]) -> str | None:
    try:
        jsonschema_rs.validator_for(schema, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        place = format_path(getattr(error, "instance_path", ()))
        reason = str(error).partition("\n")[0][:300]
        return (
            f"is not a usable JSON Schema{f' at {place}' if place else ''}: {reason}. A remote $ref is never fetched."
        )
    return None


def check_result(validator: jsonschema_rs.Validator, value: Any) -> None:
    for error in validator.iter_errors(value):
        # The schema's own path: the result's could hold member names that are data.
        raise UpstreamError(f"The result does not match the tool's outputSchema at {format_path(error.schema_path)}.")


@dataclass(frozen=True, slots=True)
class ArgumentRules:
    """What a connector says about a tool's arguments, beyond their schema."""

    # The source reads the same schema, so it judges unknown arguments, and supplies the defaults within an argument.
    source_judges: bool = False
    # Declared by being placed in the request.
    also_named: frozenset[str] = frozenset()
    # Supplied by the gateway, whatever the schema allows.
    reserved: frozenset[str] = frozenset()
    # Paths to objects whose members are sent as parameters of their own, and so must be declared too.
    spread: frozenset[tuple[str, ...]] = frozenset()


def member_names(schema: dict[str, Any], *path: str) -> frozenset[str]:
    return _Members([schema], schema).at(path).names


class ArgumentSchema:
    def __init__(self, schema: dict[str, Any], rules: ArgumentRules | None = None) -> None:
        self.schema, self._rules = schema, rules or ArgumentRules()
        self._validator = compile_schema(schema)
        self._outlines: dict[int, _Outline] = {}
        self._root = self._outline(schema)
        self._members = _Members([schema], schema)
        self.names = self._members.names
        self._declared = self.names | self._rules.also_named
        self._spread = {path: self._members.at(path) for path in self._rules.spread}

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the source gets them: defaults filled in, and JSON text decoded where it must be."""
        root = self._root
        settled: dict[str, Any] = root.defaults | arguments if root.is_flat else self._settle(arguments, root)
        if self._spread or not self._declared.issuperset(settled):
            self._check_declared(settled)
        if self._validator.is_valid(settled):
            return settled
        error = next(self._validator.iter_errors(settled))
        place = format_path(("arguments", *error.instance_path))
        raise ValidationFailed(
            f"{place[:200]}: {error.message[:500]}.", "Correct the arguments to fit the inputSchema."
        )

    def takes(self, name: str) -> bool:
        rules = self._rules
        return name in self._declared or (name not in rules.reserved and (rules.source_judges or name in self._members))

    def fits(self, name: str, value: Any) -> bool:
        """Whether one argument may have this value, whatever the others are."""
        return not any(error.instance_path[:1] == [name] for error in self._validator.iter_errors({name: value}))

    def _check_declared(self, arguments: dict[str, Any]) -> None:
        undeclared = chain(
            (name for name in arguments if not self.takes(name)),
            (
                ".".join((*path, member))
                for path, members in self._spread.items()
                for member in _object_at(path, arguments)
                if member not in members
            ),
        )
        for name in undeclared:
            known = ", ".join(sorted(self._declared))[:500] or "none"
            raise ValidationFailed(
                f"arguments.{name[:200]}: is not an argument of this tool.",
                f"Leave it out. The arguments are: {known}.",
            )

    def _settle(self, value: Any, outline: "_Outline") -> Any:
        if outline.only_structured and isinstance(value, str):
            try:
                value = jsonvalue.decode(value.encode(), max_depth=jsonvalue.MAX_DEPTH // 2)
            except jsonvalue.InvalidJson:
                return value
        if isinstance(value, dict) and outline.properties:
            value = {**outline.defaults, **value}
            for name, inner in outline.properties.items():
                # A default is taken as it is: in a recursive schema it would otherwise never end.
                if name in value and value[name] is not outline.defaults.get(name):
                    value[name] = self._settle(value[name], inner)
        elif isinstance(value, list) and outline.items:
            value = [self._settle(item, outline.items) for item in value]
        return value

    def _outline(self, schema: Any) -> "_Outline":
        """Built breadth first, since references can chain further than Python can recurse."""
        pending: list[tuple[Any, _Outline]] = []

        def outline_of(node: Any) -> _Outline:
            if id(node) not in self._outlines:
                self._outlines[id(node)] = _Outline()
                pending.append((node, self._outlines[id(node)]))
            return self._outlines[id(node)]

        root = outline_of(schema)
        for node, outline in pending:
            takes_defaults = outline is root or not self._rules.source_judges
            for part in _parts([node], self.schema):
                if declared := _declared_types(part):
                    outline.only_structured = "string" not in declared and bool(declared & {"object", "array"})
                if isinstance(part.get("items"), dict):
                    outline.items = outline_of(part["items"])
                for name, inner in part.get("properties", {}).items():
                    outline.properties.setdefault(name, outline_of(inner))
                    for default in [each["default"] for each in _parts([inner], self.schema) if "default" in each][:1]:
                        if takes_defaults and (default is not None or self._may_be_null(inner)):
                            outline.defaults.setdefault(name, default)
        inners = root.properties.values()
        root.is_flat = not any(each.only_structured or each.properties or each.items for each in inners)
        return root

    def _may_be_null(self, schema: Any) -> bool:
        """Generators write `default: null` on optional fields whose type would refuse it."""
        return all("null" in (_declared_types(part) or {"null"}) for part in _parts([schema], self.schema))


class _Members:
    """The members that an object's schemas name, or allow in so many words, in any of their branches."""

    def __init__(self, schemas: list[Any], root: dict[str, Any]) -> None:
        self._root = root
        self._parts = parts = list(_parts(schemas, root, branches=True))
        required = (name for part in parts if isinstance(part.get("required"), list) for name in part["required"])
        self.names = frozenset(name for part in parts for name in part.get("properties", ())).union(required)
        others = ("additionalProperties", "unevaluatedProperties")
        self._is_open = any(part.get(keyword, False) is not False for part in parts for keyword in others)
        patterns = {pattern: True for part in parts for pattern in part.get("patternProperties", ())}
        self._matcher = (
            compile_schema({"patternProperties": patterns, "additionalProperties": False}) if patterns else None
        )

    def __contains__(self, name: str) -> bool:
        return self._is_open or name in self.names or (self._matcher is not None and self._matcher.is_valid({name: 0}))

    def at(self, path: tuple[str, ...]) -> "_Members":
        if not path:
            return self
        inner = [part["properties"][path[0]] for part in self._parts if path[0] in part.get("properties", ())]
        return _Members(inner, self._root).at(path[1:])


def _object_at(path: tuple[str, ...], value: Any) -> dict[str, Any]:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _parts(schemas: list[Any], root: dict[str, Any], *, branches: bool = False) -> Iterator[dict[str, Any]]:
    """The schemas that certainly apply: these, their `allOf`, and what local references point to.

    With `branches`, also those that may apply.
    """
    parts, seen = list(schemas), set()
    for part in parts:
        if isinstance(part, dict) and id(part) not in seen:
            seen.add(id(part))
            yield part
            parts += [*part.get("allOf", ()), _follow(part.get("$ref"), root)]
            if branches:
                parts += [*part.get("anyOf", ()), *part.get("oneOf", ()), *map(part.get, ("if", "then", "else"))]
                parts += [*part.get("dependentSchemas", {}).values(), *part.get("dependencies", {}).values()]


def _follow(reference: Any, root: dict[str, Any]) -> Any:
    if not isinstance(reference, str) or not reference.startswith("#"):
        return None
    if reference[1:2] not in ("", "/"):
        marks = {"$anchor": reference[1:], "$dynamicAnchor": reference[1:], "$id": reference}.items()
        return next((each for each in subschemas.all_within(root) if any(mark in each.items() for mark in marks)), None)
    node: Any = root
    for step in unquote(reference).split("/")[1:]:
        try:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            return None
    return node


class _Outline:
    """What a schema says about defaults and structure at one place."""

    __slots__ = ("defaults", "is_flat", "items", "only_structured", "properties")

    def __init__(self) -> None:
        self.properties: dict[str, _Outline] = {}
        self.defaults: dict[str, Any] = {}
        self.items: _Outline | None = None
        self.only_structured = self.is_flat = False


def _declared_types(schema: dict[str, Any]) -> set[str]:
    declared = schema.get("type", ())
    return {declared} if isinstance(declared, str) else set(declared)
