"""Turns a document into a typed manifest and back."""

import difflib
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cache
from typing import Any, TypeVar, cast

import msgspec
from msgspec import inspect as types

from tools.connectors import installed_types
from tools.errors import ValidationFailed
from tools.manifests import variants
from tools.manifests.documents import Document, Step, format_path
from tools.manifests.kinds import API_VERSION, DEFAULT_TYPE, KINDS, Manifest, Shape
from tools.values import jsonvalue

M = TypeVar("M", bound=Manifest)
_YES_NO = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_BLANKABLE = ("type", "properties", "required", "items", "enum")
_KIND_WORDS = {kind.lower(): kind for kind in KINDS} | {"tool": "MCPTool"}


class FieldError(ValidationFailed):
    """A fault at one place in a manifest. Forms use `path` to put `problem` beside the right field."""

    def __init__(self, path: Sequence[Step] | str, problem: str, where: str = "") -> None:
        self.path = tuple(path.split(".") if isinstance(path, str) else path)
        self.problem = problem
        super().__init__(": ".join(filter(None, [where, format_path(self.path), problem])))

    def within(self, document: Document) -> "FieldError":
        value = document.value if isinstance(document.value, dict) else {}
        name = value["metadata"].get("name") if isinstance(value.get("metadata"), dict) else None
        subject = f"{value.get('kind') or 'manifest'} {name}" if name else ""
        return FieldError(self.path, self.problem, ": ".join(filter(None, [document.place(self.path), subject])))


def parse(value: Any) -> Manifest:
    if not isinstance(value, dict):
        raise FieldError((), "a manifest is an object with apiVersion, kind, metadata and spec.")
    if value.get("apiVersion") != API_VERSION:
        raise FieldError("apiVersion", f"must be {API_VERSION}.")
    kind = value.get("kind")
    if not isinstance(kind, str) or kind not in KINDS:
        raise FieldError("kind", f"must be one of {', '.join(KINDS)}.")
    body = {key: item for key, item in value.items() if key not in ("apiVersion", "kind", "status")}
    spec = body.get("spec")
    if kind == "MCPTool" and isinstance(spec, dict) and "inputSchema" in spec:
        body["spec"] = spec | {"inputSchema": _without_blanks(spec["inputSchema"])}
    if KINDS[kind] not in variants.PARTS:
        return convert(body, KINDS[kind])
    path, base = variants.PARTS[KINDS[kind]]
    source_type = _type_of(_part_at(path, body), path)
    shape = variants.shape_for(base, source_type)
    if part := _part_at(path, body):
        body = _with_part(body, path, _own_fields(part, path, base, source_type))
    return cast(Manifest, convert(body, variants.holding(KINDS[kind], path, shape)))


S = TypeVar("S", bound=Shape)


def convert(value: Any, shape: type[S]) -> S:
    try:
        return msgspec.convert(_tidy(value, _describe(shape), ()), shape)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        path = [int(step) if step.isdigit() else step for step in re.findall(r"\w+", place)]
        raise FieldError(path, problem[0].lower() + problem[1:] + ".") from None


def new_document(kind: str, name: str, spec: dict[str, Any], **metadata: str) -> dict[str, Any]:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def to_document(manifest: Manifest) -> dict[str, Any]:
    """The manifest as plain values, without the fields that are at their defaults."""
    return document_of(manifest.kind, dump(manifest))


def document_of(kind: str, dumped: str) -> dict[str, Any]:
    body = jsonvalue.restore(dumped)
    if body["metadata"].get("isServing") is False:
        del body["metadata"]["isServing"]
    return {"apiVersion": API_VERSION, "kind": kind, **body}


def dump(manifest: Manifest) -> str:
    return jsonvalue.encode(manifest).decode()


def restore(kind: type[M], body: str) -> M:
    """Reads what `dump` wrote."""
    shape: type[Shape] = kind
    if kind in variants.PARTS:
        path, base = variants.PARTS[kind]
        part = _part_at(path, jsonvalue.restore(body))
        source_type = part.get("type", DEFAULT_TYPE)
        is_known = source_type in installed_types()
        own = variants.shape_for(base, source_type) if is_known else variants.keeping(base, tuple(part))
        shape = variants.holding(kind, path, own)
    manifest: M = _decoder(shape).decode(body)
    return manifest


def kind_named(word: str) -> str:
    """The kind that a command or route means by `tools`, `Tenant`, `plugin-bindings` and the like."""
    plain = word.lower().replace("-", "")
    if kind := _KIND_WORDS.get(plain) or _KIND_WORDS.get(plain.removesuffix("s")):
        return kind
    raise ValidationFailed(f"{word!r} is not a kind.", f"The kinds are {', '.join(KINDS)}.")


def nearest(name: str, names: Iterable[str]) -> str:
    return next(iter(difflib.get_close_matches(name, list(names), n=1, cutoff=0)), "")


def _part_at(path: tuple[str, ...], value: Any) -> dict[str, Any]:
    """Empty if there is no object there, which `convert` then explains."""
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _with_part(value: dict[str, Any], path: tuple[str, ...], part: dict[str, Any]) -> dict[str, Any]:
    return value | {path[0]: _with_part(value[path[0]], path[1:], part)} if path else part


