"""Turns an operation's parameters and body into a tool's arguments, and says where each one is sent."""

import re
from collections.abc import Collection
from typing import Any

from tools.connectors.http.requests import FORM, SLOT, header_key, is_protected_header
from tools.importers.drafts import MAX_NAME_LENGTH, Unsupported, plain_name, present
from tools.importers.openapi.bundling import Components
from tools.importers.openapi.dialect import ANNOTATIONS, Schema
from tools.importers.openapi.document import ApiDocument, Operation, mapping, sequence, text
from tools.importers.openapi.media import JSON, choose_body_type
from tools.importers.openapi.security import HEADER_NAME

_SET_BY_GATEWAY = ("accept", "content-type", "authorization", "content-length", "host")
_PLAIN_OBJECT = {"type", "properties", "required", "additionalProperties", "allOf", "$ref", "format", *ANNOTATIONS}
_ABOUT_MEMBERS = {"properties", "patternProperties", "additionalProperties", "unevaluatedProperties"}
# What an OData service puts in its link to the next page, whether or not its document says so.
_ODATA_PAGING: dict[str, Schema] = {
    "$skip": {"type": "integer", "minimum": 0, "description": "How many rows to leave out."},
    "$skiptoken": {"type": "string", "description": "Where the next page starts, as the previous reply gave it."},
}


