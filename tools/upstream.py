"""What a source said about its reply, besides the result."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from tools.values import jsonvalue

HOW_TO_GO_ON = "For the next page, call this tool again with `next` as its arguments."
_WORD = re.compile(r"[^\W_]+")
_ORIGIN = re.compile(r"^(\w+:)?//([^/?#@]*+(?!@))?")
# Arguments that count rows or pages, and so equal a hidden number only by chance.
_COUNTER = re.compile(r"[\W_]*((per|page)[\W_]?)?(page|number|offset|skip|start_?(at|index)|limit|size|top)", re.I)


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

    def without(self, is_secret: Callable[[str], bool], arguments: dict[str, Any]) -> "Upstream":
        """Drops each part that holds a secret. The caller's own `arguments` are no secret from it."""
        added = {
            name: value
            for name, value in (self.next or {}).items()
            if arguments.get(name) != value and not (type(value) is int and _COUNTER.fullmatch(name))
        }
        address = self.location and unquote(self.location)
        kept = replace(
            self,
            location=None if address and is_secret(address) else self.location,
            etag=None if self.etag and is_secret(self.etag) else self.etag,
            next=None if added and is_secret(jsonvalue.as_text(added)) else self.next,
        )
        if kept == self:
            return self
        note = self.note or ""
        if kept.next is None:
            note = note.replace(f" {HOW_TO_GO_ON}", "")
        return replace(kept, note=f"{note} Part of what the source said is withheld.".lstrip())


def filtered(
    upstream: Upstream,
    hidden: list[Any],
    before_plugins: bytes,
    after: bytes,
    names_a_field: Callable[[str], bool],
    arguments: dict[str, Any],
) -> Upstream:
    """Keeps an address or a next page from giving away what redaction or a plugin took out of the reply.

    `hidden` holds the values that were redacted. `before_plugins` is empty unless plugins changed the result.
    """
    if not hidden and not before_plugins:
        return upstream.without(names_a_field, arguments)
    known = _phrase(jsonvalue.as_text(arguments))
    values = set(map(_phrase, _texts_in(hidden))) - {_phrase("")}
    removed = {*"".join(values).split(), *_phrase(before_plugins.decode(errors="replace")).split()}
    removed -= {*_phrase(after.decode()).split(), *known.split()}

    def gives_away(text: str) -> bool:
        said = _phrase(_ORIGIN.sub("", text))
        repeats_a_value = any(value in said and value not in known for value in values)
        return repeats_a_value or names_a_field(text) or not removed.isdisjoint(said.split())

    # An ETag is often a digest of the whole reply, against which a hidden value could be guessed.
    return replace(upstream, etag=None).without(gives_away, arguments)


def _texts_in(values: list[Any]) -> Iterator[str]:
    pending = list(values)
    for value in pending:
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif value is not None:
            yield jsonvalue.as_text(value)


def _phrase(text: str) -> str:
    """Its words, each between spaces."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "
