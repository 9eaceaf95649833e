"""Chooses the media types that a tool sends and asks for."""

import re
from typing import Any

from tools.connectors.http.requests import FORM
from tools.importers.drafts import Unsupported
from tools.importers.openapi.document import ApiDocument, Operation, mapping

JSON = re.compile(r"(application|text)/([\w.-]+\+)?json")
_MAYBE_JSON = re.compile(r"\*/\*|application/\*(\+json)?")
_TEXT = re.compile(r"text/[\w.+-]+|application/([\w.-]+\+)?(xml|yaml|x-yaml|x-ndjson|graphql)")
_MEDIA_RANGE = re.compile(r"[a-z]+/[a-z0-9.+*_-]+")
# What `execution.accept` can hold.
_MAX_ACCEPT_LENGTH = 200


def choose_body_type(content: dict[str, Any]) -> tuple[str, str]:
    """The one to use, as the document names it and as it is sent."""
    bare = {offered: _without_parameters(offered) for offered in content}
    for wanted in ("application/json", JSON, _MAYBE_JSON, FORM, _TEXT):
        for offered, media_type in bare.items():
            if re.fullmatch(wanted, media_type):
                return offered, "application/json" if "*" in media_type else media_type + offered[len(media_type) :]
    raise Unsupported(f"its body is {' or '.join(content)}, and only JSON, forms and text can be sent")


def accept_header(operation: Operation, document: ApiDocument) -> str | None:
    """None where the connector's default serves, which prefers JSON and takes anything."""
    responses = mapping(operation.fields.get("responses"))
    successes = [each for status, each in responses.items() if status.startswith("2")] or [responses.get("default")]
    try:
        types = [
            _without_parameters(name) for each in successes for name in mapping(document.resolve(each).get("content"))
        ]
    except Unsupported:
        return None
    if any(JSON.fullmatch(each) or _MAYBE_JSON.fullmatch(each) for each in types):
        return None
    header = ", ".join(filter(_MEDIA_RANGE.fullmatch, dict.fromkeys(types)))
    return header if 0 < len(header) <= _MAX_ACCEPT_LENGTH else None


def _without_parameters(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()
