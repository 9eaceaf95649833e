"""Flush stamps. A flush replaces one, which costs the same for ten entries or ten million."""

from collections.abc import Iterable
from functools import lru_cache, partial

from cachegov.models import Stamp
from tools.catalog.registry import Tool
from tools.control.changes import PendingChange
from tools.control.state import ControlState
from tools.models import random_id

EVERYTHING = "all"
TOOL_TOPIC = "stamp:tool:"


async def stamps_for(state: ControlState, tool: Tool, tenant: str) -> str:
    """The stamps that cover one tool's entries for one tenant."""
    covering = ""
    for topic in _topics_of(tool):
        values = state.memo.get(topic)
        if values is None:
            values = await state.load_once(topic, partial(_load, topic))
        covering += f"{values.get('', '')},{values.get(tenant, '')},"
    return covering


def replace_stamps(draft: PendingChange, targets: Iterable[str], tenant: str) -> None:
    rows = [Stamp(target=target, tenant=tenant, value=random_id()) for target in targets]
    Stamp.objects.bulk_create(rows, update_conflicts=True, unique_fields=["target", "tenant"], update_fields=["value"])
    draft.touched |= {f"stamp:{row.target}" for row in rows}


@lru_cache(maxsize=16_384)
def _topics_of(tool: Tool) -> tuple[str, ...]:
    return tuple(
        f"stamp:{each}" for each in (EVERYTHING, f"module:{tool.module}", tool.neighbourhood, f"tool:{tool.name}")
    )


def _load(topic: str, read: set[str]) -> dict[str, str]:
    read.add(topic)
    return dict(Stamp.objects.filter(target=topic.removeprefix("stamp:")).values_list("tenant", "value"))
