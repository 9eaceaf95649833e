"""Reads an upstream's reply as a value or a failure."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress
from email.message import Message
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any

from tools import jsonvalue
from tools.connectors.http.transport import Reply
from tools.errors import (
    Conflict,
    GatewayError,
    NotFound,
    UpstreamError,
    UpstreamRateLimited,
    UpstreamTimeout,
    UpstreamUnreachable,
    ValidationFailed,
)

RESPONSE_PATH = re.compile(r"(\$\.?)?([^.\[\]]+|\[\d+\])?(\.[^.\[\]]+|\[\d+\])*")
_STEP = re.compile(r"\[(\d+)\]|([^.\[\]]+)")
# Statuses that the caller can act on, and whose bodies usually say how.
_CALLERS_FAULT: dict[int, type[GatewayError]] = {
    400: ValidationFailed,
    422: ValidationFailed,
    404: NotFound,
    409: Conflict,
}


def read_value(reply: Reply, *, structured: bool = False) -> Any:
    """JSON, text or, for bytes that are neither, base64. `structured` takes JSON whatever the media type says."""
    media_type, charset = _parse_content_type(reply.content_type)
    is_json = media_type.endswith(("/json", "+json"))
    if not reply.body:
        return "" if media_type.startswith("text/") and reply.status != 204 and not structured else None
    text = _read_text(reply.body, charset)
    if text is None and (is_json or structured):
        raise UpstreamError("The source's reply cannot be decoded in its character set.")
    if text is None:
        return {"contentType": media_type, "encoding": "base64", "value": base64.b64encode(reply.body).decode()}
    if is_json or structured or not media_type:
        try:
            return jsonvalue.decode(text.encode(), jsonvalue.MAX_RESULT_DEPTH)
        except jsonvalue.InvalidJson as error:
            if is_json or structured:
                raise UpstreamError(f"The source's reply {error}.") from None
    return text


def for_plugin(reply: Reply) -> dict[str, Any]:
    body: dict[str, Any] = {"encoding": "base64", "value": base64.b64encode(reply.body).decode()}
    media_type, _ = _parse_content_type(reply.content_type)
    if reply.body and media_type.endswith(("/json", "+json")):
        with suppress(UpstreamError):
            body = {"encoding": "json", "value": read_value(reply)}
    return {"status": reply.status, "contentType": media_type or "application/octet-stream", "body": body}


def select(value: Any, path: str | None) -> Any:
    for index, member in _STEP.findall(re.sub(r"^\$(?=$|[.\[])", "", path or "")):
        if index and isinstance(value, list) and int(index) < len(value):
            value = value[int(index)]
        elif member and isinstance(value, dict) and member in value:
            value = value[member]
        else:
            raise UpstreamError(f"The source's reply has nothing at the responsePath {path}.")
    return value


def failure(reply: Reply, *, quote_body: bool, secrets: Iterable[str] = ()) -> GatewayError:
    message = f"The source answered with status {reply.status}."
    wait = (
        float(reply.retry_after) if re.fullmatch(r"[0-9]{1,6}", reply.retry_after or "") and reply.retry_after else None
    )
    if error := _CALLERS_FAULT.get(reply.status):
        text = _read_text(reply.body, _parse_content_type(reply.content_type)[1]) if quote_body else None
        # Some sources echo the request, our credential included.
        if text and not any(form in text for secret in secrets for form in _spellings(secret)):
            message += f" It said: {text.strip()[:1000]}"
        return error(message, "Check the arguments.")
    if reply.status == 429:
        return UpstreamRateLimited(message, retry_after=wait)
    if reply.status in (408, 504):
        return UpstreamTimeout(message)
    if reply.status >= 500:
        return UpstreamUnreachable(message, retry_after=wait)
    return UpstreamError(message + (" Redirects are not followed." if reply.status < 400 else ""))


@lru_cache(maxsize=16)
def source_time(date: str | None) -> str | None:
    try:
        return parsedate_to_datetime(date or "").strftime("%Y-%m-%dT%H:%M:%SZ")
    except (ValueError, OverflowError):
        return None


def _spellings(secret: str) -> list[str]:
    """The secret, and its longest run that no escaping (JSON, URL, HTML) would alter."""
    longest = max(re.split(r"[^A-Za-z0-9]", secret), key=len)
    return [secret, longest] if len(longest) >= 4 else [secret]


@lru_cache(maxsize=256)
def _parse_content_type(header: str) -> tuple[str, str]:
    message = Message()
    message["content-type"] = header
    return header.partition(";")[0].strip().lower(), message.get_content_charset() or "utf-8"


def _read_text(body: bytes, charset: str) -> str | None:
    try:
        return body.decode(charset).removeprefix("\ufeff")
    except LookupError:
        return _read_text(body, "utf-8")
    except ValueError:
        return None
