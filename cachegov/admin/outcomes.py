"""Each outcome's colour, and which outcomes count as reuse."""

from cachegov.models import AuditRecord
from tools.admin import cells

TONES: dict[str, cells.Tone] = {"hit": "good", "miss": "info", "coalesced": "shared", "bypass": "warning"}
REUSED = ("hit", "coalesced")


def outcome_badge(record: AuditRecord) -> str:
    tone = TONES.get(record.outcome, "bad" if record.error else "plain")
    return cells.badge(record.outcome, tone)


def hit_rate(calls: dict[str, int]) -> float | None:
    """The share of answered calls that reused a result. None if there were none."""
    answered = sum(calls.get(outcome, 0) for outcome in TONES)
    return sum(calls.get(outcome, 0) for outcome in REUSED) / answered if answered else None
