"""A source's spec and a tool's execution have the shape that the connector of their `type` declares."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from msgspec import NODEFAULT, UNSET, defstruct, field, structs

from tools.connectors import connector_for, installed_types
from tools.manifests.kinds import Execution, Manifest, MCPTool, Shape, Source, SourceSpec

# The kinds that have such a part: where it is, and what every connector's shape for it extends.
PARTS: dict[type[Manifest], tuple[tuple[str, ...], type[Shape]]] = {
    Source: (("spec",), SourceSpec),
    MCPTool: (("spec", "execution"), Execution),
}


def shape_for(base: type[Shape], source_type: str) -> type[Shape]:
    connector = connector_for(source_type)
    return connector.source_shape if base is SourceSpec else connector.execution_shape


def shapes_by_type(base: type[Shape]) -> dict[str, type[Shape]]:
    """Imports every connector."""
    return {source_type: shape_for(base, source_type) for source_type in installed_types()}


@cache
def holding(outer: type[Shape], path: tuple[str, ...], part: type[Shape]) -> type[Shape]:
    """`outer`, under the same name, with `part` as the type of the field at `path`."""
    if not path:
        return part
    [known] = [each for each in structs.fields(outer) if each.name == path[0]]
    inner = holding(known.type, path[1:], part)
    # A part that is left out has the default type, so only that type's shape is ever built from nothing.
    is_optional = not known.required and not any(each.required for each in structs.fields(inner))
    default = inner() if is_optional else known.default
    narrowed = (known.name, inner) if default is NODEFAULT else (known.name, inner, default)
    return _extended(outer, [narrowed])


@cache
def keeping(base: type[Shape], names: tuple[str, ...]) -> type[Shape]:
    """For a part whose connector is gone: the fields that only it knew are kept as they are."""
    known = {each.encode_name for each in structs.fields(base)}
    unknown = [name for name in names if name not in known]
    return _extended(base, [(f"kept_{at}", Any, field(default=UNSET, name=name)) for at, name in enumerate(unknown)])


def _extended(base: type[Shape], fields: Iterable[Any]) -> type[Shape]:
    shape = defstruct(base.__name__, fields, bases=(base,), module=base.__module__)
    assert issubclass(shape, Shape)
    return shape