class Arguments:
    def __init__(
        self, operation: Operation, document: ApiDocument, components: Components, supplied: Collection[str]
    ) -> None:
        """`supplied` holds the keys of the headers that carry credentials and identity."""
        self._document, self._components, self._supplied = document, components, supplied
        self._properties: dict[str, Any] = {}
        self._required: list[str] = []
        self._others: Any = False
        self._places: dict[str, Any] = {"mapping": {}, "parameterLocations": {}, "parameterStyles": {}}
        self.left_out: list[str] = []
        for parameter in self._parameters(operation):
            self._add_parameter(parameter)
        self._add_body(document.resolve(operation.fields.get("requestBody")), operation)
        if operation.method == "GET":
            self._add_odata_paging()

    @property
    def schema(self) -> Schema:
        required = present({"required": self._required})
        return {"type": "object", "properties": self._properties, **required, "additionalProperties": self._others}

    @property
    def execution(self) -> dict[str, Any]:
        return present(self._places)

    def _parameters(self, operation: Operation) -> list[dict[str, Any]]:
        """One for each slot of the path, declared or not, and then the others."""
        declared = {}
        for item in (*sequence(operation.parent.get("parameters")), *sequence(operation.fields.get("parameters"))):
            parameter = self._document.resolve(item)
            location, name = text(parameter.get("in")).lower(), text(parameter.get("name"))
            if not name or location not in ("path", "query", "header", "cookie"):
                if parameter.get("required") is True or location in ("body", "formdata"):
                    raise Unsupported("a parameter has no name, or is not in the path, query, headers or cookies")
                self.left_out.append("a parameter that lacks a name or a location")
                continue
            declared[location, name.lower() if location == "header" else name] = parameter | {"in": location}
        slots = [
            declared.get(("path", slot), declared.get(("path", slot.strip("+*")), {"schema": {"type": "string"}}))
            | {"name": slot, "in": "path", "required": True}
            for slot in dict.fromkeys(SLOT.findall(operation.path.partition("#")[0]))
        ]
        return slots + [parameter for (location, _), parameter in declared.items() if location != "path"]

    def _add_parameter(self, parameter: dict[str, Any]) -> None:
        name, location, required = text(parameter["name"]), parameter["in"], parameter.get("required") is True
        if location == "header" and header_key(name) in (*_SET_BY_GATEWAY, *self._supplied):
            return
        is_header_name = HEADER_NAME.fullmatch(name)
        if location == "cookie" or (location == "header" and (is_protected_header(name) or not is_header_name)):
            if required and not (location == "cookie" and "cookie" in self._supplied):
                raise Unsupported(f"it needs the {location} {name}, which an argument may not set")
            self.left_out.append(f"the {location} {name}")
            return
        media_type, content = next(iter(mapping(parameter.get("content")).items()), ("", parameter))
        schema = self._convert(mapping(content).get("schema"), parameter)
        style = {"style": "json"} if "json" in media_type else self._style(parameter, schema)
        self._add(name, location, schema, required, style)

    def _add_odata_paging(self) -> None:
        mapped, locations = self._places["mapping"], self._places["parameterLocations"]
        declared = {mapped.get(name, name).lower() for name, location in locations.items() if location == "query"}
        if declared & {"$top", "$skip"}:
            for name, schema in _ODATA_PAGING.items():
                if name not in declared:
                    self._add(name, "query", dict(schema), False, None)

    def _style(self, owner: dict[str, Any], schema: Schema) -> dict[str, Any] | None:
        """None where the connector's default writes the same."""
        default = "simple" if owner.get("in") in ("path", "header") else "form"
        style = text(owner.get("style")) or default
        explode = owner["explode"] if isinstance(owner.get("explode"), bool) else style == "form"
        kind = self._whole(schema).get("type")
        if kind in ("string", "integer", "number", "boolean") and style not in ("label", "matrix"):
            return None
        if (style, explode) == (default, default == "form") and (default == "simple" or kind == "array"):
            return None
        return {"style": style, "explode": explode}

    def _add_body(self, body: dict[str, Any], operation: Operation) -> None:
        content, required = mapping(body.get("content")), body.get("required") is True
        if not content or (operation.reads and not required):
            return
        if operation.reads:
            raise Unsupported(f"it needs a body, which a {operation.method} request cannot have")
        offered, media_type = choose_body_type(content)
        media = mapping(content[offered])
        if media_type != "application/json":
            self._places["contentType"] = media_type
        schema = self._convert(media.get("schema"), body)
        is_form = media_type.startswith(FORM)
        if not is_form and not JSON.match(media_type):
            schema = {"type": "string", "description": f"The body, as {media_type}."}
        styles = {
            name: self._style(encoding, {})
            for name, encoding in mapping(media.get("encoding")).items()
            if is_form and ("style" in mapping(encoding) or "explode" in mapping(encoding))
        }
        fields = self._fields(schema)
        # Fields become arguments only if leaving them all out still makes a body that the service takes.
        if fields and fields["properties"] and (required or not fields["required"]):
            self._others = fields["additionalProperties"]
            for name, inner in (dict.fromkeys(fields["required"], True) | fields["properties"]).items():
                self._add(name, "body", inner, name in fields["required"], styles.get(name))
        else:
            self._places["parameterStyles"] = present(styles) | self._places["parameterStyles"]
            self._places["bodyArgument"] = self._add("body", "whole", schema, required, None)

    def _fields(self, schema: Any) -> Schema | None:
        """One object schema that says the same, if `schema` is only a list of fields or a union of such lists."""
        merged: Schema = {"properties": {}, "required": [], "additionalProperties": False}
        parts, followed = [schema], set()
        for part in parts:
            if not isinstance(part, dict) or part.keys() - _PLAIN_OBJECT:
                return None
            if part.get("type", "object") not in ("object", ["object", "null"]):
                return None
            if "$ref" in part and part["$ref"] not in followed:
                followed.add(part["$ref"])
                parts.append(self._components.get(part["$ref"]).schema)
            parts += part.get("allOf", ())
            for name, inner in part.get("properties", {}).items():
                earlier = merged["properties"].get(name, inner)
                merged["properties"][name] = inner if earlier == inner else {"allOf": [earlier, inner]}
            merged["required"] += part.get("required", ())
            merged["additionalProperties"] = part.get("additionalProperties", merged["additionalProperties"])
        if merged["additionalProperties"] == {}:
            merged["additionalProperties"] = True
        return merged

    def _add(self, upstream: str, location: str, schema: Any, required: bool, style: dict[str, Any] | None) -> str:
        """Model APIs limit the names of arguments, and one name may stand in several locations."""
        is_usable = re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", upstream)
        stem = name = upstream if is_usable else plain_name(upstream)[:MAX_NAME_LENGTH] or "argument"
        attempt = 1
        while name in self._properties:
            name = f"{stem[:50]}_{location}{attempt if attempt > 1 else ''}"
            attempt += 1
        schema = {} if schema is True else schema
        # The gateway sends the members of a form or an exploded object only if its schema names them, or allows others.
        is_form = location == "whole" and self._places.get("contentType", "").startswith(FORM)
        if (is_form or (style and style.get("explode"))) and self._is_free_form(schema):
            schema = schema | {"additionalProperties": True}
        self._properties[name] = schema
        self._required += [name] * required
        if location != "whole":
            if name != upstream:
                self._places["mapping"][name] = upstream
            if location != "body" or name != upstream:
                self._places["parameterLocations"][name] = location
            if style:
                self._places["parameterStyles"][name] = style
        return name

    def _is_free_form(self, schema: Any) -> bool:
        """Whether the value may be an object, and no branch of its schema says which members that has."""
        parts, followed = [schema], set()
        for part in map(mapping, parts):
            if any(part[keyword] != {} for keyword in part.keys() & _ABOUT_MEMBERS):
                return False
            if "$ref" in part and part["$ref"] not in followed:
                followed.add(part["$ref"])
                parts.append(self._components.get(part["$ref"]).schema)
            parts += [*part.get("allOf", ()), *part.get("anyOf", ()), *part.get("oneOf", ())]
        return isinstance(schema, dict) and "object" in self._whole(schema).get("type", "object")

    def _convert(self, node: Any, owner: dict[str, Any]) -> Schema:
        """With the description that its parameter or body has."""
        notes = present({name: owner.get(name) for name in ("description", "deprecated", "example")})
        schema = self._components.dialect.convert(mapping(node) | notes)
        assert isinstance(schema, dict)
        return schema

    def _whole(self, schema: Schema) -> Schema:
        return mapping(self._components.get(schema["$ref"]).schema) if "$ref" in schema else schema
