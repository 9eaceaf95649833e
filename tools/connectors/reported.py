"""Errors that a source reports in its own words, and when those words may be passed on."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import Struct

from tools.errors import UpstreamRefused
from tools.redaction import REDACTED
from tools.values import jsonpath, jsonvalue

_Value = TypeVar("_Value")
MAX_QUOTED = 1000
ERROR_MEMBERS = ("error", "errors", "Error", "Errors")


class Quoting(Struct, frozen=True):
    """An error's text goes through neither redaction nor plugins, so it is shown only where there are none."""

    is_filtered: bool
    # Some sources echo the request, our credential included.
    secrets: Sequence[str] = ()

    def holds_secret(self, text: str) -> bool:
        return any(form in text for secret in self.secrets for form in _spellings(secret))

    def without_secrets(self, value: _Value, encoded: bytes | None = None) -> _Value:
        """The value itself, unless it repeats a secret. `encoded` is its text in UTF-8, if that is at hand."""
        for secret in filter(_is_distinctive, self.secrets):
            if _longest_run(secret).encode() in (encoded or jsonvalue.encode(value)):
                value = _replaced(value, re.compile("".join(map(_escapes, secret))))
        return value

    def said(self, text: str | None) -> str:
        """The sentence that follows ours."""
        if not text or not text.strip():
            return ""
        if self.is_filtered or self.holds_secret(text):
            return " Its reason is withheld, since it could hold protected data."
        return f" It said: {text.strip()[:MAX_QUOTED]}"


UNQUOTED = Quoting(is_filtered=True)


def check_success(document: Any, error_path: str | None, quoting: Quoting) -> None:
    """Raises if a reply that came as a success says that it is a failure."""
    reason = document.get("error") if isinstance(document, dict) and "jsonrpc" in document else None
    if error_path:
        with suppress(LookupError):
            reason = jsonpath.select(document, error_path) or reason
    if reason:
        raise refusal(reason, quoting)


def refusal(reason: Any, quoting: Quoting) -> UpstreamRefused:
    return UpstreamRefused("The source reported an error." + quoting.said(jsonvalue.as_text(reason)))


def apparent_error(document: Any) -> Any:
    """What may be an error, or may be data. A batch of JSON-RPC replies has one if any of them does."""
    if isinstance(document, list) and document and isinstance(document[0], dict) and "jsonrpc" in document[0]:
        return next(filter(None, (each.get("error") for each in document if isinstance(each, dict))), None)
    if isinstance(document, dict):
        return next(filter(None, map(document.get, ERROR_MEMBERS)), None)
    return None


def _spellings(secret: str) -> list[str]:
    longest = _longest_run(secret)
    return [secret, longest] if len(longest) >= 4 else [secret]


def _longest_run(secret: str) -> str:
    """The longest part that no escaping (JSON, URL, HTML) would alter."""
    return max(re.split(r"[^A-Za-z0-9]", secret), key=len)


def _is_distinctive(secret: str) -> bool:
    """A word or a short number stands in results by chance, where replacing it would spoil them and reveal it."""
    return len(secret) >= (16 if secret.isalpha() or secret.isdigit() else 8)


def _escapes(character: str) -> str:
    """A pattern for the character as it is, in a URL, and in JSON text."""
    if character.isascii() and character.isalnum():
        return character
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace"))
    plain = "[ +]" if character == " " else re.escape(character)
    return rf"(?:(?i:{in_url}|\\{{1,4}}u{ord(character):04x})|\\{{0,4}}{plain})"


def _replaced(value: Any, secret: re.Pattern[str]) -> Any:
    if isinstance(value, dict):
        return {secret.sub(REDACTED, name): _replaced(item, secret) for name, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, secret) for item in value]
    return secret.sub(REDACTED, value) if isinstance(value, str) else value
