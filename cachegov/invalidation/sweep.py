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
from tools.control import topics
from tools.control.state import state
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


def sweep(
    store: Store, selection: FlushTarget, cursor: int = 0, *, tools: Container[str] | None = None
) -> Iterator[tuple[Batch, Counter[Label]]]:
    """Yields each batch with what was deleted from it. Safe to repeat, and to run twice at once.

    With `tools`, the entries of every other tool are passed over.
    """
    orphans: dict[str, Label | None] = {}
    for batch in store.scan(selection.pattern, cursor):
        doomed: dict[Label, list[str]] = {}
        synced = False
        for name in batch.names if tools is None else [name for name in batch.names if Label.tool_of(name) in tools]:
            prefix = name.rpartition(":")[0]
            if prefix not in orphans:
                # After the scan, so that an entry of a generation newer than our memory is not taken for an orphan.
                if not synced:
                    state.sync(0)
                    synced = True
                orphans[prefix] = _orphan_label(name)
            if label := orphans[prefix]:
                doomed.setdefault(label, []).append(name)
        store.delete([name for names in doomed.values() for name in names])
        yield batch, Counter({label: len(names) for label, names in doomed.items()})


def _orphan_label(name: str) -> Label | None:
    if name.count(":") != len(Label._fields):
        return None
    label = Label.of(name)
    tool = find_tool(f"{label.tool}@{label.version}")
    if tool is None:
        return label
    policy = state.recall(topics.policy(label.tenant), partial(load_policy_version, label.tenant))
    stamps = digest_stamps(stamps_for(tool, label.tenant))
    current = generation(tool.revision, tool.source_revision, tool.plugin_revisions, policy, stamps)
    return None if current == label.generation else label
