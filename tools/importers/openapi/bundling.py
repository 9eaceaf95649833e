"""Makes a schema whole: what it refers to is written in place if it is used once, and otherwise under `$defs`."""

from collections import Counter
from typing import Any, NamedTuple

from tools.importers.drafts import plain_name
from tools.importers.openapi.dialect import ANNOTATIONS, Dialect, Schema
from tools.importers.openapi.document import ApiDocument
from tools.values import jsonvalue
from tools.values.subschemas import map_children

# In some documents every schema leads to every other. Each tool takes the nearest ones, up to this size.
MAX_REFERENCED_BYTES = 100_000
MAX_INLINE_DEPTH = 12
ALWAYS_INLINE_BYTES = 80


class Component(NamedTuple):
    schema: Schema | bool
    references: list[str]
    size: int


class Components:
    """Each is converted once, however many operations use it."""

    def __init__(self, document: ApiDocument) -> None:
        self.dialect = Dialect(document)
        self._document = document
        self._known: dict[str, Component] = {}

    def get(self, reference: str) -> Component:
        if reference not in self._known:
            schema = self.dialect.convert(self._document.target(reference))
            self._known[reference] = Component(schema, references_in(schema), len(jsonvalue.encode(schema)))
        return self._known[reference]


class Bundle:
    def __init__(self, root: Schema, components: Components) -> None:
        self._kept: dict[str, Component] = {}
        self._names: dict[str, str] = {}
        self._pending: list[str] = []
        queue = references_in(root)
        room = MAX_REFERENCED_BYTES
        for reference in queue:
            if reference not in self._kept and room > 0:
                component = self._kept[reference] = components.get(reference)
                room -= component.size
                queue += component.references
        self._uses = Counter(queue)
        # Some schemas were left out, and accept any value.
        self.is_partial = len(self._uses) > len(self._kept)
        self.schema: Schema = self._write(root, 0)
        definitions = {self._names[each]: self._write(self._kept[each].schema, 0) for each in self._pending}
        if definitions:
            self.schema["$defs"] = definitions

    def _write(self, node: Any, depth: int) -> Any:
        if not isinstance(node, dict):
            return node
        schema = map_children(node, lambda child: self._write(child, depth + 1))
        if self.is_partial:
            _loosen(schema)
        reference = schema.pop("$ref", None)
        component = self._kept.get(reference)
        if component is None:
            return schema
        is_small = component.size <= ALWAYS_INLINE_BYTES and not component.references
        stands_alone = all(keyword in ANNOTATIONS for keyword in schema) and isinstance(component.schema, dict)
        if stands_alone and (is_small or (self._uses[reference] == 1 and depth < MAX_INLINE_DEPTH)):
            return self._write(component.schema, depth) | schema
        return {"$ref": f"#/$defs/{self._name(reference)}", **schema}

    def _name(self, reference: str) -> str:
        if reference not in self._names:
            name = plain_name(reference.rpartition("/")[2]) or "schema"
            self._names[reference] = f"{name}.{len(self._names)}" if name in self._names.values() else name
            self._pending.append(reference)
        return self._names[reference]


def references_in(schema: Any) -> list[str]:
    nodes, found = [schema], []
    for node in nodes:
        if isinstance(node, dict):
            map_children(node, nodes.append)
            found += [node["$ref"]] if "$ref" in node else []
    return found


def _loosen(schema: Schema) -> None:
    """Under these keywords, a schema that accepts too much would make the whole refuse a good value."""
    for keyword in ("not", "if", "then", "else", "maxContains", "unevaluatedProperties", "unevaluatedItems"):
        schema.pop(keyword, None)
    if "oneOf" in schema:
        schema.setdefault("anyOf", schema.pop("oneOf"))
