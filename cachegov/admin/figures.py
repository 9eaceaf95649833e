"""The dashboard's numbers. All come from roll-ups, so none costs more as audit records grow."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import QuerySet, Sum, TextField
from django.db.models.functions import Cast

from cachegov.audit.trail import AuditTrail
from cachegov.models import Rollup
from cachegov.stats import rollups
from cachegov.stats.rollups import DAY, HOUR, MINUTE, OUTCOMES
from tools.models import Link, Tool


class Period(NamedTuple):
    label: str
    span: int
    steps: int

    def starts(self) -> range:
        last = int(time.time()) // self.span * self.span
        return range(last - (self.steps - 1) * self.span, last + 1, self.span)


PERIODS = {
    "15m": Period("Last 15 minutes", MINUTE, 15),
    "1h": Period("Last hour", MINUTE, 60),
    "24h": Period("Last 24 hours", HOUR, 24),
    "7d": Period("Last 7 days", DAY, 7),
    "30d": Period("Last 30 days", DAY, 30),
}


@dataclass(frozen=True, slots=True)
class Traffic:
    """For each outcome, one number for each start."""

    starts: range
    calls: dict[str, list[int]]
    micros: dict[str, list[int]]
    saved_micros: dict[str, list[int]]


class Gain(NamedTuple):
    tool: Tool
    calls: int
    saved_micros: int


def catch_up(trail: AuditTrail) -> None:
    """Other workers load their own records within a fraction of a second."""
    trail.drain()
    rollups.fold()


def traffic(period: Period, tenant: str, module: str) -> Traffic:
    starts = period.starts()
    found = Traffic(starts, *({outcome: [0] * len(starts) for outcome in OUTCOMES} for _ in range(3)))
    for cell in Rollup.objects.filter(
        span=period.span, tenant=tenant, tool="", module=module, start__range=(starts[0], starts[-1])
    ):
        step = starts.index(cell.start)
        found.calls[cell.outcome][step] = cell.calls
        found.micros[cell.outcome][step] = cell.micros
        found.saved_micros[cell.outcome][step] = cell.saved_micros
    return found


def gains(period: Period, tenant: str, module: str, most: int = 8) -> list[Gain]:
    """The uncached tools whose repeated reads took longest."""
    cells = _by_tool(period, tenant, module, "bypass").filter(saved_micros__gt=0)
    ranked = cells.values_list("name").annotate(Sum("calls"), saved=Sum("saved_micros")).order_by("-saved")
    # Some of them may have been cached or deleted since.
    best = list(ranked[:500])
    tools = {
        row.name: row for row in Tool.objects.filter(name__in=[row[0] for row in best], serving=True, cached=False)
    }
    return [Gain(tools[name], calls, saved) for name, calls, saved in best if name in tools][:most]


def failures_by_source(period: Period, tenant: str, module: str) -> Counter[str]:
    """Failed calls, by the source's address."""
    failed = dict(_by_tool(period, tenant, module, "error").values_list("name").annotate(Sum("calls")))
    totals: Counter[str] = Counter()
    if failed:
        links = Link.objects.filter(resource__kind=Tool.KIND, resource__serving=True)
        for tool, source in links.values_list("resource__name", "target"):
            totals[source] += failed.get(tool, 0)
    return totals


def _by_tool(period: Period, tenant: str, module: str, outcome: str) -> QuerySet[Any]:
    """Single tools are rolled up by day, so this covers each day that the period touches."""
    days = range(period.starts()[0] // DAY * DAY, int(time.time()) + 1, DAY)
    cells = Rollup.objects.filter(span=DAY, tenant=tenant, outcome=outcome, start__in=days).exclude(tool="")
    # To group by the bare column, SQLite would walk an index in that order, through every day and outcome.
    return (cells.filter(module=module) if module else cells).annotate(name=Cast("tool", TextField()))
