"""The dashboard: whether the cache is helping, and whether its parts are well."""

from collections.abc import Iterator, Sequence
from typing import Any

from django import forms
from django.template.defaultfilters import filesizeformat
from django.utils import timezone

from cachegov.admin import figures
from cachegov.admin.figures import PERIODS, Period, Traffic
from cachegov.admin.outcomes import REUSED, TONES, hit_rate
from cachegov.admin.verifications import verification_verdict
from cachegov.models import FlushJob, Schedule, Verification
from cachegov.operations import Operations
from cachegov.stats.totals import Stats
from tools.admin import cells
from tools.admin.fields import NameFilter, module_names, tenant_names
from tools.admin.panels import Button, Chart, Facts, Figures, Panel, Table
from tools.admin.sources import last_checks, verdict
from tools.models import Source

MAX_SOURCES = 8
# The most frequent periodic task runs every 15 seconds.
LATE_SECONDS = 120


class DashboardFilters(forms.Form):
    period = forms.ChoiceField(required=False, choices=[(name, period.label) for name, period in PERIODS.items()])
    tenant = NameFilter(tenant_names)
    module = NameFilter(module_names)


def dashboard(operations: Operations, period: Period, tenant: str, module: str) -> Iterator[Panel]:
    figures.catch_up(operations.trail)
    traffic, stats = figures.traffic(period, tenant, module), operations.statistics.reported()
    yield _headline(traffic, stats)
    yield from _charts(traffic)
    yield Table(
        ("Tool", "Uncached calls", "Time that caching would save"),
        [
            (cells.link(tool.name, cells.url("tools_tool_change", tool.pk)), f"{calls:,}", cells.duration(saved / 1e6))
            for tool, calls, saved in figures.gains(period, tenant, module)
        ],
        "No uncached tool was asked the same thing twice.",
        title="Would gain most from caching",
        note="Uncached reads that were repeated within five minutes, over whole days (UTC).",
        half=True,
    )
    yield _sources(period, tenant, module)
    yield _health(stats)
    yield Table(
        ("Worker", "Last report (UTC)", "Waiting calls", "Audit backlog"),
        [
            (str(each), cells.moment(each.seen_at), each.waiting, filesizeformat(each.spool_bytes))
            for each in stats.workers
        ],
        "No server has reported in the last seconds.",
        title="Workers",
        half=True,
    )


def _headline(traffic: Traffic, stats: Stats) -> Figures:
    calls = {outcome: sum(counts) for outcome, counts in traffic.calls.items()}
    rate, reused, usage = hit_rate(calls), sum(calls[outcome] for outcome in REUSED), stats.usage
    saved = sum(sum(traffic.saved_micros[outcome]) for outcome in REUSED)
    return Figures(
        [
            (
                "Hit rate",
                cells.NOTHING if rate is None else f"{rate:.1%}",
                f"{calls['hit']:,} hit, {calls['coalesced']:,} coalesced",
            ),
            ("Calls", f"{sum(calls.values()):,}", f"{calls['error']:,} failed, {calls['refused']:,} refused"),
            (
                "Upstream calls",
                f"{calls['miss'] + calls['bypass']:,}",
                f"{calls['miss']:,} miss, {calls['bypass']:,} bypass",
            ),
            ("Time saved", cells.duration(saved / 1e6), f"by {reused:,} calls not sent"),
            (
                "Entries now",
                f"{'about ' * usage.estimated}{usage.entries:,}" if usage else cells.NOTHING,
                f"{filesizeformat(usage.bytes)}, all tenants" if usage else "Redis cannot be reached",
            ),
        ]
    )


def _charts(traffic: Traffic) -> Iterator[Chart]:
    def chart(kind: str, unit: str, series: dict[str, Sequence[float | None]]) -> dict[str, Any]:
        return {
            "kind": kind,
            "unit": unit,
            "starts": list(traffic.starts),
            "step": traffic.starts.step,
            "series": series,
        }

    latency: dict[str, Sequence[float | None]] = {
        outcome: [
            micros / calls / 1000 if calls else None
            for micros, calls in zip(traffic.micros[outcome], traffic.calls[outcome], strict=True)
        ]
        for outcome in TONES
    }
    saved: dict[str, Sequence[float | None]] = {
        outcome: [micros / 1e6 for micros in traffic.saved_micros[outcome]] for outcome in REUSED
    }
    yield Chart(
        chart("bar", "", dict(traffic.calls)),
        title="Calls by outcome",
        note="A hit reuses a stored result, and a coalesced call shares one that is being computed. "
        "A miss or a bypass goes to the source.",
    )
    yield Chart(chart("line", "ms", latency), title="Mean latency by outcome", half=True)
    yield Chart(chart("bar", "s", saved), title="Upstream time saved", half=True)


def _sources(period: Period, tenant: str, module: str) -> Table:
    failures = figures.failures_by_source(period, tenant, module)
    sources = sorted(Source.objects.order_by("name"), key=lambda row: -failures[row.address])[:MAX_SOURCES]
    checks = last_checks(sources)
    return Table(
        ("Source", "Failed calls", "Last check"),
        [
            (
                cells.link(row.name, cells.url("tools_source_change", row.pk)),
                cells.badge(f"{failures[row.address]:,}", "bad")
                if failures[row.address]
                else cells.badge("none", "good"),
                verdict(checks.get(row.pk)),
            )
            for row in sources
        ],
        "There are no sources.",
        title="Sources",
        note="Those with most failures first, over whole days (UTC).",
        half=True,
        more=Button("All", cells.url("tools_source_changelist")),
    )


def _health(stats: Stats) -> Facts:
    usage = stats.usage
    ran_at = Schedule.objects.order_by("-ran_at").values_list("ran_at", flat=True).first()
    on_time = ran_at and (timezone.now() - ran_at).total_seconds() < LATE_SECONDS
    rows = [
        ("Backend", cells.badge(stats.backend, "good") if usage else cells.badge("redis: unreachable", "bad")),
        ("Memory", f"{filesizeformat(usage.backend_bytes)}, {usage.evictions:,} evictions" if usage else cells.NOTHING),
        ("Periodic tasks", cells.badge("running", "good") if on_time else cells.badge("not seen lately", "warning")),
        ("Flush jobs under way", FlushJob.objects.filter(finished_at=None).count()),
        ("Latest verify", verification_verdict(Verification.objects.order_by("-id").first())),
    ]
    return Facts(rows, title="Health", half=True)
