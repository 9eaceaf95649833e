from pathlib import Path

from cachegov.audit.explain import REASONS
from cachegov.classes import CLASSES

DOCS = Path(__file__).parents[2] / "docs"


def test_the_docs_state_the_same_lifetimes_as_the_code():
    text = (DOCS / "concepts.md").read_text()
    assert [name for name, row in CLASSES.items() if f"| {' | '.join((name, *row))} |" not in text] == []


def test_every_reason_is_documented():
    text = (DOCS / "concepts.md").read_text() + (DOCS / "postgresql.md").read_text()
    assert [reason for reason in REASONS if f"`{reason}`" not in text] == []
