"""Deletes orphans: entries that a flush, a new revision or a new policy version has made unreachable."""

from collections import Counter
from collections.abc import Container, Iterator
from functools import partial
from typing import NamedTuple

from cachegov.keys.fingerprint import Label, generation
from cachegov.keys.plans import digest_stamps
from cachegov.keys.stamps import stamps_for
from cachegov.store.base import Batch, Store
from tools.catalog.registry import find_tool
from tools.concurrency import Portal
from tools.control import topics
from tools.control.state import ControlState
from tools.identity.callers import load_policy_version


class FlushTarget(NamedTuple):
    """An empty field selects all."""

    tool: str = ""
    module: str = ""
    tenant: str = ""

    @property
    def pattern(self) -> str:
        parts = [self.module or "*", self.tool or "*", "*", self.tenant or "*", "*", "*"]
        return ":".join(parts) if any(self) else "*"

    def covers(self, label: Label) -> bool:
        return self.tool in ("", label.tool) and self.module in ("", label.module) and self.tenant in ("", label.tenant)


class Sweeper:
    """For threads. The store and the control state live on the event loop, so each batch is judged there."""

    def __init__(self, portal: Portal, state: ControlState, store: Store) -> None:
        self.portal, self.state, self.store = portal, state, store

    def sweep(
        self, target: FlushTarget, cursor: int = 0, *, tools: Container[str] | None = None
    ) -> Iterator[tuple[Batch, Counter[Label]]]:
        """Yields each batch with what was deleted from it. Safe to repeat, and to run twice at once.

        With `tools`, the entries of every other tool are passed over.
        """
        orphans: dict[str, Label | None] = {}
        for batch in self.portal.iterate(self.store.scan(target.pattern, cursor)):
            names = batch.names if tools is None else [name for name in batch.names if Label.tool_of(name) in tools]
            yield batch, self.portal.run(self._delete_orphans(names, orphans)) if names else Counter()

    async def _delete_orphans(self, names: list[str], orphans: dict[str, Label | None]) -> Counter[Label]:
        """`orphans` keeps the verdict on each label that has been seen."""
        doomed: dict[Label, list[str]] = {}
        synced = False
        for name in names:
            prefix = name.rpartition(":")[0]
            if prefix not in orphans:
                # After the scan, so that an entry of a generation newer than our memory is not taken for an orphan.
                if not synced:
                    await self.state.sync(0)
                    synced = True
                orphans[prefix] = await self._orphan_label(name)
            if label := orphans[prefix]:
                doomed.setdefault(label, []).append(name)
        await self.store.delete([name for names in doomed.values() for name in names])
        return Counter({label: len(names) for label, names in doomed.items()})

    async def _orphan_label(self, name: str) -> Label | None:
        if name.count(":") != len(Label._fields):
            return None
        label = Label.of(name)
        tool = await find_tool(self.state, f"{label.tool}@{label.version}")
        if tool is None:
            return label
        policy = await self.state.recall(topics.policy(label.tenant), partial(load_policy_version, label.tenant))
        stamps = digest_stamps(await stamps_for(self.state, tool, label.tenant))
        current = generation(tool.revision, tool.source_revision, tool.plugin_revisions, policy, stamps)
        return None if current == label.generation else label
