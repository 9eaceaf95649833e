"""Whether a reply is one page of more, and which arguments fetch the next."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs, parse_qsl, unquote, urljoin, urlsplit

from msgspec import Struct

from tools.connectors.base import Call
from tools.connectors.http.positions import COUNT, Rest, is_position, parameters_in, rest_after
from tools.connectors.http.requests import SLOT, argument_in, location_of
from tools.connectors.http.shapes import HttpExecution
from tools.http.links import links_in
from tools.http.transport import Reply, Request
from tools.values import jsonvalue

_RANGE_OF_ROWS = re.compile(r"(?!bytes)[^/]*?(?:-([0-9]{1,18}))?/([0-9]{1,18})")
# Every place where a link or a total is looked for below. Most replies have none of them.
_PAGING_HEADERS = frozenset({"link", "content-range", "x-total-count", "x-total"})
_PAGING_MEMBERS = frozenset(
    {"d", "links", "next", *(prefix + name for prefix in ("@odata.", "@", "odata.") for name in ("nextLink", "count"))}
)
_ADDRESS = re.compile(r"https?://|[/?]")


class Paging(Struct, frozen=True):
    total: int | None
    rest: Rest
    next: dict[str, Any] | None = None

    @property
    def is_truncated(self) -> bool:
        return self.rest in (Rest.CERTAIN, Rest.POSSIBLE)


def paging_of(call: Call, request: Request, reply: Reply, document: Any, value: Any) -> Paging:
    headers, members = reply.headers, document if isinstance(document, dict) else {}
    if (
        reply.status != 206
        and headers.keys().isdisjoint(_PAGING_HEADERS)
        and members.keys().isdisjoint(_PAGING_MEMBERS)
    ):
        return Paging(None, Rest.NONE)
    links = _links_in_body(members) | links_in(headers.get("link", ""))
    span = _RANGE_OF_ROWS.fullmatch(headers.get("content-range", ""))
    counts = (
        headers.get("x-total-count"),
        headers.get("x-total"),
        span and span[2],
        _odata(members, "count", "__count"),
        members.get("count") if "next" in members and "results" in members else None,
    )
    total = next((int(count) for count in counts if isinstance(count, str | int) and COUNT.fullmatch(str(count))), None)
    if link := links.get("next"):
        with suppress(ValueError):
            return Paging(total, Rest.CERTAIN, _arguments_for(urljoin(request.url, link), call, request))
        return Paging(total, Rest.CERTAIN)
    if span and span[1]:
        return Paging(total, Rest.CERTAIN if int(span[1]) + 1 < int(span[2]) else Rest.NONE)
    if reply.status == 206 or total is None:
        return Paging(total, Rest.CERTAIN if reply.status == 206 else Rest.NONE)
    parameters = _parameters(call, request)
    rest = rest_after(_row_count(value), total, parameters)
    # A source that links its pages would have linked the next one.
    links_pages = links.keys() & {"first", "prev", "previous", "last"} or "$skiptoken" in dict(parameters)
    return Paging(total, Rest.NONE if links_pages and rest is not Rest.CERTAIN else rest)


def _links_in_body(members: dict[str, Any]) -> dict[str, str]:
    """As OData, JSON:API and Django REST framework write them."""
    if isinstance(link := _odata(members, "nextLink", "__next"), str):
        return {"next": link}
    if isinstance(members.get("data"), list) and isinstance(members.get("links"), dict):
        links = {name: each.get("href") if isinstance(each, dict) else each for name, each in members["links"].items()}
        return {name: each for name, each in links.items() if isinstance(each, str)}
    links = {name: members.get(name) for name in ("next", "previous") if "results" in members or "count" in members}
    return {name: each for name, each in links.items() if isinstance(each, str) and _ADDRESS.match(each)}


def _odata(document: dict[str, Any], name: str, older_name: str) -> Any:
    """Versions 4.0, 4.01, 3 and 2 each have their own spelling."""
    inner = document["d"] if isinstance(document.get("d"), dict) else {}
    found = (
        document.get(f"@odata.{name}"),
        document.get(f"@{name}"),
        document.get(f"odata.{name}"),
        inner.get(older_name),
    )
    return next((each for each in found if each is not None), None)


def _parameters(call: Call, request: Request) -> list[tuple[str, str]]:
    """Under the source's names, whether they were sent in the query, the path or the body."""
    mapping = HttpExecution.of(call.target.tool).mapping
    arguments = {mapping.get(name, name): value for name, value in call.arguments.items()}
    return [*parse_qsl(urlsplit(request.url).query), *parameters_in(arguments)]


def _row_count(value: Any) -> int:
    """Of a list, or of the longest list in an object. -1 if there is none."""
    lists = [value] if not isinstance(value, dict) else value.values()
    return max((len(each) for each in lists if isinstance(each, list)), default=-1)


def _arguments_for(link: str, call: Call, request: Request) -> dict[str, Any] | None:
    """None unless the tool's own arguments can say all that the link changes. The link itself is never fetched."""
    execution = HttpExecution.of(call.target.tool)
    sent, wanted = (parse_qs(urlsplit(url).query, keep_blank_values=True) for url in (request.url, link))
    changed = {
        key: texts
        for key, texts in wanted.items()
        if texts != sent.get(key) and not _is_supplied(key, texts, call, request)
    }
    slots = _moved_slots(execution.endpoint or "", request.url, link)
    # Another path may be another name for the list. Unless the query moves on, it is where the position is.
    if slots is None and not any(map(is_position, changed)):
        return None

    arguments = dict(call.arguments)
    for key in filter(is_position, sent.keys() - wanted.keys()):
        arguments.pop(_owner_of(key, call)[0], None)
    changes = [(*_owner_of(key, call), texts) for key, texts in changed.items()]
    changes += [(argument_in(slot, execution), "", [text]) for slot, text in slots or ()]
    for name, member, texts in changes:
        if not (name and call.schema.takes(name)):
            return None
        known = arguments.get(name)
        rest = known if isinstance(known, dict) else {}
        readings = (rest | {member: each} if member else each for each in _readings(texts))
        arguments[name] = next((each for each in readings if call.schema.fits(name, each)), None)
        if arguments[name] is None:
            return None
    return None if arguments == call.arguments else arguments


def _is_supplied(key: str, texts: list[str], call: Call, request: Request) -> bool:
    """Some sources repeat in their links what the gateway tells them in any case."""
    name, context = _owner_of(key, call)[0], call.target.context
    if name and call.schema.takes(name):
        return False
    # A position that equals an identity value does so by chance.
    identity = () if is_position(key) else context.headers + context.slots
    return {value for _, value in identity}.union(call.target.secrets_in(request.headers)).issuperset(texts)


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


def _moved_slots(endpoint: str, sent: str, link: str) -> list[tuple[str, str]] | None:
    """The slots of the path that the link fills differently, as in `/orders/page/{page}`. None for another path."""
    paths = [urlsplit(url).path.rstrip("/") for url in (endpoint, sent, link)]
    if paths[1] == paths[2]:
        return []
    parts = SLOT.split(paths[0])
    pattern = re.compile("([^/]+)".join(map(re.escape, parts[::2])) + "$")
    ours, theirs = map(pattern.search, paths[1:])
    if not (paths[0] and ours and theirs):
        return None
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