def _type_of(part: dict[str, Any], path: tuple[str, ...]) -> str:
    given = part.get("type")
    choices = types.LiteralType(tuple(installed_types()))
    return str(_tidy(DEFAULT_TYPE if given in (None, "") else given, choices, (*path, "type")))


def _own_fields(part: dict[str, Any], path: tuple[str, ...], base: type[Shape], source_type: str) -> dict[str, Any]:
    """Another type's field is dropped if it says nothing, and refused if it does."""
    own = _fields_of(variants.shape_for(base, source_type))
    kept = part | {"type": None if source_type == DEFAULT_TYPE else source_type}
    for name in [name for name in part if name not in own]:
        others = {other: _fields_of(shape).get(name) for other, shape in variants.shapes_by_type(base).items()}
        if owners := {other: field for other, field in others.items() if field}:
            value, place = kept.pop(name), (*path, name)
            if value not in (None, "", [], {}) and not any(_is_default(value, each) for each in owners.values()):
                subject = ".".join((*path[1:], "type"))
                raise FieldError(place, f"does not apply to {subject} {source_type}, only to {' and '.join(owners)}.")
    return kept


def _fields_of(shape: type[Shape]) -> dict[str, types.Field]:
    described = _describe(shape)
    assert isinstance(described, types.StructType)
    return {field.encode_name: field for field in described.fields}


def _is_default(value: Any, field: types.Field) -> bool:
    try:
        return bool(_tidy(value, field.type, ()) == field.default)
    except FieldError:
        return False


def _without_blanks(schema: Any) -> Any:
    """ERPBridge exports what a schema left out as `type: ""` and `properties: null`, which JSON Schema forbids."""
    if not isinstance(schema, dict):
        return schema
    kept = {key: item for key, item in schema.items() if key not in _BLANKABLE or item not in (None, "")}
    if isinstance(kept.get("properties"), dict):
        kept["properties"] = {name: _without_blanks(inner) for name, inner in kept["properties"].items()}
    if "items" in kept:
        kept["items"] = _without_blanks(kept["items"])
    return kept


@cache
def _decoder(kind: type[Shape]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, float_hook=Decimal)


@cache
def _describe(shape: type[Shape]) -> types.Type:
    return types.type_info(shape)


def _tidy(value: Any, expected: types.Type, path: tuple[Step, ...]) -> Any:
    """Drops absent fields, reads unquoted scalars as their field means them, and explains common faults."""
    hint = ""
    if isinstance(expected, types.UnionType):
        structured = isinstance(value, dict | list)
        fitting = [t for t in expected.types if isinstance(t, types.StructType | types.VarTupleType) == structured]
        expected = next((t for t in fitting if not isinstance(t, types.NoneType)), expected.types[0])
    if isinstance(expected, types.Metadata):
        hint = (expected.extra_json_schema or {}).get("description", "")
        expected = expected.type

    if isinstance(expected, types.StructType) and isinstance(value, dict):
        return _tidy_fields(value, expected, path)
    if isinstance(expected, types.VarTupleType) and isinstance(value, list | tuple):
        return [_tidy(item, expected.item_type, (*path, index)) for index, item in enumerate(value)]
    if isinstance(expected, types.DictType) and isinstance(value, dict):
        return {
            _tidy(key, expected.key_type, (*path, key)): _tidy(item, expected.value_type, (*path, key))
            for key, item in value.items()
        }
    if isinstance(expected, types.StrType) and type(value) in (str, int, Decimal):
        if expected.pattern and not re.search(expected.pattern, str(value)):
            raise FieldError(path, f"must be {hint}.")
        return str(value)
    if isinstance(expected, types.LiteralType):
        choices = {str(choice).lower(): choice for choice in expected.values}
        if str(value).lower() not in choices:
            raise FieldError(path, f"must be one of {', '.join(map(str, expected.values))}.")
        return choices[str(value).lower()]
    if isinstance(expected, types.BoolType) and isinstance(value, str):
        return _YES_NO.get(value.lower(), value)
    if isinstance(expected, types.DateTimeType) and isinstance(value, str) and re.fullmatch(r"[\d-]{10}", value):
        return f"{value}T00:00:00Z"
    if isinstance(expected, types.IntType) and (whole := re.fullmatch(r"(-?[0-9]{1,18})(\.0+)?", str(value))):
        return int(whole[1])
    if isinstance(expected, types.FloatType) and isinstance(value, Decimal):
        return float(value)
    return value


def _tidy_fields(value: dict[str, Any], expected: types.StructType, path: tuple[Step, ...]) -> dict[str, Any]:
    fields = {field.encode_name: field.type for field in expected.fields}
    tidied = {}
    for name, item in value.items():
        if name in getattr(expected.cls, "ignored", ()):
            continue
        if name not in fields:
            raise FieldError((*path, name), f"unknown field. The nearest is {nearest(name, fields)}.")
        if item is not None and item != "":
            tidied[name] = _tidy(item, fields[name], (*path, name))
    return tidied
