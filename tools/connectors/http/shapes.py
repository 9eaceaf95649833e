"""The manifest fields of HTTP sources and tools."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from tools.manifests.kinds import Execution, Label, Shape, SourceSpec

Location: TypeAlias = Literal["path", "query", "header", "body"]


class Watermark(Shape, frozen=True):
    endpoint: str
    response_path: str | None = None
    every_seconds: Annotated[float, Meta(ge=0, le=86400)] = 5.0


class HttpSource(SourceSpec, frozen=True):
    watermark: Watermark | None = None


class ParameterStyle(Shape, frozen=True):
    """OpenAPI's `style` and `explode`. `json` sends the value as JSON text."""

    style: Literal["form", "simple", "label", "matrix", "spaceDelimited", "pipeDelimited", "deepObject", "json"]
    explode: bool = False


class HttpExecution(Execution, frozen=True):
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] = "GET"
    endpoint: str | None = None
    approved_origins: tuple[str, ...] = ()
    mapping: dict[str, str] = {}
    parameter_locations: dict[str, Location] = {}
    parameter_styles: dict[str, ParameterStyle] = {}
    body_argument: str | None = None
    content_type: Label = "application/json"
    accept: Label | None = None
    response_path: str | None = None
    error_path: str | None = None

    def writes(self, said_to_read: bool) -> bool:
        return not said_to_read and self.method not in ("GET", "HEAD")
