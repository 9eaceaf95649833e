"""Whether a reply may be stored, and for how long, after RFC 9110 and RFC 9111."""

import re

from tools.connectors.http import dates
from tools.connectors.http.replies import Body
from tools.connectors.reported import apparent_error
from tools.http.transport import Reply, Request
from tools.manifests.kinds import Cache

_DIRECTIVE = re.compile(r"""([\w-]+)\s*(?:=\s*(?:"([^"]*)"|([^\s,]*)))?""")


def verdict(request: Request, reply: Reply, body: Body, cache: Cache) -> tuple[float | None, str | None]:
    """The seconds that the source allows, if it says, and the reason if the reply must not be stored."""
    unfinished = _why_unfinished(request, reply, body)
    return (None, unfinished) if unfinished else _lifetime(reply, cache)


def _why_unfinished(request: Request, reply: Reply, body: Body) -> str | None:
    """Why this is not a whole, finished answer. No setting has such a reply stored."""
    if reply.status == 202:
        return "pending"
    if reply.status == 206:
        return "partial"
    if reply.status not in (200, 203, 204):
        return "status_not_storable"
    if request.method == "HEAD":
        return None
    if not reply.body or reply.body.isspace():
        return "empty_reply"
    if apparent_error(body.document):
        return "error_in_reply"
    if is_unasked_page(request, body):
        return "html_page"
    # A JSON object or array shows by itself that it is whole.
    return None if reply.is_framed or body.document is not None else "cut_short"


def is_unasked_page(request: Request, body: Body) -> bool:
    return body.is_page and "html" not in request.headers["Accept"].lower()


def _lifetime(reply: Reply, cache: Cache) -> tuple[float | None, str | None]:
    """A TTL overrides what the source says."""
    if cache.ttl_seconds:
        return None, None
    headers = reply.headers
    # Reversed, since the first of a repeated directive counts.
    given = reversed(_DIRECTIVE.findall(headers.get("cache-control", "")))
    directives = {name.lower(): quoted or plain for name, quoted, plain in given}
    if "no-store" in directives or "*" in map(str.strip, headers.get("vary", "").split(",")):
        return None, "no_store"
    if "private" in directives and cache.scope != "principal":
        return None, "private"
    if "no-cache" in directives:
        seconds = 0.0
    elif (max_age := directives.get("s-maxage", directives.get("max-age"))) is not None:
        seconds = _seconds(max_age)
    elif "expires" in headers:
        seconds = dates.seconds_until(headers["expires"], reply) or 0
    else:
        return None, None
    seconds -= max(_seconds(headers.get("age", "").partition(",")[0]), dates.apparent_age(reply))
    return seconds, None if seconds > 0 else "already_stale"


def _seconds(text: str) -> float:
    """What is not a number counts as none."""
    return min(float(text), 2**31) if text.isascii() and text.isdigit() else 0
