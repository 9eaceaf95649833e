"""The JSON Schema that editors use to complete and check manifests."""

from typing import Any

from msgspec import inspect as types

from tools.manifests.kinds import API_VERSION, DEFAULT_TYPE, KINDS, Execution, Shape, SourceSpec
from tools.manifests.variants import shapes_by_type

_SCALARS = {types.BoolType: "boolean", types.IntType: "integer", types.FloatType: "number"}


def manifest_schema() -> dict[str, Any]:
    """Draft 7, which is the newest that every editor reads."""
    shapes: dict[str, Any] = {}
    cases = [
        {
            "if": {"properties": {"kind": {"const": name}}, "required": ["kind"]},
            "then": _of(types.type_info(kind), shapes),
        }
        for name, kind in KINDS.items()
    ]
    for name in KINDS:
        shapes[name]["properties"] |= {"apiVersion": {}, "kind": {}, "status": {}}
    shapes["Manifest"] = {
        "type": "object",
        "properties": {"apiVersion": {"const": API_VERSION}, "kind": {"enum": list(KINDS)}},
        "required": ["apiVersion", "kind"],
        "allOf": cases,
    }
    one = {"$ref": "#/definitions/Manifest"}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "ToolPlane manifests",
        "anyOf": [one, {"type": "array", "items": one}, {"type": "null"}],
        "definitions": shapes,
    }


def _of(kind: types.Type, shapes: dict[str, Any]) -> dict[str, Any]:
    match kind:
        case types.Metadata():
            return _of(kind.type, shapes) | (kind.extra_json_schema or {})
        case types.UnionType():
            options = [_of(each, shapes) for each in kind.types if not isinstance(each, types.NoneType)]
            return options[0] if len(options) == 1 else {"anyOf": options}
        case types.StructType() if kind.cls in (SourceSpec, Execution):
            return _by_type(kind.cls, shapes)
        case types.StructType():
            if kind.cls.__name__ not in shapes:
                shapes[kind.cls.__name__] = _of_shape(kind, shapes)
            return {"$ref": f"#/definitions/{kind.cls.__name__}"}
        case types.VarTupleType():
            return _given(type="array", items=_of(kind.item_type, shapes), minItems=kind.min_length)
        case types.DictType():
            return {"type": "object", "additionalProperties": _of(kind.value_type, shapes)}
        case types.LiteralType():
            return {"enum": list(kind.values)}
        case types.StrType():
            # An unquoted version is a number to an editor.
            return _given(type=["string", "number"], pattern=kind.pattern)
        case types.DateTimeType():
            return {"type": "string", "description": "a date, or an RFC 3339 time with its zone"}
        case types.IntType() | types.FloatType():
            return _given(type=_SCALARS[type(kind)], minimum=kind.ge, maximum=kind.le)
    return _given(type=_SCALARS.get(type(kind)))


def _by_type(base: type[Shape], shapes: dict[str, Any]) -> dict[str, Any]:
    variants, cases = shapes_by_type(base), []
    for name, shape in variants.items():
        named = {"properties": {"type": {"const": name}}, "required": ["type"]}
        unnamed = {"properties": {"type": {"enum": [name, None, ""]}}}
        described = types.type_info(shape)
        assert isinstance(described, types.StructType)
        cases.append({"if": unnamed if name == DEFAULT_TYPE else named, "then": _of_shape(described, shapes)})
    choice = {"enum": [*variants, None, ""], "default": DEFAULT_TYPE}
    shapes[base.__name__] = {"type": "object", "properties": {"type": choice}, "allOf": cases}
    return {"$ref": f"#/definitions/{base.__name__}"}


def _of_shape(kind: types.StructType, shapes: dict[str, Any]) -> dict[str, Any]:
    properties: dict[str, Any] = {}
    for field in kind.fields:
        schema = _of(field.type, shapes)
        if not field.required:
            has_default = isinstance(field.default, str | int | float) and field.default != ""
            schema = _given(anyOf=[schema, {"enum": [None, ""]}], default=field.default if has_default else None)
        properties[field.encode_name] = schema
    ignored = {name: {"description": "accepted and ignored"} for name in getattr(kind.cls, "ignored", ())}
    required = [field.encode_name for field in kind.fields if field.required]
    return _given(type="object", properties=properties | ignored, required=required or None, additionalProperties=False)


def _given(**keywords: Any) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}
