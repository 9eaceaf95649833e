"""Pages of the tools that a caller may call, cached under the caller's rights and the catalog's version."""

import base64
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from tools.access.grants import is_approved, is_open_to
from tools.catalog.descriptions import Catalog, current_catalog, describe, identity_needs, relevance, search_words
from tools.catalog.registry import Tool
from tools.control.state import ControlState
from tools.errors import ValidationFailed
from tools.identity.callers import Caller
from tools.identity.templates import fillable_slots
from tools.keys import keyed_digest
from tools.values import jsonvalue

PAGE_SIZE = 1000
MAX_CACHED_BYTES = 16 * 2**20


class ToolQuery(NamedTuple):
    module: str | None = None
    search: str | None = None
    cursor: str | None = None
    limit: int = PAGE_SIZE
    # False for MCP clients before 2026-07-28.
    any_output: bool = True


class ToolPage(NamedTuple):
    # A JSON array of MCP tool definitions.
    tools: bytes
    next_cursor: str | None


class _Viewer(NamedTuple):
    """All that decides what is listed. A page is built from this alone, and cached under it."""

    tenant: str
    environment: str
    roles: tuple[str, ...]
    approved: frozenset[str]
    slots: frozenset[str]

    def sees(self, tool: Tool) -> bool:
        return (
            is_open_to(tool, self.tenant, self.environment, self.roles)
            and (not tool.spec.security.requires_approval or tool.name in self.approved)
            and identity_needs(tool, self.environment) <= self.slots
        )


class Discovery:
    def __init__(self, state: ControlState) -> None:
        self._state = state
        self._pages: LRUCache[tuple[str, _Viewer, ToolQuery], ToolPage] = LRUCache(
            MAX_CACHED_BYTES, lambda page: len(page.tools) + 2000
        )
        # Each tool's definition as JSON, with and without `any_output`.
        self._definitions: defaultdict[bool, WeakKeyDictionary[Tool, bytes]] = defaultdict(WeakKeyDictionary)

    async def list_tools(self, caller: Caller, query: ToolQuery) -> tuple[ToolPage, bool]:
        """The page, and whether it was cached."""
        if len(query.search or "") > 500 or len(query.module or "") > 128:
            raise ValidationFailed("A search can have 500 characters, and a module's name 128.")
        catalog = await current_catalog(self._state)
        approved = frozenset(name for name in caller.approvals if is_approved(caller, name))
        viewer = _Viewer(caller.tenant, caller.environment, caller.roles, approved, fillable_slots(caller))
        key = catalog.version, viewer, query
        if (page := self._pages.get(key)) is not None:
            return page, True
        tools, next_cursor = _choose(catalog, viewer, query)
        page = ToolPage(b"[%b]" % b",".join(self._definition(tool, query.any_output) for tool in tools), next_cursor)
        if len(page.tools) < MAX_CACHED_BYTES // 2:
            self._pages[key] = page
        return page, False

    def _definition(self, tool: Tool, any_output: bool) -> bytes:
        known = self._definitions[any_output]
        if tool not in known:
            known[tool] = jsonvalue.encode(describe(tool, any_output=any_output))
        return known[tool]


def _choose(catalog: Catalog, viewer: _Viewer, query: ToolQuery) -> tuple[list[Tool], str | None]:
    """Sorted by name, or by relevance and name. A cursor holds the last such position, so it survives edits."""
    words = search_words(query.search or "")
    after = _read_cursor(query.cursor) if query.cursor else None
    ranked: Iterable[tuple[int, Tool]]
    if words:
        scored = ((-relevance(tool, words), tool) for tool in catalog.tools)
        found = sorted((pair for pair in scored if pair[0]), key=lambda pair: pair[0])
        ranked = (pair for pair in found if after is None or (pair[0], pair[1].name) > after)
    else:
        start = bisect_right(catalog.tools, after[1], key=lambda tool: tool.name) if after else 0
        ranked = ((0, tool) for tool in catalog.tools[start:])
    visible = (pair for pair in ranked if query.module in (None, pair[1].module) and viewer.sees(pair[1]))
    chosen = list(islice(visible, query.limit))
    next_cursor = _write_cursor(chosen[-1][0], chosen[-1][1].name) if next(visible, None) else None
    return [tool for _, tool in chosen], next_cursor


def _write_cursor(rank: int, name: str) -> str:
    position = f"{rank}:{name}".encode()
    return base64.urlsafe_b64encode(keyed_digest("list-cursor", position)[:8].encode() + position).decode().rstrip("=")


def _read_cursor(cursor: str) -> tuple[int, str]:
    try:
        rank, name = base64.urlsafe_b64decode(cursor + "==")[8:].decode().split(":")
        if _write_cursor(int(rank), name) == cursor:
            return int(rank), name
    except ValueError:
        pass
    raise ValidationFailed("cursor: is not one that this gateway gave out.", "List again from the start.")
