"""Redacts one result, and what its source said about it."""

from functools import partial
from typing import Any

from tools.connectors.base import Connector, SourceResult
from tools.redaction import Redactor, mentions
from tools.upstream import Upstream, filtered
from tools.values import jsonvalue


class Redaction:
    def __init__(self, result: SourceResult, connector: Connector, fields: tuple[str, ...], has_plugins: bool) -> None:
        self.found: set[str] = set()
        self._connector, self.fields = connector, fields
        self._selection, self._upstream = result.selection, result.upstream
        self._hidden: list[Any] = []
        self._before_plugins = None
        if has_plugins and result.upstream and result.upstream.is_news:
            self._before_plugins = result.unprocessed or jsonvalue.encode(result.value)

    def size_of(self, value: Any) -> int:
        """How much `apply` would have to read."""
        return len(jsonvalue.encode(self._selection.document if self._selection else value))

    def apply(self, value: Any) -> Any:
        """The first value must be the source's own. Later ones are what plugins made of it."""
        if self._selection:
            redactor = Redactor(self.fields)
            value = redactor.redact_part(value, self._selection.document, self._selection.path)
            found, self._hidden, self._selection = redactor.found, redactor.hidden, None
        else:
            value, found = self._connector.redact(value, self.fields)
        self.found |= found
        return value

    def upstream(self, body: bytes, arguments: dict[str, Any]) -> Upstream | None:
        """What may be passed on beside the finished result."""
        upstream, before = self._upstream, self._before_plugins
        if not (upstream and upstream.is_news and (self.fields or before)):
            return upstream
        changed = before if before and before != body else b""
        return filtered(upstream, self._hidden, changed, body, partial(mentions, fields=self.fields), arguments)
