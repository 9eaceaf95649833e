"""Connections, and the transaction in which a call runs."""
