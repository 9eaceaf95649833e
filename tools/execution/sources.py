"""The open client of each source. A client, with its connections, ends with its source's revision."""

from contextlib import AbstractContextManager

from tools.catalog.registry import Tool
from tools.concurrency import Tasks
from tools.connectors.base import SourceClient
from tools.control.state import ControlState, Touched
from tools.manifests import kinds


class _Open:
    """Using it as a context manager keeps its client open."""

    def __init__(self, client: SourceClient, revision: str, closing: Tasks) -> None:
        self.revision, self._client, self._closing = revision, client, closing
        self._users, self._is_retired = 0, False

    def __enter__(self) -> SourceClient:
        self._users += 1
        return self._client

    def __exit__(self, *_: object) -> None:
        self._users -= 1
        if self._is_retired:
            self.retire()

    def retire(self) -> None:
        """Its last user closes it."""
        self._is_retired = True
        if not self._users:
            self._closing.start(self._client.close())


class Sources:
    def __init__(self, state: ControlState) -> None:
        # By the source's name. Tools with no source share one.
        self._open: dict[str, _Open] = {}
        self._closing = Tasks()
        state.listeners.append(self._notice)

    def use(self, tool: Tool) -> AbstractContextManager[SourceClient]:
        name = tool.spec.execution.source or ""
        opened = self._open.get(name)
        if opened is None or opened.revision != tool.source_revision:
            replaced, opened = opened, _Open(tool.connector.open(tool.source), tool.source_revision, self._closing)
            self._open[name] = opened
            if replaced:
                replaced.retire()
        return opened

    async def close(self) -> None:
        self._notice(None)
        await self._closing.finish()

    def _notice(self, touched: Touched) -> None:
        for name in list(self._open):
            if touched is None or kinds.address("Source", name) in touched:
                self._open.pop(name).retire()
