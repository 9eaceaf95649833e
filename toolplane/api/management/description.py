"""The OpenAPI description, and what drf-spectacular cannot find in the URLconf: invoke, and each kind of manifest."""

from threading import Condition
from typing import Any

import msgspec
from cachetools import cached
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework.request import Request
from rest_framework.response import Response

from toolplane.api.management import replies
from toolplane.api.management.manifests import ManifestView
from toolplane.api.management.views import AuditedView, BaseView
from toolplane.web.bodies import Invocation
from tools.manifests.kinds import API_VERSION, DEFAULT_TYPE, KINDS
from tools.manifests.variants import PARTS, shapes_by_type

# A path, its pattern, a method and a view.
Endpoint = tuple[str, str, str, Any]
_REFERENCE = "#/components/schemas/{name}"


class OpenApiView(AuditedView):
    audit_action, scope, schema = "openapi", None, None

    def get(self, request: Request) -> Response:
        return Response(description())


# One at a time, since the generator keeps its state on the views' classes.
@cached({}, condition=Condition())
def description() -> dict[str, Any]:
    document: dict[str, Any] = SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]
    return document


def choose_endpoints(endpoints: list[Endpoint]) -> list[Endpoint]:
    """A preprocessing hook. It leaves out a route's other spellings."""
    chosen = [each for each in endpoints if not each[0].endswith(("/", "/mcp/health", "{plural}"))]
    chosen.append(("/api/tools/invoke", "api/tools/invoke", "POST", _Invoke.as_view()))
    for kind in KINDS:
        route, view = f"apis/{API_VERSION}/{kind.removeprefix('MCP').lower()}s", _manifest_view(kind).as_view()
        chosen += [(f"/{route}", route, method, view) for method in ("GET", "POST", "DELETE")]
    return chosen


def add_shapes(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """A postprocessing hook. It describes the bodies that msgspec reads, from the types that it reads them with."""
    variants = {base: shapes_by_type(base) for _path, base in PARTS.values()}
    own = [shape for by_type in variants.values() for shape in by_type.values()]
    references, shapes = msgspec.json.schema_components([*own, Invocation, *KINDS.values()], ref_template=_REFERENCE)
    names = {shape: each["$ref"].rpartition("/")[2] for shape, each in zip(own, references, strict=False)}
    for base, by_type in variants.items():
        # Copied, since a connector that adds no field has the base itself as its shape.
        options = [_of_type(shapes[names[shape]], source_type) for source_type, shape in by_type.items()]
        for shape in by_type.values():
            shapes.pop(names[shape], None)
        shapes[base.__name__] = {"oneOf": options}
    for kind in KINDS:
        shapes[kind]["properties"] |= {"apiVersion": {"const": API_VERSION}, "kind": {"const": kind}, "status": {}}
        shapes[kind]["required"] = ["apiVersion", "kind", *shapes[kind]["required"]]
    # Keyword arguments, so that two shapes of one name are an error.
    result["components"]["schemas"] = dict(**result["components"]["schemas"], **shapes)
    return result


def _of_type(shape: dict[str, Any], source_type: str) -> dict[str, Any]:
    required = shape["required"] if source_type == DEFAULT_TYPE else ["type", *shape["required"]]
    return shape | {"properties": shape["properties"] | {"type": {"const": source_type}}, "required": required}


def _reference(name: str) -> dict[str, str]:
    return {"$ref": _REFERENCE.format(name=name)}


class _Invoke(BaseView):
    """Stands for the lean route, and is never called."""

    @extend_schema(
        operation_id="invokeTool",
        parameters=[
            OpenApiParameter("X-ERPBridge-Role", location="header", description="The role to act in"),
            OpenApiParameter("Cache-Control", location="header", description="`no-cache` computes anew."),
            OpenApiParameter("traceparent", location="header", description="W3C trace context"),
        ],
        request={"application/json": _reference("Invocation")},
        responses={200: replies.CallResult, "default": replies.CallError},
    )
    def post(self, request: Request) -> None:
        """Call a tool"""


def _manifest_view(kind: str) -> type[ManifestView]:
    manifest = _reference(kind)

    @extend_schema_view(
        get=extend_schema(operation_id=f"list{kind}", responses={200: {"type": "array", "items": manifest}}),
        post=extend_schema(
            operation_id=f"apply{kind}",
            request={"application/json": manifest, "application/yaml": manifest},
            responses={201: manifest},
        ),
        delete=extend_schema(operation_id=f"delete{kind}", responses={204: None}),
    )
    class KindView(ManifestView):
        pass

    return KindView
