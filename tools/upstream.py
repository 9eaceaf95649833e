"""What a source said about its reply, besides the result."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from tools.values import jsonvalue

_WORD = re.compile(r"\w+")


class Upstream(Struct, frozen=True, rename="camel", omit_defaults=True):
    """It goes to the caller and into the entry, and never into the audit."""

    status: int
    location: str | None = None
    etag: str | None = None
    total_count: int | None = None
    # The arguments that fetch the next page.
    next: dict[str, Any] | None = None
    # For a model: what the status or a missing part means for it.
    note: str | None = None

    @property
    def is_news(self) -> bool:
        """Whether it says more than that the call went well."""
        return self.status not in (200, 201, 204) or self != Upstream(self.status)

    def noting(self, sentence: str) -> "Upstream":
        return replace(self, note=f"{self.note} {sentence}" if self.note else sentence)

    def without(self, is_secret: Callable[[str], bool], arguments: dict[str, Any]) -> "Upstream":
        """Drops each part that holds a secret. The caller's own `arguments` are no secret from it."""
        added = {name: value for name, value in (self.next or {}).items() if arguments.get(name) != value}
        address = self.location and unquote(self.location)
        kept = replace(
            self,
            location=None if address and is_secret(address) else self.location,
            etag=None if self.etag and is_secret(self.etag) else self.etag,
            next=None if added and is_secret(jsonvalue.as_text(added)) else self.next,
        )
        return self if kept == self else kept.noting("Part of what the source said is withheld.")


def filtered(
    upstream: Upstream, before: bytes, after: bytes, names_a_field: Callable[[str], bool], arguments: dict[str, Any]
) -> Upstream:
    """Keeps an address or a next page from giving away what redaction or a plugin took out of the result."""
    if before == after:
        return upstream.without(names_a_field, arguments)
    removed = _words(before.decode(errors="replace")) - _words(after.decode())
    removed -= _words(urlsplit(upstream.location or "").netloc) | _words(jsonvalue.as_text(arguments))
    # An ETag is often a digest of the whole reply, against which a hidden value could be guessed.
    return replace(upstream, etag=None).without(
        lambda text: names_a_field(text) or bool(removed & _words(text)), arguments
    )


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
