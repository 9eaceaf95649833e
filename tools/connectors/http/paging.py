"""Whether a reply is one page of more, and which arguments fetch the next."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, parse_qsl, unquote, urljoin, urlsplit

from tools.connectors.base import Call
from tools.connectors.http.requests import SLOT, argument_in, location_of
from tools.connectors.http.shapes import HttpExecution
from tools.http.transport import Reply, Request
from tools.values import jsonvalue

# Parameters that say where a page starts, as opposed to what is listed or how much of it.
_POSITION = re.compile(
    r"\W*(page\W?_?(number|num|no|index)?\W?|start(at|index)?|skip|after|.*(offset|cursor|token)\W?)", re.I
)
_COUNT = re.compile(r"[0-9]{1,18}")


@dataclass(frozen=True, slots=True)
class Paging:
    total: int | None = None
    has_more: bool = False
    next: dict[str, Any] | None = None


def paging_of(call: Call, request: Request, reply: Reply, document: Any, value: Any) -> Paging:
    link = reply.links.get("next") or _odata(document, "nextLink", "__next")
    headers = reply.headers
    unit_and_range, _, size = headers.get("content-range", "").partition("/")
    counts = (
        headers.get("x-total-count"),
        headers.get("x-total"),
        None if unit_and_range.startswith("bytes") else size,
        _odata(document, "count", "__count"),
    )
    total = next((int(count) for count in counts if count not in (None, "") and _COUNT.fullmatch(str(count))), None)
    if link and isinstance(link, str):
        with suppress(ValueError):
            return Paging(total, True, _arguments_for(urljoin(request.url, link), call, request))
        return Paging(total, True)
    # With only a total to go by, a later page cannot be told from the last.
    is_short = total is not None and _is_first_page(request) and 0 <= _row_count(value) < total
    return Paging(total, is_short or reply.status == 206)


def _odata(document: Any, name: str, older_name: str) -> Any:
    """Versions 4.0, 4.01, 3 and 2 each have their own spelling."""
    if not isinstance(document, dict):
        return None
    inner = document["d"] if isinstance(document.get("d"), dict) else {}
    found = (
        document.get(f"@odata.{name}"),
        document.get(f"@{name}"),
        document.get(f"odata.{name}"),
        inner.get(older_name),
    )
    return next((each for each in found if each is not None), None)


def _is_first_page(request: Request) -> bool:
    query = parse_qsl(urlsplit(request.url).query)
    return not any(_POSITION.fullmatch(name) and value not in ("0", "1") for name, value in query)


def _row_count(value: Any) -> int:
    """Of a list, or of the longest list in an object. -1 if there is none."""
    lists = [value] if not isinstance(value, dict) else value.values()
    return max((len(each) for each in lists if isinstance(each, list)), default=-1)


def _arguments_for(link: str, call: Call, request: Request) -> dict[str, Any] | None:
    """None unless the tool's own arguments can say all that the link changes. The link itself is never fetched."""
    execution, context = HttpExecution.of(call.target.tool), call.target.context
    sent, wanted = (parse_qs(urlsplit(url).query, keep_blank_values=True) for url in (request.url, link))
    arguments = dict(call.arguments)
    for key in sent.keys() - wanted.keys():
        if _POSITION.fullmatch(key):
            arguments.pop(_owner_of(key, call)[0], None)

    changes = [(*_owner_of(key, call), texts) for key, texts in wanted.items() if texts != sent.get(key)]
    for slot, text in _moved_slots(execution.endpoint or "", request.url, link):
        changes.append((argument_in(slot, execution), "", [text]))
    # Some sources repeat in their links what the gateway tells them in any case.
    supplied = {value for _, value in context.headers + context.slots}.union(call.target.secrets_in(request.headers))
    for name, member, texts in changes:
        if name and call.schema.takes(name):
            known = arguments.get(name)
            rest = known if isinstance(known, dict) else {}
            readings = (rest | {member: each} if member else each for each in _readings(texts))
            arguments[name] = next((each for each in readings if call.schema.fits(name, each)), None)
            if arguments[name] is None:
                return None
        elif not supplied.issuperset(texts):
            return None
    return None if arguments == call.arguments else arguments


def _owner_of(key: str, call: Call) -> tuple[str, str]:
    """The argument that sets a query parameter, if any does, and its member if the parameter is `name[member]`."""
    execution = HttpExecution.of(call.target.tool)
    if (
        fixed := dict(parse_qsl(urlsplit(execution.endpoint or "").query, keep_blank_values=True)).get(key)
    ) is not None:
        slot = SLOT.fullmatch(fixed)
        return argument_in(slot[1], execution) if slot else "", ""
    stem, _, member = key.removesuffix("]").partition("[")
    style = execution.parameter_styles.get(argument_in(stem, execution))
    if not (style and style.style == "deepObject" and "[" not in member):
        stem, member = key, ""
    name = argument_in(stem, execution)
    return name if location_of(name, execution) == "query" and execution.mapping.get(name, name) == stem else "", member


def _moved_slots(endpoint: str, sent: str, link: str) -> list[tuple[str, str]]:
    """The slots of the path that the link fills differently, as in `/orders/page/{page}`."""
    parts = SLOT.split(urlsplit(endpoint).path)
    pattern = re.compile("([^/]+)".join(map(re.escape, parts[::2])) + "$")
    ours, theirs = (pattern.search(urlsplit(url).path) for url in (sent, link))
    if not ours or not theirs:
        return []
    filled = zip(parts[1::2], map(unquote, ours.groups()), map(unquote, theirs.groups()), strict=True)
    return [(slot, new) for slot, old, new in filled if old != new]


def _readings(texts: list[str]) -> Iterator[Any]:
    """The values that these texts could stand for, likeliest first."""
    if len(texts) == 1:
        yield from (_typed(texts[0]), texts[0])
    for items in (texts, texts[0].split(",")) if len(texts) == 1 else (texts,):
        yield from ([_typed(item) for item in items], items)


def _typed(text: str) -> Any:
    """A whole number or a boolean only if it would be sent as the same text, and any client can hold it."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,14}|true|false|-?(0|[1-9][0-9]{0,6})\.[0-9]{0,6}[1-9]", text):
        return jsonvalue.restore(text)
    return text
