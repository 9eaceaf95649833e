"""Statistics. Each batch of audit records leaves a tally, and a periodic task adds tallies to the roll-ups."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
from cachetools import TTLCache
from django.db import transaction

from cachegov.audit.bulk import insert_rows
from cachegov.audit.record import Record, time_of
from cachegov.models import LatencyBucket, Rollup, Tally

MINUTE, HOUR, DAY, ALL_TIME = 60, 3600, 86_400, 0
OUTCOMES = ("hit", "miss", "coalesced", "bypass", "error", "refused")
# Microseconds.
LATENCY_BOUNDS = (250, 1000, 2500, 10_000, 25_000, 100_000, 250_000, 1_000_000, 2_500_000, 10_000_000, 30_000_000)
# An uncached read counts as one that caching would have saved if its key was seen this recently.
REPEAT_SECONDS = 300
TALLIES_PER_FOLD = 200
_CELL_COLUMNS = ("span", "start", "tenant", "module", "tool", "outcome")


class _Counts(msgspec.Struct, array_like=True):
    # (minute, tenant, module, tool, outcome), then calls, micros and saved micros.
    cells: list[tuple[tuple[int, str, str, str, str], list[int]]]
    latencies: list[tuple[tuple[str, int], int]]


def recent_keys() -> TTLCache[str, bool]:
    """For `tally` to remember uncached reads in."""
    return TTLCache(20_000, REPEAT_SECONDS)


def tally(records: Iterable[Record], uncached_keys: TTLCache[str, bool]) -> Tally | None:
    cells: dict[tuple[int, str, str, str, str], list[int]] = {}
    latencies: defaultdict[tuple[str, int], int] = defaultdict(int)
    second, minute = "", 0
    for record in records:
        if record.action != "call":
            continue
        if record.id[:10] != second:
            second, minute = record.id[:10], int(time_of(record.id)) // MINUTE * MINUTE
        outcome, saved = record.outcome, record.saved_micros
        if record.error and outcome != "refused":
            outcome, saved = "error", 0
        elif record.reason == "cache_disabled" and _is_repeat(record.key, uncached_keys):
            saved = record.micros
        # A tool that was not found has no module. Its name is the caller's invention, and gets no rows.
        cell = minute, record.tenant, record.module, record.module and record.tool, outcome
        if (sums := cells.get(cell)) is None:
            cells[cell] = [1, record.micros, saved]
        else:
            sums[0] += 1
            sums[1] += record.micros
            sums[2] += saved
        latencies[outcome, bisect_left(LATENCY_BOUNDS, record.micros)] += 1
    if not cells:
        return None
    return Tally(counts=msgspec.json.encode(_Counts(list(cells.items()), list(latencies.items()))).decode())


def fold() -> None:
    """Each tally is counted once, since it is deleted in the transaction that adds it."""
    while tallies := list(Tally.objects.order_by("id")[:TALLIES_PER_FOLD]):
        # Summed first, to keep SQLite's one write lock short.
        batches = [msgspec.json.decode(each.counts, type=_Counts) for each in tallies]
        cells, latencies = _cell_rows(batches), _latency_rows(batches)
        summed = Tally.objects.filter(pk__in=[each.pk for each in tallies])
        with transaction.atomic():
            if len(summed.select_for_update().order_by("id").values_list("id")) < len(tallies):
                # Another process has added some of them meanwhile.
                continue
            summed.delete()
            _increase(Rollup, _CELL_COLUMNS, ("calls", "micros", "saved_micros"), cells)
            _increase(LatencyBucket, ("outcome", "bucket"), ("calls",), latencies)
        if len(tallies) < TALLIES_PER_FOLD:
            return


def _cell_rows(batches: list[_Counts]) -> list[tuple[Any, ...]]:
    by_minute = _summed(pair for batch in batches for pair in batch.cells).items()
    # Each level is summed from the one before it, which is far smaller than the tallies.
    minutes = _summed(((at, tenant, module, outcome), sums) for (at, tenant, module, _, outcome), sums in by_minute)
    minutes |= _summed(((at, "", module, outcome), sums) for (at, _, module, outcome), sums in minutes.items())
    minutes |= _summed(((at, tenant, "", outcome), sums) for (at, tenant, _, outcome), sums in minutes.items())
    days = _summed(((at // DAY * DAY, *rest), sums) for (at, *rest), sums in by_minute if rest[2])
    days |= _summed(((at, "", *rest), sums) for (at, _, *rest), sums in days.items())
    cells = {(DAY, *key): sums for key, sums in days.items()}
    cells |= _summed(((ALL_TIME, 0, *key[1:]), sums) for key, sums in days.items() if not key[1])
    cells |= _summed(
        ((span, span and at // span * span, tenant, module, "", outcome), sums)
        for (at, tenant, module, outcome), sums in minutes.items()
        for span in ((MINUTE, HOUR, DAY) if tenant or module else (MINUTE, HOUR, DAY, ALL_TIME))
    )
    return sorted((*key, *sums) for key, sums in cells.items())


def _latency_rows(batches: list[_Counts]) -> list[tuple[Any, ...]]:
    latencies: Counter[tuple[str, int]] = Counter()
    for batch in batches:
        latencies.update(dict(batch.latencies))
    return sorted((*key, calls) for key, calls in latencies.items())


def _summed(pairs: Iterable[tuple[tuple[Any, ...], list[int]]]) -> dict[tuple[Any, ...], list[int]]:
    totals: dict[tuple[Any, ...], list[int]] = {}
    for key, sums in pairs:
        known = totals.get(key)
        totals[key] = sums if known is None else [known[0] + sums[0], known[1] + sums[1], known[2] + sums[2]]
    return totals


def _increase(
    model: type[Rollup | LatencyBucket], keys: tuple[str, ...], amounts: tuple[str, ...], rows: list[tuple[Any, ...]]
) -> None:
    """`rows` are sorted, so that two folds at once take their row locks in the same order."""
    additions = ", ".join(f"{name} = {model._meta.db_table}.{name} + excluded.{name}" for name in amounts)
    insert_rows(model, keys + amounts, rows, f"ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {additions}")


def _is_repeat(key: str, seen: TTLCache[str, bool]) -> bool:
    if key in seen:
        return True
    seen[key] = True
    return False
