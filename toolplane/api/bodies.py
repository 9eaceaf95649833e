"""The JSON bodies that routes take."""

from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from tools.errors import ValidationFailed
from tools.manifests.kinds import PRODUCTION, Label, Milliseconds, Name, Shape

S = TypeVar("S", bound=Shape)


class Invocation(Shape, frozen=True):
    name: Annotated[str, Meta(min_length=1, description="A tool's name, or `name@version`")]
    arguments: dict[str, Any] | None = None
    timeout_ms: Milliseconds | None = None


class TokenRequest(Shape, frozen=True):
    name: Label
    scopes: tuple[str, ...] = ()
    roles: tuple[Label, ...] = ()
    expires_at: Annotated[datetime, Meta(tz=True)] | None = None
    tenant: Name | None = None
    environment: Name = PRODUCTION


def read(value: Any, shape: type[S]) -> S:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise ValidationFailed(f"The body is not valid: {str(error)[:300]}.") from None
