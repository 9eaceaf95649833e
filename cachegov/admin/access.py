"""How the cache's pages reach the runtime that serves them."""

from django.http import HttpRequest

from cachegov.operations import Operations


def operations_of(request: HttpRequest) -> Operations:
    """A middleware attaches the runtime, whose type belongs to the layer above."""
    operations: Operations = request.runtime.operations  # type: ignore[attr-defined]
    return operations
