"""Reads the bodies that routes take."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from tools.errors import TooLarge, ValidationFailed
from tools.manifests.kinds import Milliseconds, Shape
from tools.values import jsonvalue

S = TypeVar("S", bound=Shape)


class Invocation(Shape, frozen=True):
    name: Annotated[str, Meta(min_length=1, description="A tool's name, or `name@version`")]
    arguments: dict[str, Any] | None = None
    timeout_ms: Milliseconds | None = None


def read(value: Any, shape: type[S]) -> S:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise ValidationFailed(f"The body is not valid: {str(error)[:300]}.") from None


def read_bytes(read: Callable[[int], bytes], content_length: str | None, limit: int) -> bytes:
    """From the stream itself, so that a chunked body is read, and bounded, like any other."""
    declared = int(content_length or 0)
    if declared > limit or len(body := read(declared or limit + 1)) > limit:
        raise too_large(limit)
    if len(body) < declared:
        raise ValidationFailed("The body is shorter than its Content-Length.")
    return body


def too_large(limit: int) -> TooLarge:
    return TooLarge(f"The body is larger than {limit:,} bytes.")


def decode(body: bytes) -> Any:
    try:
        return jsonvalue.decode(body.removeprefix(b"\xef\xbb\xbf"))
    except jsonvalue.InvalidJson as error:
        raise ValidationFailed(f"The body {error}.") from None
