"""Flushes, and deleting the entries that they leave unreachable."""
