"""Hides named members of a result, from any kind of source. docs/redaction.md gives the rules."""

from tools.redaction.rules import mentions, rule_problem
from tools.redaction.walk import REDACTED, Redactor, redact, unredactable

__all__ = ["REDACTED", "Redactor", "mentions", "redact", "rule_problem", "unredactable"]
