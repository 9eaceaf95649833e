"""JSON Schema for arguments and results."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from tools import jsonvalue
from tools.errors import UpstreamError, ValidationFailed
from tools.manifests.documents import format_path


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


class ArgumentSchema:
    def __init__(self, schema: dict[str, Any]) -> None:
        self.schema = schema
        self._validator = compile_schema(schema)
        self._outlines: dict[int, _Outline] = {}
        self._root = self._outline(schema)
        self.names = frozenset(self._root.properties)

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the source gets them: defaults filled in, and JSON text decoded where it must be."""
        root = self._root
        settled: dict[str, Any] = root.defaults | arguments if root.is_flat else self._settle(arguments, root)
        if self._validator.is_valid(settled):
            return settled
        error = next(self._validator.iter_errors(settled))
        place = format_path(("arguments", *error.instance_path))
        raise ValidationFailed(
            f"{place[:200]}: {error.message[:500]}.", "Correct the arguments to fit the inputSchema."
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
            for part in self._parts(node):
                if declared := _declared_types(part):
                    outline.only_structured = "string" not in declared and bool(declared & {"object", "array"})
                if isinstance(part.get("items"), dict):
                    outline.items = outline_of(part["items"])
                for name, inner in part.get("properties", {}).items():
                    outline.properties.setdefault(name, outline_of(inner))
                    for default in [each["default"] for each in self._parts(inner) if "default" in each][:1]:
                        if default is not None or self._may_be_null(inner):
                            outline.defaults.setdefault(name, default)
        inners = root.properties.values()
        root.is_flat = not any(each.only_structured or each.properties or each.items for each in inners)
        return root

    def _may_be_null(self, schema: Any) -> bool:
        """Generators write `default: null` on optional fields whose type would refuse it."""
        return all("null" in (_declared_types(part) or {"null"}) for part in self._parts(schema))

    def _parts(self, schema: Any) -> Iterator[dict[str, Any]]:
        """The schemas that certainly apply: this one, its `allOf`, and what local references point to."""
        parts, seen = [schema], set()
        for part in parts:
            if isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                yield part
                parts += [*part.get("allOf", ()), self._follow(part.get("$ref"))]

    def _follow(self, reference: Any) -> Any:
        if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
            return None
        node: Any = self.schema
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
