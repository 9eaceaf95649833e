"""Reads the body of an HTTP source's reply."""

import base64
import codecs
import re
from contextlib import suppress
from email.message import Message
from functools import cached_property, lru_cache
from typing import Any

from tools.errors import UpstreamError
from tools.http.transport import Reply
from tools.values import jsonpath, jsonvalue

_OPENS_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[]")
_OPENS_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+html|html|head|body)\b", re.IGNORECASE)
_HAS_HTML = re.compile(rb"<(html|head|body|form|meta|script)\b", re.IGNORECASE)
_UNREAD = object()


class Unreadable(UpstreamError):
    """The reply is not the JSON that the tool expects."""


class Body:
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self.media_type, self._charset = _parse_content_type(reply.headers.get("content-type", ""))
        self.is_utf8 = self._charset == "utf-8"
        self._says_json = self.media_type.endswith(("/json", "+json"))
        # The value, or why there is none. It is parsed only if it may be JSON, or if the tool needs it to be.
        self._json = self._parse() if self._says_json or _OPENS_JSON.match(reply.body) else _UNREAD
        # The JSON object or array that the body is, whatever its label says. Otherwise None.
        self.document: Any = self._json if isinstance(self._json, dict | list) else None

    def value(self, *, structured: bool = False) -> Any:
        """JSON, text or, for bytes that are neither, base64. `structured` takes JSON whatever the media type says."""
        data = self._reply.body
        if not data:
            return "" if self.media_type.startswith("text/") and self._reply.status != 204 and not structured else None
        if self._says_json or structured or not self.media_type:
            parsed = self._parse() if self._json is _UNREAD else self._json
            if not isinstance(parsed, jsonvalue.InvalidJson):
                return parsed
            if self._says_json or structured:
                problem = "is an HTML page, such as a login page" if self.is_page else parsed
                raise Unreadable(f"The source's reply {problem}.")
        if self.text is None:
            return {"contentType": self.media_type, "encoding": "base64", "value": base64.b64encode(data).decode()}
        return self.text

    @cached_property
    def text(self) -> str | None:
        with suppress(ValueError):
            text = self._reply.body.decode("utf-8" if self.document else self._charset)
            text.encode()  # UTF-7 and a few others can spell half of a surrogate pair, which is no text.
            return text.removeprefix("\ufeff")
        return self._reply.body.decode(self._charset) if self.document else None

    @property
    def reason(self) -> str | None:
        """The text to quote. Older servers write Latin-1 without saying so."""
        data = self._reply.body
        return self.text or (None if b"\0" in data else data.decode("latin-1"))

    @property
    def is_page(self) -> bool:
        return self.document is None and ("html" in self.media_type or bool(_OPENS_HTML.match(self._reply.body)))

    @property
    def has_markup(self) -> bool:
        """Many servers label a plain `OK` as HTML."""
        return bool(_OPENS_HTML.match(self._reply.body) or _HAS_HTML.search(self._reply.body))

    def for_plugin(self) -> dict[str, Any]:
        body: dict[str, Any] = {"encoding": "base64", "value": base64.b64encode(self._reply.body).decode()}
        if self._reply.body and self._says_json:
            with suppress(UpstreamError):
                body = {"encoding": "json", "value": self.value()}
        content_type = self.media_type or "application/octet-stream"
        return {"status": self._reply.status, "contentType": content_type, "body": body}

    def _parse(self) -> Any:
        """JSON is UTF-8 (RFC 8259), so its label counts only if it is not."""
        data = self._reply.body
        try:
            return jsonvalue.decode(data.removeprefix(codecs.BOM_UTF8), jsonvalue.MAX_RESULT_DEPTH)
        except jsonvalue.InvalidJson as error:
            if not self.is_utf8:
                with suppress(ValueError):
                    text = data.decode(self._charset).removeprefix("\ufeff")
                    return jsonvalue.decode(text.encode(), jsonvalue.MAX_RESULT_DEPTH)
            return error


def select(value: Any, path: str | None) -> Any:
    try:
        return jsonpath.select(value, path)
    except LookupError:
        raise Unreadable(f"The source's reply has nothing at the responsePath {path}.") from None


@lru_cache(maxsize=256)
def _parse_content_type(header: str) -> tuple[str, str]:
    message = Message()
    message["content-type"] = header
    charset = message.get_content_charset() or "utf-8"
    try:
        b"x".decode(charset, "ignore")
    except (LookupError, ValueError):
        charset = "utf-8"
    return header.partition(";")[0].strip().lower(), charset
