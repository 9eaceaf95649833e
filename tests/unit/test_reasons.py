from pathlib import Path

from cachegov.audit.explain import REASONS

DOCS = Path(__file__).parents[2] / "docs"


def test_every_reason_is_documented():
    text = (DOCS / "concepts.md").read_text() + (DOCS / "postgresql.md").read_text()
    assert [reason for reason in REASONS if f"`{reason}`" not in text] == []
