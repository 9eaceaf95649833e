"""Rows as JSON, in pages."""
